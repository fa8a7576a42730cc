package conversation

import (
	"fmt"
	"sync"

	"ambit/internal/agent"
	"ambit/internal/host"
	"ambit/internal/host/link"
	"ambit/internal/host/multi"
	"ambit/internal/model/provider"
)

// events hands what happens in a session, and in its subagents, to the front end.
type events struct {
	news    func() []string // from the background, for this session
	session string
	machine *host.Machine
	host    *host.Session
	hosts   *multi.Group // may be nil
	measure func()       // takes the size of the session's own history

	mu   sync.Mutex // keeps the events in order
	send func(agent.Event)
}

func (ev *events) emit(e agent.Event) {
	if _, started := e.What.(agent.StepStarted); started {
		ev.host.ResultsSent(e.Session)
		ev.hosts.Tell(func(c *link.Client) { c.ResultsSent(e.Session) })
	}
	switch what := e.What.(type) {
	case agent.PartDone: // before a model or a front end has it
		if c := what.Part.Call; c != nil {
			ev.host.Redactor().LearnAnswer(c.Input, c.Output)
		}
	case agent.StepStarted, agent.StepFinished:
		if e.Depth == 0 { // these come from the loop's own goroutine
			ev.measure()
		}
	}
	ev.mu.Lock()
	defer ev.mu.Unlock()
	ev.send(e)
	if _, finished := e.What.(agent.StepFinished); finished {
		ev.machine.Tidy()
		for _, text := range ev.news() {
			ev.send(agent.Event{Session: ev.session, What: agent.Notice{Text: text}})
		}
	}
}

func (ev *events) notice(text string) {
	ev.emit(agent.Event{Session: ev.session, What: agent.Notice{Text: text}})
}

// announce tells the person, before m gets anything, if it is off this host. Every change of model comes here.
// before is the model that had the work until now, or nil as a session opens.
func (ev *events) announce(m, before *provider.Model) {
	if !m.OffHost || before != nil && before.Ref == m.Ref {
		return
	}
	text := fmt.Sprintf("The model %s is off this host: what the agent reads goes to %s.", m.Ref, m.Endpoint)
	if before != nil {
		text += " So does what it is given of this conversation."
	}
	ev.emit(agent.Event{Session: ev.session, What: agent.Notice{Text: text, Urgent: before != nil}})
}
