package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/session"
	"ambit/internal/text/jsonline"
)

// partingTime is how long clients get to read the last events of a session that has ended.
const partingTime = 5 * time.Second

// A Source is a session that can be served. *session.Local is one.
type Source interface {
	session.Session
	About() session.About
	Admit(context.Context, session.Visitor) (session.Session, error)
	// Challenge seals secret for those who may read the session. It returns nil if no key is needed.
	Challenge(secret []byte) ([]byte, error)
}

// A Server serves one session to any number of clients.
type Server struct {
	source Source
	stop   func() error
	keeper *keeper // nil if the session does not depend on its clients

	clients atomic.Int32
	left    chan struct{} // gets a token when a client has gone
	serving sync.WaitGroup

	ending   sync.Once
	farewell Farewell
	withdraw func() // takes back what was left for the next start; it may be nil

	mu       sync.Mutex
	socket   *socket
	conns    map[net.Conn]bool
	closed   bool
	warnings []string
}

// NewServer returns a server with no socket yet. It calls stop for `ambit session stop`. That function must end the
// session, and return when it has. It must not wait for the server's Close.
func NewServer(source Source, stop func() error) *Server {
	return &Server{source: source, stop: stop, left: make(chan struct{}, 1), conns: map[net.Conn]bool{}}
}

// Clients is how many have joined, and not yet left.
func (s *Server) Clients() int { return int(s.clients.Load()) }

// Close removes the socket, and ends the connections. Close the session first: its clients then get a few seconds to
// read the last events.
func (s *Server) Close() {
	s.unpublish()
	s.mu.Lock()
	s.closed = true
	for conn := range s.conns {
		_ = conn.SetDeadline(time.Now().Add(partingTime))
	}
	s.mu.Unlock()
	s.serving.Wait()
}

func (s *Server) info() Info {
	state, about := session.Current(context.Background(), s.source), s.source.About()
	info := Info{ID: state.Status.ID, PID: os.Getpid(), Activity: Idle, Clients: s.Clients(), About: about}
	info.Used = about.Stored
	switch {
	case len(state.Questions) > 0:
		info.Activity = Waiting
	case len(state.Turns) > 0 || about.Jobs > 0:
		info.Activity = Running
	}
	return info
}

// start serves conn in the background. An inherited connection is that of the terminal which started the session.
func (s *Server) start(conn net.Conn, inherited bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		_ = conn.Close()
		return
	}
	p := &peer{server: s, wire: newWire(conn), watches: map[int64]*watch{}}
	if inherited {
		p.join()
	}
	s.conns[conn] = true
	s.serving.Go(func() {
		if inherited || p.greet() {
			p.serve()
		}
		_ = conn.Close()
		p.part()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, conn)
	})
}

// end ends the session. What there is to say of that waits for the next start, because nobody may be there to hear it.
func (s *Server) end() Farewell {
	s.ending.Do(func() {
		jobs := s.source.About().Jobs
		err := s.stop()
		s.mu.Lock()
		s.farewell = Farewell{Ended: true, Err: session.Describe(err), Warnings: s.warnings, Jobs: jobs}
		s.mu.Unlock()
		if s.keeper != nil {
			s.withdraw = s.keeper.keepUntold(s.farewell)
		}
	})
	return s.farewell
}

// endAndTell is end for a client who will show the result.
func (s *Server) endAndTell() Farewell {
	farewell := s.end()
	if s.withdraw != nil {
		s.withdraw()
	}
	return farewell
}

// A peer is the server's side of one connection.
type peer struct {
	server *Server
	*wire
	joined atomic.Bool
	// session is what the peer holds. It is set once, before any request that uses it.
	session session.Session

	// Only the goroutine that reads uses these.
	proof   []byte // what the client has yet to send, if anything
	watches map[int64]*watch
}

type watch struct {
	shown  chan struct{}
	cancel context.CancelFunc
}

func (p *peer) join() {
	p.session = p.server.source
	if !p.joined.Swap(true) {
		p.server.clients.Add(1)
	}
}

func (p *peer) part() {
	if p.joined.Swap(false) {
		p.server.clients.Add(-1)
		select {
		case p.server.left <- struct{}{}:
		default:
		}
	}
}

// greet reports whether the peer is admitted.
func (p *peer) greet() bool {
	hello, secret := greeting{Version: version}, []byte(rand.Text())
	err := admit(p.Conn)
	if err == nil {
		hello.Info = p.server.info()
		hello.Challenge, err = p.server.source.Challenge(secret)
	}
	if err != nil {
		_ = p.Send(greeting{Version: version, Refusal: session.Describe(err)})
		return false
	}
	if hello.Challenge != nil {
		p.proof, hello.Info.Locked, hello.Info.About = proofOf(secret), true, session.About{}
	}
	return p.Send(hello) == nil
}

func (p *peer) serve() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for {
		var r request
		if p.Receive(&r) != nil {
			return
		}
		switch {
		case r.Op == opStop:
			p.reply(r, reply{Farewell: p.server.endAndTell()}, nil)
		case r.Op == opProve && subtle.ConstantTimeCompare(r.Proof, p.proof) == 1:
			p.proof = nil
			p.reply(r, reply{Info: new(p.server.info())}, nil)
		case r.Op == opJoin && p.proof == nil && p.session == nil:
			p.join()
			p.reply(r, reply{}, nil)
		case r.Op == opVisit && p.proof == nil && p.session == nil:
			var err error
			p.session, err = p.server.source.Admit(ctx, r.Visitor)
			p.reply(r, reply{}, err)
		case r.Op == opWatch && p.session != nil:
			watching, cancel := context.WithCancel(ctx)
			w := &watch{shown: make(chan struct{}, 1), cancel: cancel}
			p.watches[r.ID] = w
			go p.watch(watching, r, w.shown)
		case r.Op == opShown || r.Op == opUnwatch:
			p.steerWatch(r)
		case p.session != nil:
			go func() {
				result, err := p.perform(r)
				p.reply(r, result, err)
			}()
		default:
			p.reply(r, reply{}, errors.New("this client has not joined the session"))
		}
	}
}

func (p *peer) steerWatch(r request) {
	switch w := p.watches[r.ID]; {
	case w == nil:
	case r.Op == opUnwatch:
		w.cancel()
		delete(p.watches, r.ID)
	case len(w.shown) == 0:
		w.shown <- struct{}{}
	}
}

func (p *peer) reply(to request, r reply, err error) {
	r.ID, r.Err = to.ID, session.Describe(err)
	if p.Send(r) != nil {
		_ = p.Close()
	}
}

func (p *peer) perform(r request) (result reply, err error) {
	source, keeper := p.session, p.server.keeper
	switch r.Op {
	case opSubmit:
		result.Turn, err = source.Submit(r.By, r.Input)
	case opAnswer:
		r.Answer.Text = cmp.Or(string(r.Typed), r.Answer.Text)
		if r.Answer.Err() == nil { // One client's want of an answer does not close the question for the others.
			err = source.Answer(r.By, r.Question, r.Answer)
		}
	case opCancel:
		err = source.Cancel(r.By, r.Turn)
	case opComplete:
		result.Items = source.Complete(r.Word)
	case opHistory:
		result.History = source.History()
	case opLeave:
		p.part()
		result.Farewell.InThread = keeper == nil
		switch {
		case keeper == nil:
		case keeper.quit():
			result.Farewell = p.server.endAndTell()
		case keeper.endsOnLeave(r.End): // The terminal may have hung up.
			result.Farewell = p.server.end()
		}
	case opCheckDetach:
		if keeper != nil {
			err = keeper.checkDetach()
		}
	default:
		err = fmt.Errorf("there is no operation %q", r.Op)
	}
	return result, err
}

func (p *peer) watch(ctx context.Context, r request, shown <-chan struct{}) {
	for e := range p.session.Watch(ctx, r.After) {
		if p.sendEvent(r.ID, e) != nil {
			_ = p.Close()
			return
		}
		select {
		case <-shown:
		case <-ctx.Done():
			return // Leaving the loop like this keeps the event from counting as shown.
		}
	}
	p.reply(r, reply{}, nil)
}

// sendEvent leaves the older messages out of a snapshot that is too large.
func (p *peer) sendEvent(id int64, e session.Event) error {
	for {
		err := p.Send(reply{ID: id, Event: &e})
		if !errors.Is(err, jsonline.ErrTooLarge) || e.Snapshot == nil || len(e.Snapshot.Messages) == 0 {
			return err
		}
		smaller := *e.Snapshot
		smaller.Messages = smaller.Messages[(len(smaller.Messages)+1)/2:]
		e.Snapshot = &smaller
	}
}
