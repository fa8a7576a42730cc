// Package fakediscord is a strict Discord for tests: one guild, its REST API and its gateway. A request that breaks
// one of Discord's documented limits gets Discord's error and fails the test. A refusal that a bot cannot
// foresee, such as of a locked thread, is only returned.
package fakediscord

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"ambit/internal/ui/discord"
)

const patience = 30 * time.Second

// Options change the defaults.
type Options struct {
	Heartbeat       time.Duration // 41.25 s
	BucketSize      int           // requests for each route and channel in a window: 5
	BucketWindow    time.Duration // 100 ms, to keep tests quick; Discord's is about 5 s
	NoContentIntent bool          // the portal's switch is off
	Listener        net.Listener  // by default, one on this process's loopback
}

// A Server is one bot's view of Discord. Its methods are safe for concurrent use.
type Server struct {
	URL     string // the "api_url"
	Token   string
	Bot     discord.User // its id is also the application's
	Guild   discord.ID
	Channel discord.ID // a text channel
	BotRole discord.ID // made for the bot when it was invited, with the permissions that ambit asks for

	t       testing.TB
	options Options
	origin  string

	mu            sync.Mutex
	changed       chan struct{}
	closed        bool
	lastID        uint64
	channels      map[discord.ID]*channel
	members       map[discord.ID]discord.Member
	files         map[string][]byte
	nonces        map[string]*Message
	interactions  map[string]*Interaction // by token
	commands      []discord.Command
	guildCommands []discord.Command
	tolerated     []string
	violations    []string
	stats         Stats
	limits
	gateway
}

// Stats count what the bot has done.
type Stats struct {
	Requests, Limited               int // REST calls, and those that got a 429
	Identifies, Resumes, Heartbeats int
	Connected                       int   // gateway connections that get events now
	CloseCodes                      []int // with which the bot closed connections
}

type channel struct {
	discord.Channel
	messages []*Message
	members  []discord.ID // of a thread
}

// A Message is one in the guild, with what only the server knows.
type Message struct {
	discord.Message
	Files []discord.File `json:"-"`
	Pings []string       `json:"-"` // the user and role ids, and "everyone", that it or any edit of it notified
	Edits int            `json:"-"`
}

// Text is all that a reader sees of m, without its files and components.
func (m Message) Text() string {
	parts := []string{m.Content}
	for _, e := range m.Embeds {
		parts = append(parts, e.Title, e.Description)
		for _, f := range e.Fields {
			parts = append(parts, f.Name, f.Value)
		}
		parts = append(parts, e.Footer.Text)
	}
	return strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), "\n")
}

// Control finds a button or menu by its label or custom id.
func (m Message) Control(name string) (discord.Component, bool) {
	for _, c := range discord.Flatten(m.Components) {
		if c.Label == name || c.CustomID == name {
			return c, true
		}
	}
	return discord.Component{}, false
}

// New starts a server, which stops with the test.
func New(t testing.TB, o Options) *Server {
	o.Heartbeat = cmp.Or(o.Heartbeat, 41250*time.Millisecond)
	o.BucketSize, o.BucketWindow = cmp.Or(o.BucketSize, 5), cmp.Or(o.BucketWindow, 100*time.Millisecond)
	s := &Server{
		Token: "MTIzNDU2Nzg5MDEyMzQ1Njc4" + ".GfAkE0." + "0123456789abcdefghijklmnopqrstuvwxyzAB",
		t:     t, options: o, changed: make(chan struct{}),
		channels: map[discord.ID]*channel{}, members: map[discord.ID]discord.Member{}, files: map[string][]byte{},
		nonces: map[string]*Message{}, interactions: map[string]*Interaction{},
		limits:  limits{buckets: map[string]*bucket{}},
		gateway: gateway{sessions: map[string]*session{}, links: map[*link]bool{}},
	}
	s.Guild, s.Bot = s.newID(), discord.User{ID: s.newID(), Username: "ambit", Bot: true}
	s.BotRole = s.newID()
	s.members[s.Bot.ID] = discord.Member{User: s.Bot, Roles: []discord.ID{s.BotRole}}
	s.Channel = s.AddChannel("ops")
	server := httptest.NewUnstartedServer(s.routes())
	if o.Listener != nil {
		_ = server.Listener.Close()
		server.Listener = o.Listener
	}
	s.origin = "http://" + server.Listener.Addr().String()
	s.URL = s.origin + "/api/v10"
	server.Start()
	t.Cleanup(func() {
		s.change(func() { s.closed = true })
		s.Drop()
		server.Close()
	})
	return s
}

// change runs f under the lock, and wakes those who wait.
func (s *Server) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
}

func locked[T any](s *Server, f func() T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return f()
}

// Await waits until holds, which may call the server's methods, is true. If it never is, the test ends.
func (s *Server) Await(what string, holds func() bool) {
	s.t.Helper()
	deadline := time.NewTimer(patience)
	defer deadline.Stop()
	for {
		changed := locked(s, func() chan struct{} { return s.changed })
		if holds() {
			return
		}
		select {
		case <-changed:
		case <-deadline.C:
			s.t.Fatalf("fakediscord: waited in vain for %s\n%.8000s", what, s.Transcript())
		}
	}
}

func (s *Server) newID() discord.ID {
	now, _ := strconv.ParseUint(string(discord.IDAt(time.Now())), 10, 64)
	s.lastID = max(s.lastID+1, now)
	return discord.ID(strconv.FormatUint(s.lastID, 10))
}

// NewID makes an id, as for a role.
func (s *Server) NewID() discord.ID { return locked(s, s.newID) }

// Tolerate keeps violations whose description holds text from failing the test.
func (s *Server) Tolerate(text string) { s.change(func() { s.tolerated = append(s.tolerated, text) }) }

// Violations lists every violation so far, tolerated or not.
func (s *Server) Violations() []string {
	return locked(s, func() []string { return slices.Clone(s.violations) })
}

func (s *Server) violate(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	s.violations = append(s.violations, text)
	if !s.closed && !slices.ContainsFunc(s.tolerated, func(t string) bool { return strings.Contains(text, t) }) {
		s.t.Errorf("fakediscord: %s", text)
	}
}

// Stats returns the counts so far.
func (s *Server) Stats() Stats {
	return locked(s, func() Stats {
		stats := s.stats
		for l := range s.links {
			if l.session != nil {
				stats.Connected++
			}
		}
		return stats
	})
}

// Commands are those that the bot has registered.
func (s *Server) Commands() []discord.Command {
	return locked(s, func() []discord.Command { return s.commands })
}

// AddChannel makes a text channel.
func (s *Server) AddChannel(name string) discord.ID {
	return s.AddChannelOfType(name, discord.TextChannel)
}

// AddChannelOfType makes a channel of any type.
func (s *Server) AddChannelOfType(name string, kind discord.ChannelType) (id discord.ID) {
	s.change(func() {
		id = s.newID()
		s.channels[id] = &channel{Channel: discord.Channel{ID: id, Type: kind, GuildID: s.Guild, Name: name}}
		s.dispatch("CHANNEL_CREATE", s.channels[id].Channel)
	})
	return id
}

// Hide takes away the bot's access to a channel.
func (s *Server) Hide(id discord.ID) {
	s.Overwrite(id, discord.Overwrite{ID: s.Bot.ID, Deny: viewChannel})
}

// SetThread archives, locks or reopens a thread.
func (s *Server) SetThread(id discord.ID, archived, locked bool) {
	s.change(func() {
		c := s.channels[id]
		c.Thread.Archived, c.Thread.Locked = archived, locked
		s.dispatch("THREAD_UPDATE", c.Channel)
	})
}

// Delete removes a thread, or a channel with its threads, of which Discord then sends no event.
func (s *Server) Delete(id discord.ID) {
	s.change(func() {
		event, gone := "CHANNEL_DELETE", s.must(id).Channel
		if gone.IsThread() {
			event = "THREAD_DELETE"
		}
		maps.DeleteFunc(s.channels, func(_ discord.ID, c *channel) bool { return c.ID == id || c.ParentID == id })
		s.dispatch(event, gone)
	})
}

// Threads lists the threads, oldest first.
func (s *Server) Threads() []discord.Channel {
	return locked(s, func() []discord.Channel { return s.where(discord.Channel.IsThread) })
}

func (s *Server) where(keep func(discord.Channel) bool) []discord.Channel {
	found := []discord.Channel{}
	for _, c := range s.channels {
		if keep(c.Channel) {
			found = append(found, c.Channel)
		}
	}
	slices.SortFunc(found, func(a, b discord.Channel) int { return a.ID.Compare(b.ID) })
	return found
}

// Messages lists a channel's or thread's messages as they are now, oldest first, ephemeral ones too.
func (s *Server) Messages(id discord.ID) []Message {
	return locked(s, func() (all []Message) {
		if c := s.channels[id]; c != nil {
			for _, m := range c.messages {
				all = append(all, *m)
			}
		}
		return all
	})
}

// Pings lists whom the bot has notified anywhere, sorted: ids, and "everyone".
func (s *Server) Pings() []string {
	return locked(s, func() (all []string) {
		for _, c := range s.channels {
			for _, m := range c.messages {
				all = append(all, m.Pings...)
			}
		}
		slices.Sort(all)
		return slices.Compact(all)
	})
}

// Transcript is every message and file, for a failure's report or a search for what must not be there.
func (s *Server) Transcript() string {
	return locked(s, func() string {
		var out strings.Builder
		for _, c := range s.where(func(discord.Channel) bool { return true }) {
			fmt.Fprintf(&out, "# %s (%s)\n", c.Name, c.ID)
			for _, m := range s.channels[c.ID].messages {
				fmt.Fprintf(&out, "%s: %s", m.Author.Username, m.Text())
				for _, control := range discord.Flatten(m.Components) {
					fmt.Fprintf(&out, " [%s]", cmp.Or(control.Label, control.CustomID))
				}
				for _, f := range m.Files {
					fmt.Fprintf(&out, "\n  file %s: %s", f.Name, f.Data)
				}
				out.WriteByte('\n')
			}
		}
		return out.String()
	})
}

// WaitThread waits for the thread on a message, which has that message's id.
func (s *Server) WaitThread(message discord.ID) (thread discord.Channel) {
	s.t.Helper()
	s.Await("a thread on message "+string(message), func() bool {
		return locked(s, func() bool {
			if c := s.channels[message]; c != nil {
				thread = c.Channel
			}
			return thread.ID != ""
		})
	})
	return thread
}

// WaitMessage waits for the first message of the bot's in a channel or thread that matches, as posted or edited.
func (s *Server) WaitMessage(channel discord.ID, matches func(Message) bool) Message {
	s.t.Helper()
	return s.waitMessage("a message", channel, matches)
}

func (s *Server) waitMessage(what string, channel discord.ID, matches func(Message) bool) (found Message) {
	s.t.Helper()
	s.Await(what+" in "+string(channel), func() bool {
		for _, found = range s.Messages(channel) {
			if found.Author.ID == s.Bot.ID && matches(found) {
				return true
			}
		}
		return false
	})
	return found
}

// WaitText waits for a message of the bot's whose Text holds text.
func (s *Server) WaitText(channel discord.ID, text string) Message {
	s.t.Helper()
	return s.waitMessage(strconv.Quote(text), channel, func(m Message) bool { return strings.Contains(m.Text(), text) })
}

// WaitControl waits for a message with a live button of that label or, for "", any live button or menu.
func (s *Server) WaitControl(channel discord.ID, label string) Message {
	s.t.Helper()
	return s.waitMessage("the control "+strconv.Quote(label), channel, func(m Message) bool {
		return slices.ContainsFunc(discord.Flatten(m.Components), func(c discord.Component) bool {
			return !c.Disabled && (label == "" || c.Label == label)
		})
	})
}
