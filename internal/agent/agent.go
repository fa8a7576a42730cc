// Package agent is the loop: ask the model, have a host run its tool calls, and go on until it has an answer.
//
// A turn is the work on one prompt, and a step is one reply of the model with the calls in it. The loop keeps the
// history, summarises it when the model's window fills up, and notices a model that goes round in circles.
//
// The loop has no effects of its own and knows no rules. It reaches a machine only through [Host], and stores only
// through [Store].
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/toolcall"
	"ambit/internal/model"
	"ambit/internal/redact"
)

// A Host runs tool calls on one machine, under the policy that the machine has for this agent.
type Host interface {
	// Refresh brings up to date the tools that come and go. The loop calls it before each step.
	Refresh(ctx context.Context)
	// Tools lists what the model is offered now.
	Tools() []model.Tool
	// Call runs one call. If that fails or is refused, the Result says so. An error comes with a Result too,
	// and means that nothing more may run.
	Call(ctx context.Context, call toolcall.Call, progress func(toolcall.Progress)) (toolcall.Result, error)
}

// A Profile is what the loop works with. It can change between steps, as when plan mode begins.
type Profile struct {
	Name   string
	System string
	Host   Host
	// ToolBytes is the size of the tools' descriptions, for an estimate before the server has counted them.
	ToolBytes int

	Client         model.Client
	Secrets        *redact.Redactor // the session's, which decides where text may be cut
	Model          string
	Window         int     // 0 if unknown
	Reserve        int     // tokens to keep free; 0 for the default
	ReservePercent float64 // or the share of the window to keep free
	AutoCompact    bool
	Temperature    *float64
	TopP           *float64
	Steps          int // 0 for no limit
	// Small marks a small model. It follows only messages in the user's role, and cannot stop repeating itself.
	Small bool
}

// A Store keeps the transcript.
type Store interface {
	SaveMessage(ctx context.Context, sessionID string, m transcript.Message) error
}

// An Agent is one session's loop. Only Steer may be called while it runs.
type Agent struct {
	Session string
	Depth   int
	Store   Store
	Profile func() *Profile
	Emit    func(Event)
	// OnSummary, if set, is called when a summary has taken the place of the history.
	OnSummary func(session string)
	// History is the conversation from its last summary on.
	History []transcript.Message

	learnedWindow int    // from the server's own refusal
	learnedOf     string // The model that learnedWindow is for.
	repeats       repeats
	converted     messageCache
	lost          *model.LostCall // The call that could not be parsed in the last reply that was not empty.

	mu    sync.Mutex
	inbox []*queuedMessage
}

// Run works on the queued messages until the model answers with no tool call, and returns that answer.
func (a *Agent) Run(ctx context.Context) (string, error) {
	a.repeats, a.lost = repeats{}, nil
	defer func() { a.converted = messageCache{} }() // The history may be changed between turns.
	nudged, lostInARow := false, 0
	for step := 1; ; step++ {
		if err := a.Admit(ctx); err != nil {
			return "", err
		}
		a.Profile().Host.Refresh(ctx)
		profile := a.Profile() // Its system prompt has what that has found.
		last := profile.Steps > 0 && step > profile.Steps || profile.Small && a.repeats.staleCalls >= maxSmallRepeats
		if last && profile.Small {
			a.emit(Notice{Text: "The model gets no further, so it is asked for what it has found. " +
				"The job may be unfinished."})
		}
		m, err := a.step(ctx, profile, last)
		if err != nil {
			return "", err
		}
		if err := a.runCalls(ctx, m); err != nil {
			return "", err
		}
		a.emit(StepFinished{*m})
		if m.Finish == model.Length {
			a.emit(Notice{Text: "The model's reply was cut off at its length limit."})
		}
		if a.lost != nil {
			lostInARow++
			if err := a.askAgain(ctx, last || lostInARow > maxLostCalls); err != nil {
				return "", err
			}
			continue
		}
		lostInARow = 0
		if !last && (m.Finish == model.ToolCalls || a.Waiting()) {
			continue
		}
		if answer := textOf(*m); answer != "" || nudged || last || m.Finish == model.Length {
			return answer, nil
		}
		nudged = true // Small models often stop after a tool's result, or after thinking.
		if err := a.Tell(ctx, emptyReply); err != nil {
			return "", err
		}
	}
}

// Tell adds ambit's own words to the conversation, for the model's next step. It emits no event.
func (a *Agent) Tell(ctx context.Context, text string) error {
	part := transcript.Part{ID: transcript.NewID("prt"), Kind: transcript.Text, Synthetic: true, Text: text}
	return a.add(ctx, newMessage(model.User, a.Profile(), part))
}

func newMessage(role model.Role, p *Profile, parts ...transcript.Part) transcript.Message {
	return transcript.Message{ID: transcript.NewID("msg"), Role: role, Parts: parts, Agent: p.Name, Created: time.Now()}
}

// Admit moves queued messages into the conversation.
func (a *Agent) Admit(ctx context.Context) error {
	a.dropWithdrawn()
	a.mu.Lock()
	queued := a.inbox
	a.inbox = nil
	a.mu.Unlock()
	for _, next := range queued {
		m := newMessage(model.User, a.Profile(), next.parts...)
		if err := a.add(ctx, m); err != nil {
			return err
		}
		a.emit(Prompted{m})
	}
	return nil
}

// step gets one reply. It compacts the history first if the window is nearly full, and again if the server says that
// the request is too long.
func (a *Agent) step(ctx context.Context, p *Profile, last bool) (*transcript.Message, error) {
	if a.windowNearlyFull(p) {
		if err := a.Compact(ctx); err != nil {
			return nil, err
		}
	}
	for compacted := false; ; compacted = true {
		m, err := a.ask(ctx, p, last)
		overflow, full := errors.AsType[*model.OverflowError](err)
		if !full {
			return m, err
		}
		if overflow.Window > 0 {
			a.learnedWindow, a.learnedOf = overflow.Window, p.Model
		}
		shorter, failure := false, error(nil)
		switch {
		case !p.AutoCompact:
		case !a.compactable():
			shorter, failure = a.halve(ctx, p)
		case !compacted:
			shorter, failure = true, a.Compact(ctx)
		}
		if failure != nil || !shorter {
			return m, cmp.Or(failure, explainOverflow(err))
		}
	}
}

// ask makes one model call and stores the reply, or as much of it as arrived.
func (a *Agent) ask(ctx context.Context, p *Profile, last bool) (*transcript.Message, error) {
	m := newMessage(model.Assistant, p)
	m.Model = p.Model
	a.emit(StepStarted{m})
	reply, err := p.Client.Stream(ctx, a.request(p, last), func(d model.Delta) { a.emit(Streamed{d}) })
	if last {
		reply.Calls = nil
	}
	if reply.Lost != nil || reply.Text != "" || len(reply.Calls) > 0 { // An empty reply does not correct a lost call.
		a.lost = reply.Lost
	}
	fill(&m, reply, err)
	if err != nil && len(m.Parts) == 0 {
		return nil, err
	}
	if err := a.add(ctx, m); err != nil {
		return nil, err
	}
	for _, part := range m.Parts {
		if part.Kind != transcript.Tool && !part.Synthetic {
			a.emit(PartDone{m.ID, part})
		}
	}
	return &a.History[len(a.History)-1], err
}

func (a *Agent) add(ctx context.Context, m transcript.Message) error {
	if err := a.save(ctx, m); err != nil {
		return err
	}
	a.History = append(a.History, m)
	return nil
}

// save works even after an interrupt, so that a partial turn is not lost.
func (a *Agent) save(ctx context.Context, m transcript.Message) error {
	if err := a.Store.SaveMessage(context.WithoutCancel(ctx), a.Session, m); err != nil {
		return fmt.Errorf("saving the session: %w", err)
	}
	return nil
}

func (a *Agent) emit(what What) {
	a.Emit(Event{Session: a.Session, Agent: a.Profile().Name, Depth: a.Depth, What: what})
}
