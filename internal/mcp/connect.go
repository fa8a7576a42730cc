package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"ambit/internal/version"
)

const (
	maxMessage  = 16 << 20
	floodWindow = 10 * time.Second
	floodLines  = 50_000
	floodBytes  = 128 << 20

	// handshake is the last revision that opens with `initialize`. It is tried first,
	// because older servers crash or fall silent at a method that they do not know.
	handshake = "2025-11-25"
	newest    = ""
)

var errTooLong = fmt.Errorf("it sent a message longer than the limit of %d MiB", maxMessage>>20)

func (s *Server) connect(l *link, launcher Launcher) (*sdk.ClientSession, error) {
	if s.Config.URL != "" {
		return s.connectRemote(l)
	}
	p, err := launcher.Start(l.ctx)
	if err != nil {
		return nil, err
	}
	l.process.Store(&p)
	session, err := l.open(l.pipes(p), handshake)
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && l.ctx.Err() == nil &&
		(refusal.Code == jsonrpc.CodeMethodNotFound || refusal.Code == sdk.CodeUnsupportedProtocolVersion) {
		_ = p.Close()
		again, err := launcher.Start(l.ctx)
		if err != nil {
			return nil, err
		}
		l.process.Store(&again)
		return l.open(l.pipes(again), newest)
	}
	return session, err
}

func (s *Server) connectRemote(l *link) (*sdk.ClientSession, error) {
	home, err := url.Parse(s.Config.URL)
	if err != nil {
		return nil, err
	}
	client := *s.client
	t := &remote{link: l, home: home, headers: s.Config.Headers, next: client.Transport, meter: meter{link: l}}
	client.Transport = t
	streamable := &sdk.StreamableClientTransport{Endpoint: s.Config.URL, HTTPClient: &client}
	session, err := l.open(streamable, handshake)
	if status := t.first.Load(); err == nil || l.ctx.Err() != nil || status == 0 || status >= 500 {
		return session, err
	}
	sse := &sdk.SSEClientTransport{Endpoint: s.Config.URL, HTTPClient: &client}
	if session, failure := l.open(sse, handshake); failure == nil {
		return session, nil
	}
	if session, failure := l.open(streamable, newest); failure == nil {
		return session, nil
	}
	return nil, err
}

// open offers the server nothing: no sampling, no elicitation and no roots.
func (l *link) open(t sdk.Transport, revision string) (*sdk.ClientSession, error) {
	client := sdk.NewClient(&sdk.Implementation{Name: "ambit", Version: version.String()}, &sdk.ClientOptions{
		Capabilities:           &sdk.ClientCapabilities{},
		MultiRoundTrip:         &sdk.MultiRoundTripOptions{Disabled: true},
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { l.stale.Store(true) },
	})
	var session *sdk.ClientSession
	err := within(l.ctx, 0, func() (err error) {
		session, err = client.Connect(l.ctx, t, &sdk.ClientSessionOptions{ProtocolVersion: revision})
		return err
	})
	if err != nil {
		return nil, err
	}
	return session, nil
}

// A meter ends a link whose server sends too much in a short time.
type meter struct {
	link         *link
	mu           sync.Mutex
	since        time.Time
	lines, bytes int
}

func (m *meter) count(lines, size int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.since) > floodWindow {
		m.since, m.lines, m.bytes = time.Now(), 0, 0
	}
	m.lines, m.bytes = m.lines+lines, m.bytes+size
	if m.lines <= floodLines && m.bytes <= floodBytes {
		return nil
	}
	err := fmt.Errorf("it sent more than the limit of %d lines or %d MiB in %v",
		floodLines, floodBytes>>20, floodWindow)
	m.link.end(err)
	return err
}

// pipes passes on a process's messages, and skips the log lines that many servers mix with them.
func (l *link) pipes(p Process) sdk.Transport {
	reader, writer := io.Pipe()
	in := &input{Process: p}
	go func() {
		lines, m := bufio.NewScanner(p), meter{link: l}
		lines.Buffer(nil, maxMessage)
		for lines.Scan() && m.count(1, len(lines.Bytes())) == nil {
			line := bytes.Trim(lines.Bytes(), " \t\r\ufeff")
			if l.wants(line) {
				if _, err := writer.Write(append(bytes.Clone(line), '\n')); err != nil {
					return
				}
			}
		}
		err := lines.Err()
		if errors.Is(err, bufio.ErrTooLong) {
			err = errTooLong
		}
		if !in.done.Load() {
			l.end(cmp.Or(err, errors.New("it closed its output")))
		}
		_ = writer.CloseWithError(err)
	}()
	return &sdk.IOTransport{Reader: reader, Writer: in}
}

// wants reports whether a line is for the SDK. It drops what is not a message, and unused notifications.
func (l *link) wants(line []byte) bool {
	var head struct {
		JSONRPC, Method string
		ID              json.RawMessage
	}
	if json.Unmarshal(line, &head) != nil || head.JSONRPC != "2.0" {
		return false
	}
	if head.Method == "notifications/tools/list_changed" {
		return !l.stale.Swap(true)
	}
	return head.ID != nil || head.Method == "notifications/subscriptions/acknowledged"
}

// An input is a process's standard input. Closing it leaves the process running, because the link ends that.
type input struct {
	Process
	done atomic.Bool
}

func (in *input) Close() error {
	in.done.Store(true)
	return nil
}

// A remote is the transport for a remote server. It sends requests, with their headers and token, only to the server's
// own origin. It also limits how much the server may send.
type remote struct {
	link    *link
	home    *url.URL
	headers map[string]string
	next    http.RoundTripper
	meter   meter
	first   atomic.Int32 // the status of the first response
}

func (t *remote) RoundTrip(req *http.Request) (*http.Response, error) {
	if !sameOrigin(req.URL, t.home) {
		err := fmt.Errorf("it sends its clients on to %s, which is not its own address", req.URL.Host)
		t.link.end(err)
		return nil, err
	}
	req = req.Clone(req.Context())
	for name, value := range t.headers {
		if req.Header.Get(name) == "" {
			req.Header.Set(name, strings.TrimSpace(value))
		}
	}
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		if req.Context().Err() == nil && (t.first.Load() == 0 || errors.Is(err, ErrLogin)) {
			t.link.end(err) // Here the error does not yet have the URL, which may hold a key.
		}
		return nil, err
	}
	t.first.CompareAndSwap(0, int32(resp.StatusCode))
	stream := resp.StatusCode == http.StatusOK &&
		strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
	resp.Body = &body{ReadCloser: resp.Body, remote: t, stream: stream}
	return resp, nil
}

func sameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		if u.Scheme == "https" {
			return cmp.Or(u.Port(), "443")
		}
		return cmp.Or(u.Port(), "80")
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

type body struct {
	io.ReadCloser
	remote *remote
	stream bool // the SDK bounds each of its events
	size   int
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	lines := 0
	if b.stream {
		lines = bytes.Count(p[:n], []byte("\n"))
	} else if b.size += n; b.size > maxMessage {
		b.remote.link.end(errTooLong)
		return 0, errTooLong
	}
	return n, cmp.Or(b.remote.meter.count(lines, n), err)
}
