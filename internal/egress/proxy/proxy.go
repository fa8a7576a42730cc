// Package proxy lets confined commands reach hosts by name.
//
// The kernel shows the sandbox only addresses, but rules are written for names. A request to a proxy still has the
// name. So each command gets its own credentials for a [Proxy] on loopback, which asks the gate about each destination
// and then dials through package egress. The caller must revoke a command's credentials when the command ends.
package proxy

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/egress"
	"ambit/internal/policy/effect"
)

const (
	maxConnections = 1024 // that are not yet tunnels; more are closed
	maxPerCommand  = 256  // more wait for their turn
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second

	// The broker judges loopback itself, and knows which ports are the command's own.
	loopback = "localhost,127.0.0.1,::1,127.0.0.0/8,0.0.0.0"
)

// A Proxy serves all the commands of one process.
type Proxy struct {
	dialer *egress.Dialer

	mu       sync.Mutex
	server   *http.Server
	address  string
	commands map[string]*command // by credentials
	serving  sync.WaitGroup
}

// A command is one admitted user of the proxy.
type command struct {
	dialer  *egress.Dialer
	request func(context.Context, effect.Access) error
	ctx     context.Context // ends when it is revoked
	cancel  func()
	slots   chan struct{}

	mu       sync.Mutex
	refusals map[egress.Target]bool
}

// New returns a Proxy that does not listen until its first command.
func New(dialer *egress.Dialer) *Proxy {
	return &Proxy{dialer: dialer, commands: map[string]*command{}}
}

// A Session is the Proxy as one session's commands use it. It implements sandbox.Proxy.
type Session struct {
	proxy *Proxy
	id    string
}

// For returns p with its traffic recorded under the session id.
func (p *Proxy) For(id string) Session { return Session{p, id} }

// Admit serves one command until revoke is called, which also closes its connections.
func (s Session) Admit(
	request func(context.Context, effect.Access) error,
) (address string, env []string, revoke func(), err error) {
	p := s.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.listen(); err != nil {
		return "", nil, nil, err
	}
	credentials := "ambit:" + rand.Text()
	ctx, cancel := context.WithCancel(egress.WithSession(context.Background(), s.id))
	p.commands[credentials] = &command{
		dialer: p.dialer, request: request, ctx: ctx, cancel: cancel,
		slots: make(chan struct{}, maxPerCommand), refusals: map[egress.Target]bool{},
	}
	url := "http://" + credentials + "@" + p.address
	env = []string{
		// These replace the user's own proxy, so no command sees its password.
		"http_proxy=" + url, "HTTP_PROXY=" + url, "https_proxy=" + url, "HTTPS_PROXY=" + url,
		"no_proxy=" + loopback, "NO_PROXY=" + loopback,
	}
	return p.address, env, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.commands, credentials)
		cancel()
	}, nil
}

func (p *Proxy) listen() error {
	if p.server != nil {
		return nil
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: http.HandlerFunc(p.serve), ErrorLog: silent(), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, IdleTimeout: headerTimeout, DisableGeneralOptionsHandler: true,
		ConnState: limit(maxConnections),
	}
	p.server, p.address = server, listener.Addr().String()
	go func() { _ = server.Serve(listener) }()
	return nil
}

// Close ends every connection, and returns once they are on record.
func (p *Proxy) Close() {
	p.mu.Lock()
	if p.server != nil {
		_ = p.server.Close()
	}
	for _, c := range p.commands {
		c.cancel()
	}
	clear(p.commands)
	p.mu.Unlock()
	p.serving.Wait()
}

func silent() *log.Logger { return log.New(io.Discard, "", 0) }

// sender returns the command that made r, or nil. If it is not nil, the caller must call p.serving.Done.
func (p *Proxy) sender(r *http.Request) *command {
	_, encoded, _ := strings.Cut(r.Header.Get("Proxy-Authorization"), " ")
	credentials, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.commands[string(credentials)]
	if c != nil {
		p.serving.Add(1)
	}
	return c
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	c := p.sender(r)
	if c == nil {
		w.Header().Set("Proxy-Authenticate", `Basic realm="ambit"`)
		w.Header().Set("Connection", "close")
		http.Error(w, "ambit: this proxy serves a running command, with the credentials in its $http_proxy",
			http.StatusProxyAuthRequired)
		return
	}
	defer p.serving.Done()
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	if r.Method != http.MethodConnect { // a tunnel's client may shut its sending side and still listen
		defer context.AfterFunc(r.Context(), cancel)()
	}
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		fail(w, ctx.Err())
		return
	}
	serve := c.forward
	if r.Method == http.MethodConnect {
		serve = c.tunnel
	}
	var t transfer
	var err error
	defer func() { c.record(&t, err) }() // a relay that is cut off ends in a panic
	if err = serve(w, r.WithContext(ctx), &t); err != nil {
		fail(w, err)
	}
}

// limit closes a new connection while n others are open.
func limit(n int64) func(net.Conn, http.ConnState) {
	var open atomic.Int64
	return func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			if open.Add(1) > n {
				_ = conn.Close()
			}
		case http.StateHijacked, http.StateClosed:
			open.Add(-1)
		}
	}
}
