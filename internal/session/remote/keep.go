package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"ambit/internal/session"
	"ambit/internal/text/hint"
)

// IdleLife is how long a session lives on with no client and nothing to do.
const IdleLife = 30 * time.Minute

// KeepOptions describe a terminal's session.
type KeepOptions struct {
	Session session.Options
	// Bound, if set, says why the session runs in the terminal's own process, and so must end with it.
	Bound error
	// Warnings are shown as the session opens.
	Warnings []string
}

// A keeper decides when a terminal's session ends.
type keeper struct {
	*Server
	opts        KeepOptions
	unreachable atomic.Bool // it could not be published
}

// Keep opens a session for the terminal at the other end of conn, and publishes it. It returns when the session has
// ended: by a command, by the end of ctx, or because nobody needs it any more.
func Keep(ctx context.Context, conn net.Conn, opts KeepOptions) {
	k, made := &keeper{opts: opts}, make(chan struct{})
	opts.Session.OnOpen = func(data string) []string {
		<-made
		return k.publish(data)
	}
	opts.Session.App.Warn = func(text string) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.warnings = append(k.warnings, text)
	}
	local := session.Open(opts.Session)
	k.Server = NewServer(local, func() error {
		k.unpublish()
		return local.Close()
	})
	k.keeper = k
	close(made)
	k.start(conn, true)
	k.wait(ctx, local.Done())
	k.end() // Clients get the result as they leave.
	k.Close()
}

func (k *keeper) publish(data string) []string {
	err := k.opts.Bound
	if err == nil {
		err = k.Publish(data)
	}
	if err != nil {
		k.unreachable.Store(true)
		return []string{fmt.Sprintf("this session cannot outlive its terminal, so a hang-up stops its turn: %v.", err)}
	}
	return k.opts.Warnings
}

// wait returns when the session should end. While a client is there it costs nothing.
func (k *keeper) wait(ctx context.Context, quit <-chan struct{}) {
	var again <-chan time.Time
	for busy := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-quit:
			return
		case <-k.left:
			busy = time.Now()
		case <-again:
		}
		if again = nil; k.Clients() > 0 {
			continue
		}
		info := k.info()
		if info.Activity != Idle {
			busy = time.Now()
		}
		if k.useless(info) || time.Since(busy) >= IdleLife {
			return
		}
		again = time.After(time.Second)
	}
}

// useless reports whether nobody could want to come back to a session that has no client, or would be able to.
func (k *keeper) useless(info Info) bool {
	if info.Activity == Running && !k.unreachable.Load() {
		return false // Even if it is unused, a first prompt may be about to be stored.
	}
	_, err := os.Lstat(k.socketPath())
	return !info.Used || errors.Is(err, os.ErrNotExist)
}

func (k *keeper) quit() bool { return session.Current(context.Background(), k.source).Quit }

// endsOnLeave is asked when a client has said that it leaves.
func (k *keeper) endsOnLeave(wished bool) bool {
	return k.Clients() == 0 && (wished || k.opts.Bound != nil || k.useless(k.info()))
}

// checkDetach returns an error if the session could not be joined again.
func (k *keeper) checkDetach() error {
	if k.opts.Bound != nil || k.unreachable.Load() {
		return hint.With(errors.New("this session cannot go on without its terminal"),
			"Stay until the work is done, or end it with /quit.")
	}
	return nil
}
