package share

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"ambit/internal/egress"
	"ambit/internal/fleet"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/record/audit"
	"ambit/internal/record/store"
	"ambit/internal/text/hint"
)

// A Sharer makes and revokes shares, and keeps the record of both.
type Sharer struct {
	Hub   func() (*fleet.Client, error) // called only when it is needed
	Store *store.Store
	Log   *audit.Log
}

// Terms say who shares, and for how long.
type Terms struct {
	Person   string
	Lifetime time.Duration // if 0, the usual one, or what is left of it
	Live     bool          // a new share is to be updated after each turn
}

// Published is a share that opens.
type Published struct {
	Link    Link
	Expires time.Time
}

// An EndedError says that a share could not be updated, and is now forgotten.
type EndedError struct{ State hubapi.ShareState }

func (e EndedError) Error() string {
	if e.State == hubapi.ShareExpired {
		return "this session's link has expired"
	}
	return "this session's link was revoked"
}

// Of returns a session's share, if it has one.
func (s Sharer) Of(ctx context.Context, session string) (store.Share, bool, error) {
	all, err := s.Store.Shares(ctx)
	if i := slices.IndexFunc(all, func(row store.Share) bool { return row.Session == session }); i >= 0 {
		return all[i], true, nil
	}
	return store.Share{}, false, err
}

// Publish updates the session's share. If it has none that still opens, it makes one under a new key.
func (s Sharer) Publish(ctx context.Context, d *Draft, terms Terms) (Published, error) {
	row, shared, err := s.Of(ctx, d.Session)
	if err != nil {
		return Published{}, err
	}
	if shared {
		if done, err := s.Update(ctx, row, d, terms); !errors.As(err, new(EndedError)) {
			return done, err
		}
	}
	hub, err := s.Hub()
	if err != nil {
		return Published{}, err
	}
	if terms.Lifetime == 0 {
		terms.Lifetime = hubapi.UsualShareLife
	}
	// The row comes first, so that no crash can leave a share that this host does not know of.
	link := NewLink(hub.URL)
	row = store.Share{
		Session: d.Session, ID: link.ID, Hub: link.Hub, Expires: time.Now().Add(terms.Lifetime), Live: terms.Live,
	}
	if err := s.Store.AddShare(ctx, row, link.Key); err != nil {
		return Published{}, err
	}
	done, err := s.send(ctx, hub, link, d, terms, "share")
	if neverArrived(err) {
		err = errors.Join(err, s.Store.DropShare(ctx, row.ID))
	}
	return done, err
}

// Update replaces the content behind a link. It returns an EndedError if the link no longer opens.
func (s Sharer) Update(ctx context.Context, row store.Share, d *Draft, terms Terms) (Published, error) {
	if !row.Expires.After(time.Now()) {
		if err := s.Revoke(ctx, row, terms.Person); err != nil {
			return Published{}, err
		}
		return Published{}, EndedError{hubapi.ShareExpired}
	}
	hub, err := s.hubOf(row)
	if err != nil {
		return Published{}, hint.With(err, forgetHint(row))
	}
	key, err := s.Store.ShareKey(ctx, row)
	if until := time.Now().Add(terms.Lifetime); err == nil && until.After(row.Expires) {
		err = s.Store.SetShareExpiry(ctx, row.ID, until) // the reply may be lost
	}
	if err != nil {
		return Published{}, err
	}
	return s.send(ctx, hub, Link{row.Hub, row.ID, key}, d, terms, "share.update")
}

func (s Sharer) send(
	ctx context.Context, hub *fleet.Client, link Link, d *Draft, terms Terms, what string,
) (Published, error) {
	sealed, err := link.Seal(d.plain)
	if err != nil {
		return Published{}, err
	}
	if err := s.record(d.Session, what, link.Address()+"; "+d.Counts(), terms.Person); err != nil {
		return Published{}, err
	}
	labelled := egress.WithRedactions(egress.WithSession(ctx, d.Session), d.Redactions)
	reply, err := hub.PutShare(labelled, link.ID, sealed, terms.Lifetime)
	switch {
	case err != nil:
		// An error here is ignored, because the attempt is already on record.
		_ = s.record(d.Session, "share.failed", link.Address()+"; "+err.Error(), terms.Person)
		return Published{}, err
	case reply.ID != link.ID:
		return Published{}, errNotAHub
	case reply.State != hubapi.ShareActive:
		if err := s.Store.DropShare(ctx, link.ID); err != nil {
			return Published{}, err
		}
		return Published{}, EndedError{reply.State}
	}
	if terms.Lifetime > 0 {
		err = s.Store.SetShareExpiry(ctx, link.ID, reply.Expires)
	}
	return Published{link, reply.Expires}, err
}

// neverArrived reports whether err proves that the hub stored nothing.
func neverArrived(err error) bool {
	if refusal, ok := errors.AsType[*fleet.Refusal](err); ok {
		return refusal.Status/100 == 4
	}
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial" || errors.As(err, new(*net.DNSError)) || errors.As(err, new(*egress.RefusedError))
}

var errNotAHub = errors.New("the reply did not come from a hub that keeps shares")

// Revoke has the hub delete a share. It needs no key. A failure is an error unless the link has expired anyway.
func (s Sharer) Revoke(ctx context.Context, row store.Share, person string) error {
	hub, err := s.hubOf(row)
	var reply hubapi.Share
	if err == nil {
		reply, err = hub.RevokeShare(egress.WithSession(ctx, row.Session), row.ID)
	}
	switch address := (Link{Hub: row.Hub, ID: row.ID}).Address(); {
	case err == nil && (reply.ID != row.ID || reply.State == hubapi.ShareActive):
		err = errNotAHub
		fallthrough
	case err != nil:
		if row.Session == "" {
			return err
		}
		if row.Expires.After(time.Now()) {
			return hint.With(fmt.Errorf("the share of session %s could not be revoked, so %s still opens: %w",
				row.Session, address, err), forgetHint(row))
		}
		return s.Store.DropShare(ctx, row.ID)
	case reply.State == hubapi.ShareUnknown && row.Session == "":
		return hint.With(fmt.Errorf("%s has no share %s", row.Hub, row.ID),
			"Check the link. `ambit share --list` shows this host's.")
	default:
		return s.drop(ctx, row, "unshare", person)
	}
}

// Forget drops a share without revoking it. Its link opens until it expires.
func (s Sharer) Forget(ctx context.Context, row store.Share, person string) error {
	return s.drop(ctx, row, "share.forget", person)
}

func (s Sharer) drop(ctx context.Context, row store.Share, what, person string) error {
	if err := s.record(row.Session, what, Link{Hub: row.Hub, ID: row.ID}.Address(), person); err != nil {
		return err
	}
	return s.Store.DropShare(ctx, row.ID)
}

// hubOf refuses any hub but the share's own. Another hub would answer "no such share" while the link still opens.
func (s Sharer) hubOf(row store.Share) (*fleet.Client, error) {
	hub, err := s.Hub()
	if err == nil && hub.URL != row.Hub {
		err = fmt.Errorf("it was shared on %s, and this host now belongs to %s", row.Hub, hub.URL)
	}
	return hub, err
}

func forgetHint(row store.Share) string {
	return fmt.Sprintf("Try again when the hub answers. "+
		"If it never will, have its administrator revoke %s, and run `ambit unshare --forget %s`.", row.ID, row.Session)
}

func (s Sharer) record(session, what, detail, person string) error {
	return s.Log.Append(audit.Entry{Session: session, Event: &audit.Event{What: what, Detail: detail, Person: person}})
}
