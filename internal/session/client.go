package session

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"ambit/internal/agent"
	"ambit/internal/session/question"
)

const fellBehind = "This view fell too far behind, so some of the work is not shown. The saved session has all of it."

// A Client is a front end's side of a Session, wherever that runs.
type Client struct {
	Session
	actor   Actor
	show    func(Event)
	ask     question.Asker
	opening *Pending
	done    chan struct{}
	// asking holds the function that withdraws each open question. Only the watching goroutine uses it.
	asking map[question.ID]func(cause error)

	mu      sync.Mutex
	state   State
	pending map[TurnID]*Pending
}

// Follow watches s from its beginning to its end. It calls show for each event, one at a time. It calls ask,
// unless that is nil, for each question, with a context that ends if the question closes in another way.
// Answers are given in actor's name, unless they say whose they are.
func Follow(s Session, actor Actor, show func(Event), ask question.Asker) *Client {
	return FollowFrom(s, Beginning, actor, show, ask)
}

// FollowFrom is Follow from after an event. A front end that joins a live session starts from Now.
func FollowFrom(s Session, after Seq, actor Actor, show func(Event), ask question.Asker) *Client {
	c := &Client{Session: s, actor: actor, show: show, ask: ask, done: make(chan struct{})}
	c.asking, c.pending = map[question.ID]func(error){}, map[TurnID]*Pending{}
	c.opening = c.expect(actor, Opening)
	go c.watch(after)
	return c
}

// A Pending is a turn that a Client has submitted.
type Pending struct {
	ID TurnID

	session Session
	by      Actor
	taken   chan struct{}
	take    func()
	done    chan struct{}
	ended   Ended
}

func (c *Client) expect(by Actor, id TurnID) *Pending {
	p := &Pending{ID: id, session: c.Session, by: by, taken: make(chan struct{}), done: make(chan struct{})}
	p.take = sync.OnceFunc(func() { close(p.taken) })
	c.pending[id] = p
	return p
}

func (p *Pending) finish(ended Ended) {
	p.ended = ended
	close(p.done)
	p.take()
}

// Taken waits until the turn has left the queue. It reports false if it has failed by then.
func (p *Pending) Taken() bool {
	<-p.taken
	select {
	case <-p.done:
		return p.ended.Err == nil
	default:
		return true
	}
}

// Wait returns once the turn has ended and all its events have been shown. If ctx ends first, it cancels the turn.
func (p *Pending) Wait(ctx context.Context) Ended {
	select {
	case <-p.done:
	case <-ctx.Done():
		_ = p.session.Cancel(p.by, p.ID) // It may have just ended.
		<-p.done
	}
	return p.ended
}

// Ready waits for the Opening turn.
func (c *Client) Ready(ctx context.Context) Ended { return c.opening.Wait(ctx) }

// Begin submits in. If the session refuses it, the turn has already ended with that error.
func (c *Client) Begin(by Actor, in Input) *Pending {
	c.mu.Lock() // The turn's end must not be handled before it is expected.
	defer c.mu.Unlock()
	id, err := c.Submit(by, in)
	p := c.expect(by, id)
	if err != nil {
		delete(c.pending, id)
		p.finish(Ended{Err: Describe(err)})
	}
	return p
}

// Do submits in as the client's own actor, and waits for its end.
func (c *Client) Do(ctx context.Context, in Input) Ended { return c.DoAs(ctx, c.actor, in) }

// DoAs is Do for a front end that serves several people.
func (c *Client) DoAs(ctx context.Context, by Actor, in Input) Ended {
	if err := ctx.Err(); err != nil {
		return Ended{Err: Describe(err)}
	}
	return c.Begin(by, in).Wait(ctx)
}

// State returns the session's state, built from the events that the client has received so far.
func (c *Client) State() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.clone()
}

// Wait returns when the session has been closed, and its last event shown.
func (c *Client) Wait() { <-c.done }

func (c *Client) watch(after Seq) {
	defer close(c.done)
	seen := false
	for e := range c.Watch(context.Background(), after) {
		if e.Snapshot != nil && seen {
			c.show(Event{Agent: &agent.Event{What: agent.Notice{Text: fellBehind}}})
		}
		seen = true
		c.handle(e)
	}
	c.syncQuestions(nil, nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.pending {
		c.resolve(Ended{ID: id, Err: Describe(errEnded())})
	}
}

func (c *Client) handle(e Event) {
	c.mu.Lock()
	c.state.Apply(e)
	c.mu.Unlock()
	if e.Closed != nil { // The question is taken down before anything else is shown.
		c.syncQuestions(c.state.Questions, &ClosedError{*e.Closed})
	}
	c.show(e)
	if e.Asked != nil || e.Snapshot != nil {
		c.syncQuestions(c.state.Questions, nil)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case e.Ended != nil:
		c.resolve(*e.Ended)
	case e.Turn != nil && e.Turn.Stage != Queued && c.pending[e.Turn.ID] != nil:
		c.pending[e.Turn.ID].take()
	case e.Snapshot != nil:
		c.resolveMissed()
	}
}

func (c *Client) resolve(ended Ended) {
	if p := c.pending[ended.ID]; p != nil {
		delete(c.pending, ended.ID)
		p.finish(ended)
	}
}

// resolveMissed finishes the pending turns whose Ended event was skipped because a snapshot replaced it.
func (c *Client) resolveMissed() {
	for _, ended := range c.state.Ended {
		c.resolve(ended)
	}
	for id, p := range c.pending {
		switch i := c.state.turn(id); {
		case i >= 0 && c.state.Turns[i].Stage != Queued:
			p.take()
		case i >= 0:
		case id == Opening:
			c.resolve(Ended{ID: id})
		case slices.ContainsFunc(c.state.Ended, func(e Ended) bool { return e.ID > id }):
			unknown := &Error{Kind: Failed, Text: "how the turn ended is not known", Hint: fellBehind}
			c.resolve(Ended{ID: id, Err: unknown})
		}
	}
}

// A ClosedError is the cause with which a question's context ends, if the client saw how it was closed.
type ClosedError struct{ Closed }

func (*ClosedError) Error() string { return "the question is no longer open" }

// syncQuestions withdraws the questions that are no longer open, and asks those that are new.
func (c *Client) syncQuestions(open []question.Question, cause error) {
	for id, takeDown := range c.asking {
		if !slices.ContainsFunc(open, func(q question.Question) bool { return q.ID == id }) {
			takeDown(cause)
			delete(c.asking, id)
		}
	}
	for _, q := range open {
		if c.ask != nil && c.asking[q.ID] == nil {
			c.asking[q.ID] = c.put(q)
		}
	}
}

func (c *Client) put(q question.Question) (takeDown func(cause error)) {
	ctx, cancel := context.WithCancelCause(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		a, err := c.ask(ctx, q)
		if err = cmp.Or(err, q.Check(a)); err != nil {
			a = question.Failed(err)
		}
		by := c.actor
		by.Name = cmp.Or(a.By, by.Name)
		_ = c.Answer(by, q.ID, a) // If another answer came first, the Closed event says so.
	}()
	return func(cause error) {
		cancel(cause)
		<-done
	}
}
