package fakediscord

import (
	"net/http"
	"slices"

	"ambit/internal/ui/discord"
)

// The bits are Discord's, not the client's constants.
const (
	viewChannel   = 1 << 10
	sendMessages  = 1 << 11
	embedLinks    = 1 << 14
	attachFiles   = 1 << 15
	readHistory   = 1 << 16
	createThreads = 1 << 35
	sendInThreads = 1 << 38

	invited = viewChannel | sendMessages | embedLinks | attachFiles | readHistory | createThreads | sendInThreads
)

func missingAccess() *refusal {
	return refuse(http.StatusForbidden, discord.MissingAccess, "Missing Access")
}

func missingPermissions() *refusal {
	return refuse(http.StatusForbidden, discord.MissingPermissions, "Missing Permissions")
}

func wrongChannelType() *refusal {
	return violation(http.StatusBadRequest, 50024, "Cannot execute action on this channel type")
}

func (s *Server) roles() []discord.Role {
	return []discord.Role{{ID: s.Guild}, {ID: s.BotRole, Permissions: invited, Tags: discord.RoleTags{BotID: s.Bot.ID}}}
}

// Overwrite replaces a channel's permission overwrites.
func (s *Server) Overwrite(id discord.ID, overwrites ...discord.Overwrite) {
	s.change(func() { s.channels[id].Overwrites = overwrites })
}

// may reports whether the bot has a permission. The last of everyone, its role and itself to be named decides.
func (s *Server) may(ch *channel, permission discord.Permissions) bool {
	overwrites := ch.Overwrites
	if ch.IsThread() {
		overwrites = slices.Concat(s.channels[ch.ParentID].Overwrites, overwrites)
	}
	allowed := invited&permission != 0
	for _, id := range []discord.ID{s.Guild, s.BotRole, s.Bot.ID} {
		for _, o := range overwrites {
			if o.ID == id && (o.Allow|o.Deny)&permission != 0 {
				allowed = o.Allow&permission != 0
			}
		}
	}
	return allowed
}

func (s *Server) mayPost(ch *channel, d draft, files []discord.File) bool {
	var send discord.Permissions = sendMessages
	if ch.IsThread() {
		send = sendInThreads
	}
	return s.may(ch, send) && (len(files) == 0 || s.may(ch, attachFiles)) &&
		(d.Embeds == nil || len(*d.Embeds) == 0 || s.may(ch, embedLinks))
}

// takesMessages is false for a category, a directory, a forum and a media channel.
func (c *channel) takesMessages() bool {
	return !slices.Contains([]discord.ChannelType{4, 14, 15, 16}, c.Type)
}

func (s *Server) inGuild(handle handler) handler {
	return func(c call) any {
		if c.id("guild") != s.Guild {
			return missingAccess()
		}
		return handle(c)
	}
}

// SetGuildCommands registers commands for the guild alone, as another program with the bot's token may have.
func (s *Server) SetGuildCommands(commands ...discord.Command) {
	s.change(func() { s.guildCommands = commands })
}

// GuildCommands are those that the guild has beside Commands.
func (s *Server) GuildCommands() []discord.Command {
	return locked(s, func() []discord.Command { return s.guildCommands })
}

func (s *Server) listGuildCommands(call) any { return append([]discord.Command{}, s.guildCommands...) }

func (s *Server) addThreadMember(c call, ch *channel) any {
	user := c.id("user")
	switch _, known := s.members[user]; {
	case !ch.IsThread():
		return wrongChannelType()
	case !s.may(ch, sendInThreads):
		return missingAccess()
	case ch.Thread.Archived:
		return refuse(http.StatusBadRequest, discord.ThreadArchived, "Thread is archived")
	case !known:
		return refuse(http.StatusNotFound, discord.UnknownMember, "Unknown Member")
	case !slices.Contains(ch.members, user):
		ch.members = append(ch.members, user)
	}
	return nil
}

// WaitMember waits until the bot has added a user to a thread.
func (s *Server) WaitMember(thread, user discord.ID) {
	s.t.Helper()
	s.Await("user "+string(user)+" to be added to "+string(thread), func() bool {
		return locked(s, func() bool { return slices.Contains(s.must(thread).members, user) })
	})
}

// Upload stores a file that no message lists among its attachments, as one in a component, and returns its address.
func (s *Server) Upload(f discord.File) string {
	var m Message
	s.change(func() { s.attach(&m, []discord.File{f}) })
	return m.Attachments[0].URL
}
