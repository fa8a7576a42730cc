// Package mcp is a client of the Model Context Protocol.
//
// A [Server] is one session's line to one configured server, which is a local process or an address. A [Group] is all
// the servers of a session: it keeps their tools up to date, and makes what they say safe to show.
//
// The package starts no process. Its caller hands it a [Launcher], which starts one through the gate. Requests go
// through the one dialer.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"ambit/internal/config"
	"ambit/internal/text/hint"
)

const (
	defaultStartup = 30 * time.Second
	defaultRequest = 2 * time.Minute
	maxRestarts    = 3 // in a row, with no call answered between them
)

// A Process is a local server that has been started.
type Process interface {
	// Read and Write are its standard output and input. Once it has ended, Read says why.
	Read(p []byte) (int, error)
	Write(p []byte) (int, error)
	// Close returns when all that it started has gone.
	Close() error
	// Waited is how long it has spent waiting for people.
	Waited() time.Duration
}

// A Launcher starts a local server under some rules.
type Launcher struct {
	Rules string // a server that runs under others is started again
	Start func(context.Context) (Process, error)
}

// A Server is one session's line to one configured server. It is safe for concurrent use.
type Server struct {
	Config config.MCPServer
	ctx    context.Context
	client *http.Client // of a remote one

	mu       sync.Mutex
	link     *link
	tools    []Tool // the last list, which outlasts a link so that the model's prompt stays the same
	omitted  []string
	restarts int
	closed   bool
}

// A link is one run of a local server, or one connection to a remote one.
type link struct {
	rules   string
	ctx     context.Context
	end     context.CancelCauseFunc
	ready   chan struct{} // closed when it has listed its tools, or failed
	gone    chan struct{}
	session *sdk.ClientSession // set before ready closes
	process atomic.Pointer[Process]
	stale   atomic.Bool // the server has changed its tools
	listing atomic.Bool
}

func (l *link) waited() time.Duration {
	if p := l.process.Load(); p != nil {
		return (*p).Waited()
	}
	return 0
}

var (
	errClosed   = errors.New("the session has ended")
	errReplaced = errors.New("it was started again under other rules")
)

// New starts nothing. The values of ctx go with each request.
func New(ctx context.Context, cfg config.MCPServer, client *http.Client) *Server {
	return &Server{Config: cfg, ctx: context.WithoutCancel(ctx), client: client}
}

// Start brings the server up in the background, unless it has already been started under launcher's rules.
func (s *Server) Start(launcher Launcher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed && (s.link == nil || s.link.rules != launcher.Rules) {
		s.restarts = 0
		s.relink(launcher)
	}
}

func (s *Server) relink(launcher Launcher) {
	old, l := s.link, &link{rules: launcher.Rules, ready: make(chan struct{}), gone: make(chan struct{})}
	l.ctx, l.end = context.WithCancelCause(s.ctx)
	s.link = l
	go func() {
		defer close(l.gone)
		if old != nil {
			old.end(errReplaced)
			<-old.gone
		}
		s.serve(l, launcher)
	}()
}

func (s *Server) serve(l *link, launcher Launcher) {
	limit := cmp.Or(s.Config.Startup, defaultStartup)
	stop := watch(limit, l.waited, func() {
		l.end(hint.With(fmt.Errorf("it was not ready within %v", limit), `Raise its "timeout" if it needs longer.`))
	})
	session, err := s.connect(l, launcher)
	if l.session = session; err == nil {
		err = s.list(l.ctx, l)
	}
	stop()
	if err != nil {
		l.end(err)
	} else {
		go func() { l.end(cmp.Or(session.Wait(), errors.New("it closed the connection"))) }()
	}
	close(l.ready)
	<-l.ctx.Done()
	if session != nil {
		// This is a courtesy, so a failure does not matter.
		_ = within(context.Background(), time.Second, session.Close)
	}
	if p := l.process.Load(); p != nil {
		_ = (*p).Close()
	}
}

// within waits for f until ctx ends, or until limit passes if that is set. After that, f runs on by itself.
func within(ctx context.Context, limit time.Duration, f func() error) error {
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// watch calls expire after limit, not counting the time spent waiting for people.
func watch(limit time.Duration, waited func() time.Duration, expire func()) (stop func()) {
	stopped, began, before := make(chan struct{}), time.Now(), waited()
	go func() {
		for left := limit; left > 0; left = limit - time.Since(began) + waited() - before {
			select {
			case <-stopped:
				return
			case <-time.After(max(left, 10*time.Millisecond)):
			}
		}
		expire()
	}()
	return func() { close(stopped) }
}

func (s *Server) current() *link {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.link
}

// Await returns when a started server is up or has failed, or ctx ends.
func (s *Server) Await(ctx context.Context) {
	select {
	case <-s.current().ready:
	case <-ctx.Done():
	}
}

// Refresh reads the list of tools again if the server has changed it. The reading goes on after ctx ends.
func (s *Server) Refresh(ctx context.Context) {
	l := s.current()
	if !isClosed(l.ready) || l.ctx.Err() != nil || !l.stale.Load() || l.listing.Swap(true) {
		return
	}
	_ = within(ctx, 0, func() error { // if it fails, the old list stands
		defer l.listing.Store(false)
		listing, cancel := context.WithTimeout(l.ctx, cmp.Or(s.Config.Startup, defaultStartup))
		defer cancel()
		return s.list(listing, l)
	})
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// A Status is how a started server stands.
type Status struct {
	Starting bool
	Err      error
	Tools    []Tool   // sorted by name
	Omitted  []string // what was left out, and why
}

// Status does not wait.
func (s *Server) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Status{Starting: !isClosed(s.link.ready), Err: context.Cause(s.link.ctx), Tools: s.tools, Omitted: s.omitted}
}

// Call runs a tool, on a server that runs under launcher's rules. One that has died is started again first;
// the call itself is never sent twice.
func (s *Server) Call(ctx context.Context, launcher Launcher, tool string, arguments json.RawMessage) (Reply, error) {
	s.Start(launcher)
	s.mu.Lock()
	if s.link.ctx.Err() != nil && s.restarts < maxRestarts && !s.closed {
		s.restarts++
		s.relink(launcher)
	}
	l := s.link
	s.mu.Unlock()
	if s.Await(ctx); ctx.Err() != nil || l.ctx.Err() != nil {
		return Reply{}, cmp.Or(ctx.Err(), context.Cause(l.ctx))
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.ctx, func() { cancel(context.Cause(l.ctx)) })()
	limit := cmp.Or(s.Config.Request, defaultRequest)
	defer watch(limit, l.waited, func() {
		cancel(fmt.Errorf("it gave no answer within %v, and the call may yet have its effect", limit))
	})()
	var result *sdk.CallToolResult
	err := within(ctx, 0, func() (err error) {
		result, err = l.session.CallTool(ctx, &sdk.CallToolParams{Name: tool, Arguments: arguments})
		return err
	})
	if err != nil {
		if errors.Is(err, sdk.ErrSessionMissing) || errors.Is(err, sdk.ErrConnectionClosed) {
			l.end(err)
		}
		return Reply{}, cmp.Or(context.Cause(l.ctx), context.Cause(ctx), err)
	}
	s.mu.Lock()
	s.restarts = 0
	s.mu.Unlock()
	return replyOf(result), nil
}

// Closed reports whether Close has been called.
func (s *Server) Closed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

// Close returns once a local server's processes have gone.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	l := s.link
	s.mu.Unlock()
	if l != nil {
		l.end(errClosed)
		<-l.gone
	}
}
