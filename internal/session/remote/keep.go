package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"ambit/internal/record"
	"ambit/internal/session"
	"ambit/internal/session/question"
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
	data        atomic.Pointer[string]
	news        func() func() []string          // returns a reader of the warnings that come from now on
	missed      atomic.Pointer[func() []string] // that reader, from when a client last left
}

// Keep opens a session for the terminal at the other end of conn, and publishes it. It returns when the session has
// ended: by a command, by the end of ctx, or because nobody needs it any more.
func Keep(ctx context.Context, conn net.Conn, opts KeepOptions) {
	k, made := &keeper{opts: opts}, make(chan struct{})
	opts.Session.OnOpen = func(data string) []string {
		<-made
		k.data.Store(&data)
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
	k.keeper, k.news = k, local.News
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
	for busy, left := time.Now(), time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-quit:
			return
		case <-k.left:
			busy, left = time.Now(), time.Now()
			k.missed.Store(new(k.news()))
		case <-again:
		}
		if again = nil; k.Clients() > 0 {
			continue
		}
		if time.Since(left) >= IdleLife {
			k.closeMenus()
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

// closeMenus backs out of what a terminal's slash command has left open. That is no work, but it would keep the
// session live for ever, and hold up what is queued behind it.
func (k *keeper) closeMenus() {
	for _, q := range session.Current(context.Background(), k.source).Questions {
		if q.ForTerminal {
			_ = k.source.Answer(session.Actor{}, q.ID, question.Answer{Declined: true}) // It may have just closed.
		}
	}
}

// keepUntold leaves for the next start what has gone wrong since a client last left, or as the session ended.
// It returns nil if there is nothing.
func (k *keeper) keepUntold(f Farewell) (withdraw func()) {
	texts := f.Warnings
	if missed := k.missed.Load(); missed != nil && k.Clients() == 0 {
		texts = append((*missed)(), texts...)
	}
	if f.Err != nil {
		texts = append(slices.Clip(texts), f.Err.Text)
	}
	var lines []string
	for _, text := range append(slices.Clip(texts), f.JobsEnded()) {
		if text = strings.TrimPrefix(text, "warning: "); text != "" && !slices.Contains(lines, text) {
			lines = append(lines, text)
		}
	}
	data := k.data.Load()
	if len(lines) == 0 || data == nil {
		return nil
	}
	status := session.Current(context.Background(), k.source).Status
	heading := fmt.Sprintf("warning: session %s ended on %s at %s, and this may not have been seen:\n",
		status.ID, status.Host, time.Now().Format("2006-01-02 15:04"))
	return record.KeepUntold(*data, heading+strings.Join(lines, "\n"))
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
