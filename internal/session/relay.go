package session

import (
	"context"
	"os"
	"time"

	"ambit/internal/agent"
	"ambit/internal/host/multi"
)

// urgentTimeout is how long work waits for some watcher to show an urgent notice. Nothing else waits for a watcher.
const urgentTimeout = 10 * time.Second

// relay passes the conversation's events on to the watchers.
func (s *Local) relay(e agent.Event) {
	switch what := e.What.(type) {
	case agent.Notice:
		if what.Urgent {
			s.relayUrgent(e)
			return
		}
	case agent.Prompted:
		defer s.joined(what.Message)
	case agent.StepStarted, agent.StepFinished:
		s.report()
	}
	s.emit(Event{Agent: &e})
}

// relayUrgent does not wait while an earlier notice is still unseen. Otherwise a session that nobody reads would
// pause for each subagent that has another model.
func (s *Local) relayUrgent(e agent.Event) {
	unseen, shown := context.WithTimeout(s.life, urgentTimeout)
	defer shown()
	unread := s.unread.Swap(true)
	s.stream.add(Event{Agent: &e}, func() {
		s.unread.Store(false)
		shown()
	})
	if !unread {
		<-unseen.Done()
	}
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
		Used: c.Used(), Window: m.Window, Hosts: multi.Few(c.Info().Hosts),
	}})
}

func (s *Local) showLink(text, url string) { s.emit(Event{Shared: &Shared{Text: text, URL: url}}) }
