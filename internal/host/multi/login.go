package multi

import (
	"context"
	"errors"
	"sync"
	"time"

	"ambit/internal/host/link"
)

// A server drops logins beyond its MaxStartups, of ten by default, and all hosts may be behind one jump host.
const maxLogins = 8

// A login is one attempt to connect to a host. It goes on when nobody waits for it any more.
type login struct {
	began time.Time
	done  chan struct{} // closed when err is set
	err   error
}

// logIn starts a login, unless one is under way. It also reports whether an earlier one has failed or still hangs.
func (g *Group) logIn(m *member) (_ *login, troubled bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := m.login; last != nil {
		select {
		case <-last.done:
			troubled = last.err != nil
		default:
			return last, true
		}
	}
	l := &login{began: time.Now(), done: make(chan struct{})}
	m.login = l
	go func() {
		defer close(l.done)
		g.logins <- struct{}{}
		release := sync.OnceFunc(func() { <-g.logins })
		defer release()
		defer time.AfterFunc(joinPatience/2, release).Stop() // Hosts that hang must not hold up the others.
		l.err = m.Connect(g.life)
	}()
	return l, troubled
}

// reach connects to m for a call on several hosts. They do not all wait again for one that is known to be in trouble.
func (g *Group) reach(ctx context.Context, m *member) error {
	if m.Live() {
		return nil
	}
	l, troubled := g.logIn(m)
	var patience <-chan time.Time
	if troubled {
		patience = time.After(joinPatience - time.Since(l.began))
	}
	for {
		select {
		case <-l.done:
			return l.err
		case <-ctx.Done():
			return &link.LinkError{Host: m.Host(), Err: ctx.Err()}
		case <-patience:
			if len(g.asking) == 0 { // Otherwise ssh may be waiting for a person.
				return &link.LinkError{Host: m.Host(), Err: errStillTrying}
			}
			patience = time.After(joinPatience)
		}
	}
}

var errStillTrying = errors.New("ssh is still trying to connect. A call on that host alone waits for it")
