package discord

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

	"ambit/internal/text/hint"
)

const (
	// A connection that lasted this long was sound, so the back-off starts afresh.
	stableAfter = 30 * time.Second
	// After this many tries that did not get through, the address for resuming is given up.
	maxResumes = 4
	// Past this many events in wait for the handler, the connection is dropped, and resumed once there is room.
	maxBacklog = 10_000
)

// A Ledger keeps the times of recent identifies (logins to the gateway) across restarts. Discord resets the bot's token
// after 1,000 of them in a day.
type Ledger interface {
	Identifies() ([]time.Time, error)
	// SaveIdentifies replaces the list, durably.
	SaveIdentifies([]time.Time) error
}

// A Gateway receives events.
type Gateway struct {
	client *Client
	ledger Ledger

	identifies         []time.Time
	session, resumeURL string
	seq                int64
	heard              bool // an event came on this connection
	events             chan Event
}

// Gateway returns a gateway for one Run. With a nil ledger, identifies are counted in this process only.
func (c *Client) Gateway(ledger Ledger) *Gateway { return &Gateway{client: c, ledger: ledger} }

// A fatalError is one after which no new connection may be tried.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// Rejected reports whether Run ended because Discord will not take the bot until a person has changed something.
func Rejected(err error) bool { return errors.As(err, new(fatalError)) && !barred(err) }

// Run stays connected until ctx ends, when it returns nil, or until Discord refuses the bot for good.
// It calls handle with one event at a time, in order. A slow handler delays later events, but no heartbeat.
func (g *Gateway) Run(ctx context.Context, handle func(Event)) error {
	g.events = make(chan Event, maxBacklog)
	var handler sync.WaitGroup
	handler.Go(func() {
		for e := range g.events {
			if ctx.Err() == nil {
				handle(e)
			}
		}
	})
	defer handler.Wait()
	defer close(g.events)
	for failures, unheard := 0, 0; ; {
		began, longest := time.Now(), time.Minute
		g.heard = false
		err := g.connect(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err = g.judge(err); errors.As(err, new(fatalError)) {
			return err
		}
		if unheard++; g.heard {
			unheard, longest = 0, 3*time.Second // Discord is up, and the ledger spaces identifies
			if time.Since(began) > stableAfter {
				failures = 0
			}
		}
		if unheard >= maxResumes {
			g.session = ""
		}
		select {
		case g.events <- Disconnected{err}:
		case <-ctx.Done():
		}
		failures++
		_ = Sleep(ctx, backOff(failures, 250*time.Millisecond, longest)) // connect sees the end of ctx
	}
}

// judge applies what Discord documents for each close code.
func (g *Gateway) judge(err error) error {
	switch code := websocket.CloseStatus(err); code {
	case 4004:
		g.client.refused.Store(true)
		return fatalError{tokenRefused()}
	case 4014:
		return fatalError{MissingIntent()}
	case 4010, 4011, 4012, 4013:
		return fatalError{hint.With(fmt.Errorf("the connection was refused by Discord for good: %w", err),
			"Update ambit. A bot in 2,500 servers or more needs sharding, which ambit lacks.")}
	case websocket.StatusNormalClosure, 4007, 4009:
		g.session = ""
	}
	if errors.Is(err, ErrToken) || barred(err) {
		return fatalError{err}
	}
	return err
}

// MissingIntent says that the bot may not read messages, and how to let it.
func MissingIntent() error {
	return hint.With(
		errors.New("the bot lacks the Message Content intent (MESSAGE_CONTENT), so it cannot read prompts"),
		"At https://discord.com/developers/applications, open the application, then Bot, "+
			"and switch on Message Content Intent.")
}

// address returns where to connect. If that needs an identify, it first waits until the limits allow one.
func (g *Gateway) address(ctx context.Context) (string, error) {
	if g.session != "" {
		return g.resumeURL, nil
	}
	info, err := get[struct {
		URL   string `json:"url"`
		Limit struct {
			Total      int   `json:"total"`
			Remaining  int   `json:"remaining"`
			ResetAfter int64 `json:"reset_after"`
		} `json:"session_start_limit"`
	}](ctx, g.client, "/gateway/bot")
	if err != nil {
		return "", err
	}
	if g.ledger != nil {
		if g.identifies, err = g.ledger.Identifies(); err != nil {
			return "", err
		}
	}
	now := time.Now()
	g.identifies = slices.DeleteFunc(g.identifies, func(t time.Time) bool { return now.Sub(t) > 24*time.Hour })
	wait := identifyDelay(g.identifies, now)
	if info.Limit.Total > 0 && info.Limit.Remaining < 1 { // other machines may share the bot
		wait = max(wait, time.Duration(info.Limit.ResetAfter)*time.Millisecond)
	}
	if wait > 5*time.Second {
		g.offer(Disconnected{
			fmt.Errorf("the bot has connected too often today; waiting %s, so that Discord does not reset its token",
				wait.Round(time.Second)),
		})
	}
	g.resumeURL = info.URL
	return info.URL, Sleep(ctx, wait)
}

// identifyDelay spaces identifies further apart the more there were in the last day, so that a crash loop
// stays under 600.
func identifyDelay(past []time.Time, now time.Time) time.Duration {
	var gap time.Duration
	switch n := len(past); {
	case n < 10:
		return 0
	case n < 50:
		gap = 5 * time.Second
	case n < 200:
		gap = 30 * time.Second
	default:
		gap = 4 * time.Minute
	}
	return min(gap, gap-now.Sub(past[len(past)-1])) // the clock may have been set back
}

func (g *Gateway) spendIdentify() error {
	g.identifies = append(g.identifies, time.Now())
	if g.ledger == nil {
		return nil
	}
	return g.ledger.SaveIdentifies(g.identifies)
}

func (g *Gateway) offer(e Event) bool {
	select {
	case g.events <- e:
		return true
	default:
		return false
	}
}
