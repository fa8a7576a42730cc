package fakediscord

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"ambit/internal/ui/discord"
)

func (s *Server) application(call) any {
	app := discord.Application{ID: s.Bot.ID, Name: s.Bot.Username, Flags: 1 << 19}
	if s.options.NoContentIntent {
		app.Flags = 0
	}
	return app
}

func (s *Server) setCommands(c call) any {
	var commands []discord.Command
	var check checker
	check.decode(c.body, &commands)
	check.that(commands != nil, "the commands are not a list")
	check.that(c.id("app") == s.Bot.ID, "another application")
	if check.commands(commands); check.broken != nil {
		return check.broken
	}
	if c.id("guild") != "" {
		s.guildCommands = commands
	} else {
		s.commands = commands
	}
	return commands
}

func (s *Server) member(c call) any {
	if m, ok := s.members[c.id("user")]; ok && c.id("guild") == s.Guild {
		return m
	}
	return refuse(http.StatusNotFound, discord.UnknownMember, "Unknown Member")
}

func active(c discord.Channel) bool { return c.IsThread() && !c.Thread.Archived }

func (s *Server) in(handle func(call, *channel) any) handler {
	return func(c call) any {
		switch ch := s.channels[c.id("channel")]; {
		case ch == nil:
			return refuse(http.StatusNotFound, discord.UnknownChannel, "Unknown Channel")
		case !s.may(ch, viewChannel):
			return missingAccess()
		default:
			return handle(c, ch)
		}
	}
}

func (s *Server) on(handle func(call, *channel, *Message) any) handler {
	return s.in(func(c call, ch *channel) any {
		if m := ch.find(c.id("message")); m != nil && m.Flags&discord.Ephemeral == 0 {
			return handle(c, ch, m)
		}
		return unknownMessage()
	})
}

func (s *Server) getMessage(_ call, ch *channel, m *Message) any {
	if !s.may(ch, readHistory) {
		return missingAccess()
	}
	return s.stored(m)
}

func unknownMessage() *refusal {
	return refuse(http.StatusNotFound, discord.UnknownMessage, "Unknown Message")
}

func (c *channel) find(id discord.ID) *Message {
	i, ok := slices.BinarySearchFunc(c.messages, id, func(m *Message, id discord.ID) int { return m.ID.Compare(id) })
	if ok {
		return c.messages[i]
	}
	return nil
}

// stored is m as REST gives it: with no guild or member.
func (s *Server) stored(m *Message) discord.Message {
	out := m.Message
	if thread := s.channels[m.ID]; thread != nil {
		out.Thread = new(thread.Channel)
	}
	if s.options.NoContentIntent {
		return s.withoutContent(out)
	}
	return out
}

func (s *Server) withoutContent(m discord.Message) discord.Message {
	if m.Author.ID != s.Bot.ID && !slices.Contains(m.Mentions, s.Bot) {
		m.Content, m.Embeds, m.Attachments, m.Components = "", nil, nil, nil
	}
	return m
}

func (s *Server) history(c call, ch *channel) any {
	var check checker
	limit, _ := strconv.Atoi(cmp.Or(c.FormValue("limit"), "50"))
	after, before := discord.ID(c.FormValue("after")), discord.ID(c.FormValue("before"))
	check.count("limit", limit, 1, 100)
	check.that(before == "" || before.Valid() && after == "", "before is %q", before)
	if check.that(after == "" || after.Valid(), "after is %q", after); check.broken != nil {
		return check.broken
	}
	page := []discord.Message{}
	if !s.may(ch, readHistory) {
		return page
	}
	for _, m := range ch.messages {
		if before != "" && m.ID.Compare(before) >= 0 {
			break
		}
		if m.ID.Compare(after) > 0 && m.Flags&discord.Ephemeral == 0 && (after == "" || len(page) < limit) {
			page = append(page, s.stored(m))
		}
	}
	slices.Reverse(page)
	return page[:min(len(page), limit)]
}

func (s *Server) createMessage(c call, ch *channel) any {
	d, no := parseDraft(c.body)
	switch first := s.nonces[d.Nonce]; {
	case no != nil:
		return no
	case d.Flags&discord.Ephemeral != 0:
		return invalid("only an interaction's reply can be ephemeral")
	case !ch.takesMessages():
		return violation(http.StatusBadRequest, 50008, "Cannot send messages in a non-text channel")
	case !s.mayPost(ch, d, c.files):
		return missingPermissions()
	case first != nil && d.Enforce:
		return s.stored(first)
	case ch.Thread.Locked:
		return refuse(http.StatusForbidden, discord.ThreadLocked, "Thread is locked")
	}
	m, no := s.compose(ch, d, c.files)
	if no != nil {
		return no
	}
	if d.Nonce != "" {
		s.nonces[d.Nonce] = m
	}
	return s.stored(m)
}

func (s *Server) compose(ch *channel, d draft, files []discord.File) (*Message, *refusal) {
	m := &Message{Message: discord.Message{Author: s.Bot, Flags: d.Flags}}
	if no := s.apply(m, d, files); no != nil {
		return nil, no
	}
	m.Edits = 0
	s.publish(ch, m, d.Reference.MessageID)
	return m, nil
}

// apply writes a draft into m, unless that would leave it empty.
func (s *Server) apply(m *Message, d draft, files []discord.File) *refusal {
	next := *m
	if d.Content != nil {
		next.Content = strings.TrimSpace(*d.Content)
	}
	if d.Embeds != nil {
		next.Embeds = *d.Embeds
	}
	if d.Components != nil {
		next.Components = *d.Components
	}
	s.attach(&next, files)
	if len(next.Content)+len(next.Embeds)+len(next.Components)+len(next.Files) == 0 {
		return violation(http.StatusBadRequest, 50006, "Cannot send an empty message")
	}
	if len(next.Embeds) > 0 && d.Flags&discord.NoPreviews != 0 {
		return invalid("flag 4 hides the message's own embeds")
	}
	next.Pings = slices.Concat(next.Pings, d.pings(next.Content))
	next.Edits++
	*m = next
	return nil
}

func (s *Server) attach(m *Message, files []discord.File) {
	for _, f := range files {
		id := s.newID()
		at := "/attachments/" + string(id) + "/" + url.PathEscape(f.Name)
		s.files[at], m.Files = f.Data, append(m.Files, f)
		m.Attachments = append(m.Attachments, discord.Attachment{
			ID: id, Filename: f.Name, Size: int64(len(f.Data)), URL: s.origin + at + "?hm=signed",
		})
	}
}

func (s *Server) publish(ch *channel, m *Message, replyTo discord.ID) {
	m.ID, m.ChannelID = s.newID(), ch.ID
	if quoted := ch.find(replyTo); quoted != nil {
		m.Type, m.Reference, m.Referenced = 19, discord.Reference{MessageID: replyTo}, new(quoted.Message)
	}
	if ch.messages = append(ch.messages, m); m.Flags&discord.Ephemeral != 0 {
		return
	}
	if ch.Thread.Archived {
		ch.Thread.Archived = false
		s.dispatch("THREAD_UPDATE", ch.Channel)
	}
	s.announce(m.Message)
}

func (s *Server) announce(m discord.Message) {
	m.GuildID = s.Guild
	if member, ok := s.members[m.Author.ID]; ok {
		m.Member = &discord.Member{Roles: member.Roles}
	}
	s.dispatch("MESSAGE_CREATE", m)
}

func (s *Server) editMessage(c call, ch *channel, m *Message) any {
	switch {
	case m.Author.ID != s.Bot.ID:
		return violation(http.StatusForbidden, 50005, "Cannot edit a message authored by another user")
	case ch.Thread.Archived:
		return refuse(http.StatusBadRequest, discord.ThreadArchived, "Thread is archived")
	}
	return s.edit(m, c.body, c.files)
}

func (s *Server) edit(m *Message, body []byte, files []discord.File) any {
	d, no := parseDraft(body)
	if no == nil {
		no = s.apply(m, d, files)
	}
	if no != nil {
		return no
	}
	return s.stored(m)
}

type threadChange struct {
	Name        *string `json:"name"`
	AutoArchive int     `json:"auto_archive_duration"`
	Archived    *bool   `json:"archived"`
}

func parseThread(c call) (threadChange, *refusal) {
	var t threadChange
	var check checker
	if check.decode(c.body, &t); t.Name != nil {
		check.length("thread name", *t.Name, 1, 100)
	}
	check.that(t.Name != nil || c.Method == http.MethodPatch, "a thread needs a name")
	check.that(slices.Contains([]int{0, 60, 1440, 4320, 10080}, t.AutoArchive), "auto_archive_duration %d",
		t.AutoArchive)
	return t, check.broken
}

func (s *Server) startThread(c call, parent *channel) any {
	t, no := parseThread(c)
	switch id := c.id("message"); {
	case no != nil:
		return no
	case parent.Type != 0 && parent.Type != 5:
		return wrongChannelType()
	case !s.may(parent, createThreads):
		return missingAccess()
	case parent.find(id) == nil:
		return unknownMessage()
	case s.channels[id] != nil:
		return refuse(http.StatusBadRequest, discord.ThreadExists, "A thread has already been created for this message")
	case len(s.channels) > 1000 && len(s.where(active)) >= 1000:
		return refuse(http.StatusBadRequest, discord.TooManyThreads, "Maximum number of active threads reached")
	default:
		return s.openThread(parent.ID, id, s.Bot.ID, *t.Name)
	}
}

func (s *Server) openThread(parent, id, owner discord.ID, name string) discord.Channel {
	thread := discord.Channel{
		ID: id, Type: discord.PublicThread, GuildID: s.Guild, ParentID: parent, OwnerID: owner, Name: name,
		Thread: discord.ThreadMetadata{AutoArchive: 1440},
	}
	s.channels[id] = &channel{Channel: thread}
	s.dispatch("THREAD_CREATE", thread)
	return thread
}

func (s *Server) changeThread(c call, ch *channel) any {
	t, no := parseThread(c)
	switch {
	case no != nil:
		return no
	case !ch.IsThread():
		return violation(http.StatusForbidden, discord.MissingPermissions, "the bot may not manage channels")
	case ch.Thread.Locked:
		return refuse(http.StatusForbidden, discord.ThreadLocked, "Thread is locked")
	case ch.Thread.Archived && t.Archived == nil:
		return refuse(http.StatusBadRequest, discord.ThreadArchived, "Thread is archived")
	}
	if t.Archived != nil {
		ch.Thread.Archived = *t.Archived
	}
	s.dispatch("THREAD_UPDATE", ch.Channel)
	return ch.Channel
}
