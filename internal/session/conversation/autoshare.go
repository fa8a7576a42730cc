package conversation

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/fleet/share"
	"ambit/internal/text/hint"
)

// closingPatience is how long a session that is closing waits for its share's last update.
const closingPatience = 10 * time.Second

// sharing is a session's part in "share": "auto".
type sharing struct {
	updates sync.WaitGroup
	queued  atomic.Bool // an update waits for sending, and will take in the turns until then
	ctx     context.Context
	cancel  context.CancelFunc

	sending sync.Mutex // held while the hub is told something, and guards the rest
	owed    bool       // the session is new, and has no link yet
	stopped bool       // a person asked to revoke it
	said    string     // the last link or failure
}

// beginSharing says, before the first prompt, what will become of a new session.
func (s *Session) beginSharing(fresh bool) {
	s.sharing.ctx, s.sharing.cancel = context.WithCancel(context.Background())
	if !fresh || s.app.shareMode() != "auto" {
		return
	}
	hub, err := s.app.MayShare(s.loop.Session)
	switch {
	case s.app.Ephemeral():
		s.notice("This session is not shared automatically, as it is ephemeral.")
	case err != nil:
		s.notice(`warning: "share" is "auto", but ` + err.Error() + ". " + hint.Of(err))
	default:
		s.sharing.owed = true
		s.notice("This session will be shared on " + hub + ` after each turn, as "share" is "auto".`)
	}
}

// shareSoon updates the automatic share in the background.
func (s *Session) shareSoon() {
	if s.app.shareMode() != "auto" || s.app.Ephemeral() || s.sharing.queued.Swap(true) {
		return
	}
	s.sharing.updates.Go(func() {
		s.sharing.sending.Lock()
		defer s.sharing.sending.Unlock()
		s.sharing.queued.Store(false)
		done, err := s.keepShared(s.sharing.ctx)
		var say, link string
		switch {
		case errors.As(err, new(share.EndedError)):
			say = "Sharing has stopped: " + err.Error() + "."
		case errors.Is(err, context.Canceled):
			say = "warning: the share lacks the last turn, as the hub did not answer in time. `ambit share` sends it."
		case err != nil:
			say = "warning: the share is not up to date, and is tried again after the next turn: " + err.Error()
		case done.Link.ID == "":
			return
		default:
			say, link = "Shared until "+share.When(done.Expires)+":", done.Link.URL()
		}
		if say == s.sharing.said {
			return
		}
		if s.sharing.said = say; link != "" && s.opts.ShowLink != nil {
			s.opts.ShowLink(say, link)
		} else {
			s.notice(strings.TrimSpace(say + " " + link))
		}
	})
}

func (s *Session) keepShared(ctx context.Context) (done share.Published, err error) {
	sharer := s.app.sharer()
	row, shared, err := sharer.Of(ctx, s.loop.Session)
	if err != nil || s.sharing.stopped || s.app.shareMode() != "auto" || shared && !row.Live || !shared && !s.sharing.owed {
		return done, err
	}
	draft, err := s.app.draft(ctx, s.Info(), s.Redactor())
	if err != nil {
		return done, err
	}
	terms := share.Terms{Person: `"share": "auto"`, Live: true}
	if shared {
		s.sharing.owed = false
		return sharer.Update(ctx, row, draft, terms)
	}
	done, err = sharer.Publish(ctx, draft, terms)
	_, shared, _ = sharer.Of(ctx, s.loop.Session)
	s.sharing.owed = err != nil && !shared
	return done, err
}

func (s *Session) endSharing() {
	if s.sharing.cancel == nil {
		return
	}
	defer s.sharing.cancel()
	defer time.AfterFunc(closingPatience, s.sharing.cancel).Stop()
	s.sharing.updates.Wait()
}
