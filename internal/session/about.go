package session

import (
	"time"

	"ambit/internal/config"
)

// About is what another process needs to know in order to choose a live session, and to join it.
type About struct {
	Stored    bool // the conversation has had input
	Ephemeral bool
	Title     string
	Dir       string
	Created   time.Time
	Updated   time.Time
	Jobs      int // background processes that still run

	// Joining must not seem to change these.
	Agent, Model string
	Auto         bool
	Rules, Hosts []string
	Project      config.ProjectMode
}

// About describes the current conversation. It is empty until the session is open.
func (s *Local) About() About {
	c := s.conversation()
	if c == nil {
		return About{}
	}
	info := c.Info()
	about := About{
		Stored: c.Stored(), Ephemeral: s.app.Ephemeral(), Title: info.Title, Dir: s.app.Config().Places.Dir,
		Jobs: len(c.Jobs()), Created: info.Created, Updated: info.Updated,
		Agent: c.Agent().Name, Model: c.Model().Ref, Auto: s.opts.Session.Auto, Rules: info.Rules,
		Project: s.opts.Config.Project, Hosts: info.Hosts,
	}
	if messages := Current(s.life, s).Messages; len(messages) > 0 {
		if at := messages[len(messages)-1].Created; at.After(about.Updated) {
			about.Updated = at
		}
	}
	return about
}

// Challenge seals secret so that it takes one of the session's keys to open it. It returns nil if there are none.
func (s *Local) Challenge(secret []byte) ([]byte, error) {
	if s.conversation() == nil {
		return nil, late("the session is still starting")
	}
	return s.app.Storage.Challenge(secret)
}

// News returns a reader of the machine's own warnings from now on. They hold none of a conversation's content.
func (s *Local) News() func() []string {
	if s.conversation() == nil {
		return func() []string { return nil }
	}
	return s.app.News()
}

// Done is closed when the session has quit and all its turns have ended. It must still be closed.
func (s *Local) Done() <-chan struct{} { return s.drained }
