package session

import (
	"context"
	"os"
	"time"

	"ambit/internal/agent"
)

// urgentTimeout is how long work waits for some watcher to show an urgent notice. Nothing else waits for a watcher.
const urgentTimeout = 10 * time.Second

// relay passes the conversation's events on to the watchers.
func (s *Local) relay(e agent.Event) {
	switch what := e.What.(type) {
	case agent.Notice:
		if what.Urgent {
			unseen, shown := context.WithTimeout(s.life, urgentTimeout)
			defer shown()
			s.stream.add(Event{Agent: &e}, shown)
			<-unseen.Done()
			return
		}
	case agent.Prompted:
		defer s.joined(what.Message)
	case agent.StepStarted, agent.StepFinished:
		s.report()
	}
	s.emit(Event{Agent: &e})
}

// report sends a Status event if the status has changed.
func (s *Local) report() {
	s.reporting.Lock()
	defer s.reporting.Unlock()
	c := s.conversation()
	if c == nil {
		return
	}
	m := c.Model()
	s.emit(Event{Status: &Status{
		ID: c.Info().ID, Resumable: c.Resumable(),
		User: s.app.User, Host: s.app.Host, Root: os.Geteuid() == 0, Folder: s.app.Tilde(s.app.Config().Places.Dir),
		Agent: c.Agent().Name, Model: m.Ref, OffHost: m.OffHost, Auto: s.opts.Session.Auto, Level: s.level,
		Used: c.Used(), Window: m.Window,
	}})
}

func (s *Local) showLink(text, url string) { s.emit(Event{Shared: &Shared{Text: text, URL: url}}) }
