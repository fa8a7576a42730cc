package remote

import (
	"context"
	"errors"
	"iter"
	"net"
	"sync"
	"time"

	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/text/jsonline"
)

// callTimeout keeps a front end from waiting for ever on a process that has been suspended.
const callTimeout = time.Minute

// A Client is a session in another process. Its watches end when the session does, or the connection.
type Client struct {
	wire *wire
	gone chan struct{} // closed when the connection has ended

	mu      sync.Mutex
	lastID  int64
	waiting map[int64]chan reply
}

var _ session.Session = (*Client)(nil)

// Inherit returns the client at the other end of the connection that [Keep] was given.
func Inherit(conn net.Conn) *Client { return newClient(newWire(conn)) }

func newClient(w *wire) *Client {
	c := &Client{wire: w, gone: make(chan struct{}), waiting: map[int64]chan reply{}}
	go c.read()
	return c
}

// read never waits for a caller, because each request has at most one reply on its way.
func (c *Client) read() {
	defer close(c.gone)
	defer c.wire.Close()
	for {
		var r reply
		if c.wire.Receive(&r) != nil {
			return
		}
		c.mu.Lock()
		select {
		case c.waiting[r.ID] <- r:
		default:
		}
		c.mu.Unlock()
	}
}

// expect numbers a request. The caller must forget it.
func (c *Client) expect(r *request) <-chan reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	r.ID = c.lastID
	c.waiting[r.ID] = make(chan reply, 1)
	return c.waiting[r.ID]
}

func (c *Client) forget(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.waiting, id)
}

func (c *Client) await(ctx context.Context, replies <-chan reply) (reply, error) {
	select {
	case r := <-replies:
		return r, nil
	case <-ctx.Done():
		return reply{}, &session.Error{
			Kind: session.Failed, Text: "the session's process does not answer",
			Hint: "It may be suspended, or stuck on a disk. Look for ambit-session in `ps x`.",
		}
	case <-c.gone:
		if len(replies) > 0 {
			return <-replies, nil
		}
		return reply{}, &session.Error{Kind: session.Late, Text: "the session has ended"}
	}
}

func (c *Client) call(r request) (reply, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	replies := c.expect(&r)
	defer c.forget(r.ID)
	if err := c.wire.Send(r); errors.Is(err, jsonline.ErrTooLarge) {
		const next = "Save it to a file, and name that."
		return reply{}, &session.Error{Kind: session.Usage, Text: err.Error(), Hint: next}
	} else if err != nil {
		_ = c.wire.Close()
	}
	result, err := c.await(ctx, replies)
	if result.Err != nil {
		return result, result.Err
	}
	return result, err
}

// Submit implements session.Session.
func (c *Client) Submit(by session.Actor, in session.Input) (session.TurnID, error) {
	r, err := c.call(request{Op: opSubmit, By: by, Input: in})
	return r.Turn, err
}

// Answer implements session.Session. An answer that is a failure leaves the question open.
func (c *Client) Answer(by session.Actor, id question.ID, a question.Answer) error {
	_, err := c.call(request{Op: opAnswer, By: by, Question: id, Answer: a, Typed: []byte(a.Text)})
	return err
}

// Cancel implements session.Session.
func (c *Client) Cancel(by session.Actor, id session.TurnID) error {
	_, err := c.call(request{Op: opCancel, By: by, Turn: id})
	return err
}

// Complete implements session.Session.
func (c *Client) Complete(word string) []session.Item {
	r, _ := c.call(request{Op: opComplete, Word: word})
	return r.Items
}

// History implements session.Session.
func (c *Client) History() session.History {
	r, _ := c.call(request{Op: opHistory})
	return r.History
}

// Watch implements session.Session.
func (c *Client) Watch(ctx context.Context, after session.Seq) iter.Seq[session.Event] {
	return func(yield func(session.Event) bool) {
		r := request{Op: opWatch, After: after}
		replies := c.expect(&r)
		defer c.forget(r.ID)
		defer func() { _ = c.wire.Send(request{ID: r.ID, Op: opUnwatch}) }()
		for next := r; c.wire.Send(next) == nil; next = (request{ID: r.ID, Op: opShown}) {
			got, _ := c.await(ctx, replies)
			if got.Event == nil || !yield(*got.Event) {
				return
			}
		}
	}
}

// Close ends the connection. The session goes on.
func (c *Client) Close() {
	_ = c.wire.Close()
	<-c.gone
}
