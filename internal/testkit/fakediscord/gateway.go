package fakediscord

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"

	"ambit/internal/ui/discord"
)

type gateway struct {
	sessions map[string]*session
	links    map[*link]bool
	mute     bool
}

type session struct {
	id      string
	intents int
	events  [][]byte // the event with sequence number n is at n-1
	link    *link
}

type link struct {
	conn     *websocket.Conn
	out      chan func()
	resuming bool // it came to the address for resuming
	session  *session
	received []time.Time
}

type frame struct {
	Op   int    `json:"op"`
	Data any    `json:"d"`
	Seq  int    `json:"s,omitempty"`
	Name string `json:"t,omitempty"`
}

func (f frame) encoded() []byte {
	data, _ := json.Marshal(f)
	return data
}

func (l *link) later(f func()) {
	select {
	case l.out <- f:
	default: // Discord drops a client that does not read
		go l.conn.CloseNow() //nolint:errcheck // nobody to tell
	}
}

func (l *link) send(data []byte) {
	l.later(func() { _ = l.conn.Write(context.Background(), websocket.MessageText, data) })
}

func (l *link) detach() {
	if l.session != nil {
		l.session.link, l.session = nil, nil
	}
}

func (l *link) close(code int) {
	l.detach()
	l.later(func() { _ = l.conn.Close(websocket.StatusCode(code), "") })
}

func (s *session) dispatch(name string, data any) {
	event := frame{Data: data, Seq: len(s.events) + 1, Name: name}.encoded()
	if s.events = append(s.events, event); s.link != nil {
		s.link.send(event)
	}
}

func (s *Server) dispatch(name string, data any) {
	for _, to := range s.sessions {
		m, isMessage := data.(discord.Message)
		switch {
		case isMessage && to.intents&(1<<9) == 0, !isMessage && name != "INTERACTION_CREATE" && to.intents&1 == 0:
		case isMessage && to.intents&(1<<15) == 0:
			to.dispatch(name, s.withoutContent(m))
		default:
			to.dispatch(name, data)
		}
	}
}

func (s *Server) gatewayURL(kind string) string {
	return "ws" + strings.TrimPrefix(s.origin, "http") + "/gateway/" + kind
}

func (s *Server) gatewayInfo(call) any {
	return map[string]any{"url": s.gatewayURL(""), "shards": 1, "session_start_limit": map[string]int{
		"total": 1000, "remaining": 1000 - s.stats.Identifies, "reset_after": 86_400_000, "max_concurrency": 1,
	}}
}

func (s *Server) serveGateway(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // nobody to tell
	l := &link{conn: conn, out: make(chan func(), 1<<15), resuming: r.URL.Path == "/gateway/resume"}
	go func() {
		for f := range l.out {
			f()
		}
	}()
	s.change(func() {
		s.links[l] = true
		if r.FormValue("v") != "10" || r.FormValue("encoding") != "json" {
			s.expel(l, 4012, "the query is "+r.URL.RawQuery)
		}
		l.send(frame{
			Op: 10, Data: map[string]int64{"heartbeat_interval": s.options.Heartbeat.Milliseconds()},
		}.encoded())
	})
	for {
		_, data, err := conn.Read(r.Context())
		if err == nil {
			s.change(func() { s.receive(l, data) })
			continue
		}
		s.change(func() {
			if code := int(websocket.CloseStatus(err)); code > 0 && l.session != nil {
				if s.stats.CloseCodes = append(s.stats.CloseCodes, code); code == 1000 || code == 1001 {
					delete(s.sessions, l.session.id)
				}
			}
			l.detach()
			delete(s.links, l)
			close(l.out)
		})
		return
	}
}

func (s *Server) expel(l *link, code int, why string) {
	s.violate("gateway: %s", why)
	l.close(code)
}

type greeting struct {
	Token      string `json:"token"`
	Intents    int    `json:"intents"`
	Session    string `json:"session_id"`
	Seq        int    `json:"seq"`
	Properties struct{ OS string }
}

func (s *Server) receive(l *link, data []byte) {
	var f struct {
		Op int
		D  json.RawMessage
	}
	var g greeting
	l.received = append(slices.DeleteFunc(l.received, func(t time.Time) bool { return time.Since(t) > time.Minute }),
		time.Now())
	switch {
	case len(data) > 4096 || json.Unmarshal(data, &f) != nil || f.D == nil:
		s.expel(l, 4002, "a payload is too long or malformed")
	case len(l.received) > 120:
		s.expel(l, 4008, "more than 120 events in a minute")
	case f.Op == 1:
		var seq int
		if json.Unmarshal(f.D, &seq) != nil || l.session != nil && seq > len(l.session.events) {
			s.expel(l, 4007, "a heartbeat carries "+string(f.D))
		}
		// Only the beats that a test's short interval causes are free.
		if s.stats.Heartbeats++; s.options.Heartbeat < time.Second {
			l.received = l.received[:len(l.received)-1]
		}
		if !s.mute {
			l.send(frame{Op: 11}.encoded())
		}
	case f.Op != 2 && f.Op != 6 || json.Unmarshal(f.D, &g) != nil:
		s.expel(l, 4001, "an unknown or malformed operation")
	case l.session != nil:
		s.expel(l, 4005, "already authenticated")
	case g.Token != s.Token:
		s.expel(l, 4004, "wrong token")
	case f.Op == 2:
		s.identify(l, g)
	default:
		s.resume(l, g)
	}
}

func (s *Server) identify(l *link, g greeting) {
	switch s.stats.Identifies++; {
	case s.stats.Identifies > 1000:
		s.expel(l, 4004, "1,000 identifies have reset the token")
	case g.Properties.OS == "":
		s.expel(l, 4002, "an identify has no properties")
	case g.Intents&(1<<1|1<<8) != 0:
		s.expel(l, 4014, "a privileged intent that the bot has no need of")
	case g.Intents&(1<<15) != 0 && s.options.NoContentIntent:
		l.close(4014)
	default:
		l.session = &session{id: rand.Text(), intents: g.Intents, link: l}
		s.sessions[l.session.id] = l.session
		l.session.dispatch("READY", map[string]any{
			"v": 10, "user": s.Bot, "application": s.application(call{}), "guilds": []discord.Guild{{ID: s.Guild}},
			"session_id": l.session.id, "resume_gateway_url": s.gatewayURL("resume"),
		})
		l.session.dispatch("GUILD_CREATE", discord.Guild{
			ID:       s.Guild,
			Name:     "on-call",
			Roles:    s.roles(),
			Members:  []discord.Member{s.members[s.Bot.ID]},
			Threads:  s.where(active),
			Channels: s.where(func(c discord.Channel) bool { return !c.IsThread() }),
		})
	}
}

func (s *Server) resume(l *link, g greeting) {
	switch old := s.sessions[g.Session]; {
	case !l.resuming:
		s.expel(l, 4000, "a resume did not use resume_gateway_url")
	case old == nil:
		l.send(frame{Op: 9, Data: false}.encoded())
	case g.Seq > len(old.events) || g.Seq < 1:
		s.expel(l, 4007, "a resume names an event that was never sent")
	default:
		if old.link != nil {
			old.link.close(4000)
		}
		s.stats.Resumes++
		l.session, old.link = old, l
		for _, event := range old.events[g.Seq:] {
			l.send(event)
		}
		old.dispatch("RESUMED", nil)
	}
}

func (s *Server) eachLink(f func(*link)) {
	s.change(func() {
		for l := range s.links {
			f(l)
		}
	})
}

// WaitConnected waits until a bot gets events. After killing one, call Drop first.
func (s *Server) WaitConnected() {
	s.t.Helper()
	s.Await("the bot to connect", func() bool { return s.Stats().Connected > 0 })
}

// Drop cuts every gateway connection with no close code. Events are kept for a resume.
func (s *Server) Drop() {
	s.eachLink(func(l *link) {
		l.detach()
		go l.conn.CloseNow() //nolint:errcheck // nobody to tell
	})
}

// CloseWith closes every gateway connection with a code.
func (s *Server) CloseWith(code int) { s.eachLink(func(l *link) { l.close(code) }) }

// Forget drops the connections and ends the sessions, so what happens until the next identify is missed.
func (s *Server) Forget() {
	s.change(func() { clear(s.sessions) })
	s.Drop()
}

// SendFrame writes raw JSON, such as {"op":7}, to every connection.
func (s *Server) SendFrame(text string) { s.eachLink(func(l *link) { l.send([]byte(text)) }) }

// Repeat delivers a message's event again.
func (s *Server) Repeat(m Message) { s.change(func() { s.announce(m.Message) }) }

// WithholdAcks leaves heartbeats unanswered, or answers them again.
func (s *Server) WithholdAcks(on bool) { s.change(func() { s.mute = on }) }
