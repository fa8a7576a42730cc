package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/fleet"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/fleet/share"
	"ambit/internal/record/export"
	"ambit/internal/record/store"
	"ambit/internal/redact"
	"ambit/internal/text/hint"
)

// ErrNotShared says that there is no link to revoke.
var ErrNotShared = errors.New("this session is not shared")

// An Offer is a share that waits for a person's yes.
type Offer struct {
	*share.Draft
	// Facts are what that person should know, each a name and a text.
	Facts [][2]string

	app      *App
	lifetime time.Duration
	session  *Session // nil if it is not open here
}

var errNoHub = errors.New("this host is not enrolled with a hub")

// ShareHub is the hub that a data folder is enrolled with. Having none is an error.
func ShareHub(places config.Places, dialer *egress.Dialer) (*fleet.Client, error) {
	hub, err := fleet.Open(places, dialer)
	if hub == nil && err == nil {
		err = errNoHub
	}
	return hub, err
}

func (a *App) shareHub() (*fleet.Client, error) { return ShareHub(a.Config.Places, a.dialer) }

func (a *App) shareMode() string { return a.ruleConfig().Share }

func (a *App) sharer() share.Sharer { return share.Sharer{Hub: a.shareHub, Store: a.Store, Log: a.Log} }

// MayShare returns the hub's URL, or why nothing can be shared. Its hint names the session, if id is set.
func (a *App) MayShare(id string) (string, error) {
	if a.shareMode() == "disabled" {
		return "", &hint.UsageError{Err: hint.With(errors.New(`sharing is disabled: a config file or the signed policy says "share": "disabled"`),
			"No other file or flag lifts that. `ambit doctor` lists the files in force.")}
	}
	hub, err := a.shareHub()
	if errors.Is(err, errNoHub) {
		if id != "" {
			id += " "
		}
		return "", &hint.UsageError{Err: hint.Withf(fmt.Errorf("nothing was shared: %w", err), "Sessions are shared only through your team's own hub. "+
			"To pass this one on as a file, run `ambit export %s--format html -o session.html`, and read it first: an export is not redacted.", id)}
	} else if err != nil {
		return "", err
	}
	return hub.URL, nil
}

// Offer prepares the share of a saved session: the one with that id, or else the start folder's latest. It sends nothing.
func (a *App) Offer(ctx context.Context, id string, lifetime time.Duration) (*Offer, error) {
	if _, err := a.MayShare(id); err != nil {
		return nil, err
	}
	var info transcript.Session
	var err error
	if id == "" {
		info, err = a.Store.Latest(ctx, a.Config.Places.Dir)
	} else {
		info, err = a.Store.Session(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	if sealed, err := a.Store.Sealed(ctx, info.ID); err != nil {
		return nil, err
	} else if sealed && !a.storage.keys.Seals() {
		return nil, &hint.UsageError{Err: hint.With(fmt.Errorf("session %s is encrypted, and its link's key would be stored in the clear", info.ID), "Set storage.recipients.")}
	}
	return a.offer(ctx, info, a.redactor.Fresh(), lifetime)
}

// Offer prepares the session's share. It sends nothing.
func (s *Session) Offer(ctx context.Context, lifetime time.Duration) (*Offer, error) {
	if !s.Stored() {
		if _, err := s.app.MayShare(""); err != nil {
			return nil, err
		}
		return nil, hint.With(errors.New("there is nothing to share yet"), "Send a prompt first.")
	}
	o, err := s.app.offer(ctx, s.Info(), s.Redactor(), lifetime)
	if err == nil {
		o.session = s
	}
	return o, err
}

func (a *App) offer(ctx context.Context, info transcript.Session, secrets *redact.Redactor, lifetime time.Duration) (*Offer, error) {
	hub, err := a.MayShare(info.ID)
	if err != nil {
		return nil, err
	}
	draft, err := a.draft(ctx, info, secrets)
	if err != nil {
		return nil, err
	}
	row, shared, err := a.sharer().Of(ctx, info.ID)
	if err != nil {
		return nil, err
	}
	shared = shared && row.Expires.After(time.Now())
	expires := time.Now().Add(hubapi.UsualShareLife)
	if lifetime > 0 {
		expires = time.Now().Add(lifetime)
	} else if shared {
		expires = row.Expires
	}
	o := &Offer{Draft: draft, app: a, lifetime: lifetime, Facts: [][2]string{
		{"Session", draft.Title},
		{"Sends", draft.Counts()},
		{"Holds", "prompts, answers, commands, output and diffs; redaction can miss a secret"},
		{"To", hub + ", which cannot read it"},
		{"Readers", "anyone with the link, until " + share.When(expires)},
	}}
	if shared {
		o.Facts = append(o.Facts, [2]string{"Note", "it is shared already, and those who have the link will see this version"})
	}
	if a.Ephemeral() {
		o.Facts = append(o.Facts, [2]string{"Note", "the link outlasts this ephemeral session; `ambit unshare LINK` revokes it then"})
	}
	return o, nil
}

func (a *App) draft(ctx context.Context, info transcript.Session, secrets *redact.Redactor) (*share.Draft, error) {
	session, err := export.Load(ctx, a.Store, info)
	if err != nil {
		return nil, err
	}
	return share.NewDraft(session, secrets)
}

// Accept sends what was offered.
func (o *Offer) Accept(ctx context.Context, person string) (share.Published, error) {
	if _, err := o.app.MayShare(o.Session); err != nil { // the policy may have changed while the question was open
		return share.Published{}, err
	}
	if s := o.session; s != nil {
		s.sharing.sending.Lock()
		defer s.sharing.sending.Unlock()
	}
	return o.app.sharer().Publish(ctx, o.Draft, share.Terms{Person: person, Lifetime: o.lifetime})
}

// Unshare revokes the session's link, and ends its automatic sharing.
func (s *Session) Unshare(ctx context.Context, person string) error {
	s.sharing.sending.Lock()
	defer s.sharing.sending.Unlock()
	s.sharing.stopped = true
	return s.app.Unshare(ctx, s.loop.Session, person)
}

// Unshare revokes the link of a session, which need not be one that this process can read.
func (a *App) Unshare(ctx context.Context, session, person string) error {
	row, shared, err := a.sharer().Of(ctx, session)
	if err != nil {
		return err
	}
	if !shared {
		return ErrNotShared
	}
	return a.sharer().Revoke(ctx, row, person)
}

// Sharer revokes shares in the purger's data folder.
func (p Purger) Sharer() share.Sharer { return share.Sharer{Hub: p.Hub, Store: p.Store, Log: p.Log} }

// spare takes out of families those whose share cannot be revoked, and notes why in done.
func (p Purger) spare(ctx context.Context, families map[store.Stub][]string, stubs []store.Stub, done *Plan) error {
	shares, err := p.Store.Shares(ctx)
	if len(shares) == 0 {
		return err
	}
	for _, stub := range stubs {
		for _, row := range shares {
			if !slices.Contains(families[stub], row.Session) {
				continue
			}
			sharer := p.Sharer()
			if done.shared != nil { // the hub is not waited for again
				sharer.Hub = func() (*fleet.Client, error) { return nil, errors.New("an earlier one failed") }
			}
			if err := sharer.Revoke(ctx, row, p.Person); err != nil {
				done.shared = cmp.Or(done.shared, err)
				delete(families, stub)
			}
		}
	}
	return nil
}

// revoke ends the shares of these sessions.
func (p Purger) revoke(ctx context.Context, ids []string) error {
	shares, err := p.Store.Shares(ctx)
	for _, row := range shares {
		if !slices.Contains(ids, row.Session) {
			continue
		}
		if err := p.Sharer().Revoke(ctx, row, p.Person); err != nil {
			return fmt.Errorf("the session was not deleted: %w", err)
		}
	}
	return err
}
