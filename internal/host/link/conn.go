package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/host"
	"ambit/internal/host/toolcall"
	"ambit/internal/host/undo"
	"ambit/internal/session/question"
	"ambit/internal/text/hint"
	"ambit/internal/text/jsonline"
)

const (
	cancelGrace = 10 * time.Second // for the result of a call that was told to stop
	closeGrace  = 3 * time.Second  // for the host to end its commands and make its record durable
	// maxSilence ends a link whose ssh still answers, though ambit on the host is stuck or stopped.
	maxSilence = 4 * heartbeat

	// A host that sends more than this of its own accord in one window is cut off.
	rateWindow = 10 * time.Second
	maxLines   = 50_000
	maxBytes   = 128 << 20
	// Beyond these, notices in one window are dropped, and a question gets no answer.
	maxNotices   = 20
	maxQuestions = 16
)

// A conn is one connection to a host.
type conn struct {
	opts   Options
	ssh    *sshRun
	stream *jsonline.Stream
	outbox chan []byte
	life   context.Context // its cause says why the link ended
	drop   context.CancelCauseFunc

	bounded    *atomic.Bool // the Client's
	introduced atomic.Bool  // the host has agreed to its peers

	sending     sync.Mutex // held while a request is queued
	resultsSent []string   // for the next request

	mu        sync.Mutex
	lastID    int64
	waiting   map[int64]*pending
	questions map[question.ID]context.CancelFunc
	jobs      []host.Job
}

// A pending request waits for its final reply.
type pending struct {
	request
	replies chan reply
	left    chan struct{} // closed when the caller no longer listens
}

// newConn takes over a stream on which the host has greeted.
func (c *Client) newConn(ssh *sshRun, stream *jsonline.Stream) *conn {
	n := &conn{
		opts: c.opts, ssh: ssh, stream: stream, outbox: make(chan []byte, 4*maxRequests), bounded: &c.bounded,
		waiting: map[int64]*pending{}, questions: map[question.ID]context.CancelFunc{},
	}
	n.life, n.drop = context.WithCancelCause(context.Background())
	context.AfterFunc(n.life, ssh.kill)
	go n.write()
	go func() {
		n.drop(n.read())
		n.setJobs(nil)
	}()
	return n
}

// write is apart from the callers, so that a host that does not read cannot hold them.
func (n *conn) write() {
	for {
		select {
		case line := <-n.outbox:
			if n.stream.WriteLine(line) != nil {
				return // The reader learns why.
			}
		case <-n.life.Done():
			return
		}
	}
}

// send fails only if nothing of r was sent.
func (n *conn) send(r request) error {
	n.sending.Lock()
	defer n.sending.Unlock()
	r.ResultsSent = n.resultsSent
	line, err := n.stream.Encode(r)
	if err != nil {
		return err
	}
	if n.life.Err() == nil {
		select {
		case n.outbox <- line:
			n.resultsSent = nil
			return nil
		default:
			n.drop(errors.New("it has stopped reading"))
		}
	}
	return context.Cause(n.life)
}

func (n *conn) request(ctx context.Context, r request, progress func(toolcall.Progress)) (reply, error) {
	n.mu.Lock()
	n.lastID++
	r.ID = n.lastID
	p := &pending{request: r, replies: make(chan reply), left: make(chan struct{})}
	n.waiting[r.ID] = p
	n.mu.Unlock()
	defer func() {
		close(p.left)
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.waiting, r.ID)
	}()
	err := ctx.Err()
	if err == nil {
		err = n.send(r)
	}
	if err != nil {
		return reply{}, &LinkError{Host: n.opts.Host, Err: err}
	}
	var overdue <-chan time.Time
	for interrupted := ctx.Done(); ; {
		select {
		case got := <-p.replies:
			if got.Progress == nil {
				return got, n.errorOf(got.Err)
			}
			if progress != nil {
				progress(toolcall.Progress{Output: got.Progress.Output})
			}
		case <-interrupted:
			_ = n.send(request{ID: r.ID, Op: opCancel}) // If the link has dropped, that is seen next.
			interrupted, overdue = nil, time.After(cancelGrace)
		case <-overdue:
			return reply{}, &LinkError{Host: n.opts.Host, Sent: true, Err: errors.New("it did not stop when told to")}
		case <-n.life.Done():
			return reply{}, &LinkError{Host: n.opts.Host, Sent: true, Err: context.Cause(n.life)}
		}
	}
}

// errorOf turns what the host says into an error that names it.
func (n *conn) errorOf(f *failure) error {
	if f == nil {
		return nil
	}
	err := fmt.Errorf("%s: %s", n.opts.Host, cleanText(f.Text))
	if rest, ok := strings.CutPrefix(f.Text, undo.ErrNothing.Error()); ok && f.Nothing {
		err = fmt.Errorf("%s: %w%s", n.opts.Host, undo.ErrNothing, cleanText(rest))
	}
	if f.Refused {
		err = &RefusedError{fmt.Errorf("%s refuses this conversation: %s", n.opts.Host, cleanText(f.Text))}
	}
	if f.Hint != "" {
		err = hint.With(err, Stamp(n.opts.Host)+cleanText(f.Hint))
	}
	return err
}

// traffic counts what a host has sent of its own accord in the present window.
type traffic struct {
	since                 time.Time
	lines, bytes, notices int
}

// read returns why the link has ended.
func (n *conn) read() error {
	silence := time.AfterFunc(maxSilence, func() { n.drop(errors.New("ambit there has stopped answering")) })
	defer silence.Stop()
	var seen traffic
	for {
		silence.Reset(maxSilence)
		line, err := n.stream.ReadLine()
		silence.Stop()
		if errors.Is(err, io.EOF) {
			return n.ssh.explain("the link dropped")
		} else if err != nil {
			return err
		}
		var r reply
		if json.Unmarshal(line, &r) != nil {
			return n.ssh.garbled(line)
		}
		if time.Since(seen.since) > rateWindow {
			seen = traffic{since: time.Now()}
		}
		if r.Bounded {
			n.bounded.Store(true)
		}
		if r.Progress != nil || r.Notice != "" || r.Jobs != nil || r.Withdrawn != 0 {
			n.acknowledge()
		}
		if awaited := n.deliver(r); awaited && r.Progress == nil {
			continue
		}
		seen.lines, seen.bytes = seen.lines+1, seen.bytes+len(line)
		if seen.lines > maxLines || seen.bytes > maxBytes {
			return fmt.Errorf("it sent over %d messages or %d MB in %s", maxLines, maxBytes>>20, rateWindow)
		}
		n.takeNews(r, &seen)
	}
}

// acknowledge answers a message that needs no answer. Without a terminal, sshd leaves Nagle's algorithm on, and holds
// its next message until TCP has acknowledged this one. TCP waits 40 ms with that, unless it has something to send.
func (n *conn) acknowledge() {
	if len(n.outbox) == 0 {
		_ = n.send(request{Op: opHeard}) // The reader learns of a drop.
	}
}

// deliver reports whether a request was waiting for r.
func (n *conn) deliver(r reply) bool {
	n.mu.Lock()
	p := n.waiting[r.ID]
	n.mu.Unlock()
	if p == nil {
		return false
	}
	select {
	case p.replies <- r:
		return true
	case <-p.left:
		return false
	}
}

func (n *conn) takeNews(r reply, seen *traffic) {
	switch {
	case r.Question != nil:
		n.ask(*r.Question)
	case r.Withdrawn != 0:
		n.mu.Lock()
		defer n.mu.Unlock()
		if withdraw := n.questions[r.Withdrawn]; withdraw != nil {
			withdraw()
		}
	case r.Jobs != nil:
		n.setJobs(*r.Jobs)
	case r.Notice != "":
		if seen.notices++; seen.notices <= maxNotices {
			n.opts.Notice(Stamp(n.opts.Host) + cleanLine(r.Notice))
		}
	}
}

func (n *conn) setJobs(jobs []host.Job) {
	jobs = jobs[:min(len(jobs), maxListed)]
	for i, j := range jobs {
		jobs[i].Command = cleanLine(j.Command)
	}
	n.mu.Lock()
	changed := len(jobs) > 0 || len(n.jobs) > 0
	n.jobs = jobs
	n.mu.Unlock()
	if changed && n.opts.OnJobs != nil {
		n.opts.OnJobs()
	}
}

// ask puts the host's question to the operator, and does not wait for the answer.
func (n *conn) ask(asked question.Question) {
	answer := func(a question.Answer) {
		typed := []byte(a.Text)
		a.Text = ""
		_ = n.send(request{ID: int64(asked.ID), Op: opAnswer, Answer: a, Typed: typed}) // A drop ends the question.
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	q, err := cleanQuestion(n.opts.Host, asked, n.askerOf(asked))
	if err != nil || n.opts.Ask == nil || len(n.questions) >= maxQuestions || n.questions[asked.ID] != nil {
		answer(question.Failed(errors.Join(question.ErrNoAnswer, err)))
		return
	}
	ctx, withdraw := context.WithCancel(n.life)
	n.questions[asked.ID] = withdraw
	go func() {
		defer withdraw()
		a, err := n.opts.Ask(ctx, q)
		if err != nil {
			a = question.Failed(err)
		}
		n.mu.Lock()
		delete(n.questions, asked.ID)
		n.mu.Unlock()
		answer(a)
	}()
}

// askerOf returns the request of this connection that q can belong to, or nil. It needs the lock.
func (n *conn) askerOf(q question.Question) *request {
	var found *request
	for _, p := range n.waiting {
		switch {
		case p.Op == opCall && p.Call.ID == q.Call:
			return &p.request
		case p.Op == opLook || p.Op == opApply || p.Op == opDiff, p.Op == opCall && q.Kind == question.Password:
			found = &p.request
		}
	}
	return found
}

// close ends the host's input, which asks it to finish.
func (n *conn) close() {
	_ = n.ssh.In.Close()
	select {
	case <-n.life.Done():
	case <-time.After(closeGrace):
	}
	n.drop(errors.New("the session has ended"))
	n.ssh.kill()
	n.ssh.Wait()
}
