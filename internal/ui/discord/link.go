package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"time"

	"github.com/coder/websocket"
)

const (
	opDispatch       = 0
	opHeartbeat      = 1
	opIdentify       = 2
	opResume         = 6
	opReconnect      = 7
	opInvalidSession = 9
	opHello          = 10
	opAck            = 11

	maxFrameBytes = 32 << 20 // a large guild arrives in one frame
	closeTimeout  = time.Second
	// keepSession is a close code other than 1000 and 1001, which would end the session.
	keepSession websocket.StatusCode = 4900
)

type frame struct {
	Op   int             `json:"op"`
	Data json.RawMessage `json:"d"`
	Seq  int64           `json:"s"`
	Name string          `json:"t"`
}

// A link is one connection to the gateway.
type link struct {
	*Gateway
	conn     *websocket.Conn
	beat     *time.Timer // until Hello, the wait for it
	interval time.Duration
	unacked  bool
}

// connect serves one connection, and returns why it ended.
func (g *Gateway) connect(ctx context.Context) error {
	address, err := g.address(ctx)
	if err != nil {
		return err
	}
	conn, err := g.dial(ctx, address)
	if err != nil {
		return err
	}
	// The reader outlives ctx, as ending a read would drop the connection without a close code.
	reading, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer func() {
		code := keepSession
		if ctx.Err() != nil {
			code = websocket.StatusNormalClosure
		}
		go func() {
			_ = conn.Close(code, "")
			stop()
		}()
		_ = Sleep(reading, closeTimeout)
		stop()
	}()
	frames, broken := make(chan frame), make(chan error, 1)
	go func() { broken <- readFrames(reading, conn, frames) }()
	l := &link{Gateway: g, conn: conn, beat: time.NewTimer(requestTimeout)}
	defer l.beat.Stop()
	for err == nil {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case err = <-broken:
		case f := <-frames:
			err = l.receive(ctx, f)
		case <-l.beat.C:
			if l.unacked || l.interval == 0 {
				return errors.New("the gateway has stopped answering")
			}
			l.unacked = true
			l.beat.Reset(l.interval)
			err = l.heartbeat(ctx)
		}
	}
	if errors.As(err, new(writeError)) { // the close code that came first says more
		select {
		case err = <-broken:
		case <-time.After(closeTimeout):
		}
	}
	return err
}

func (g *Gateway) dial(ctx context.Context, address string) (*websocket.Conn, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "wss" && (u.Scheme != "ws" || strings.HasPrefix(g.client.api, "https:")) {
		g.session = ""
		return nil, fmt.Errorf("%q is not a safe address for the gateway", address)
	}
	query := u.Query()
	query.Set("v", "10")
	query.Set("encoding", "json")
	u.RawQuery = query.Encode()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	//nolint:bodyclose // the connection owns it
	conn, _, err := websocket.Dial(ctx, u.String(), &websocket.DialOptions{
		HTTPClient: g.client.http, HTTPHeader: http.Header{"User-Agent": {userAgent()}},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot reach Discord's gateway: %w", err)
	}
	conn.SetReadLimit(maxFrameBytes)
	return conn, nil
}

func readFrames(ctx context.Context, conn *websocket.Conn, frames chan<- frame) error {
	for {
		_, data, err := conn.Read(ctx)
		if err != nil {
			return err
		}
		var f frame
		if decode(data, &f) != nil {
			continue
		}
		select {
		case frames <- f:
		case <-ctx.Done():
		}
	}
}

type writeError struct{ error }

func (l *link) send(ctx context.Context, op int, data any) error {
	text, err := json.Marshal(struct {
		Op   int `json:"op"`
		Data any `json:"d"`
	}{op, data})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := l.conn.Write(ctx, websocket.MessageText, text); err != nil {
		return writeError{err}
	}
	return nil
}

func (l *link) heartbeat(ctx context.Context) error {
	if l.seq == 0 {
		return l.send(ctx, opHeartbeat, nil)
	}
	return l.send(ctx, opHeartbeat, l.seq)
}

func (l *link) receive(ctx context.Context, f frame) error {
	switch f.Op {
	case opHello:
		var hello struct {
			Interval float64 `json:"heartbeat_interval"`
		}
		if decode(f.Data, &hello) != nil || hello.Interval < 1 || hello.Interval > 1e9 || l.interval != 0 {
			return errors.New("the gateway's greeting makes no sense")
		}
		l.interval = time.Duration(hello.Interval) * time.Millisecond
		l.beat.Reset(rand.N(l.interval))
		return l.greet(ctx)
	case opHeartbeat:
		return l.heartbeat(ctx)
	case opAck:
		l.unacked = false
	case opReconnect:
		return errors.New("the gateway asked for a new connection")
	case opInvalidSession:
		if string(f.Data) != "true" {
			l.session = ""
		}
		return errors.New("the gateway no longer knows the session")
	case opDispatch:
		return l.dispatch(f)
	}
	return nil
}

func (l *link) greet(ctx context.Context) error {
	if l.session != "" {
		return l.send(ctx, opResume, struct {
			Token   string `json:"token"`
			Session string `json:"session_id"`
			Seq     int64  `json:"seq"`
		}{l.client.token, l.session, l.seq})
	}
	if err := l.spendIdentify(); err != nil {
		return err
	}
	l.seq = 0
	type properties struct {
		OS      string `json:"os"`
		Browser string `json:"browser"`
		Device  string `json:"device"`
	}
	return l.send(ctx, opIdentify, struct {
		Token      string     `json:"token"`
		Intents    int        `json:"intents"`
		Properties properties `json:"properties"`
	}{l.client.token, Intents, properties{runtime.GOOS, "ambit", "ambit"}})
}

func (l *link) dispatch(f frame) error {
	if e := eventOf(f.Name, f.Data); e != nil && !l.offer(e) {
		return errors.New("events arrive faster than they are handled")
	}
	l.seq, l.heard = max(l.seq, f.Seq), true
	if f.Name == "READY" {
		var ready struct {
			Session string `json:"session_id"`
			URL     string `json:"resume_gateway_url"`
		}
		_ = decode(f.Data, &ready) // without them, the next connection identifies
		l.session, l.resumeURL = ready.Session, cmp.Or(ready.URL, l.resumeURL)
	}
	return nil
}
