package share

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/fleet"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/record/export"
	"ambit/internal/redact"
	"ambit/internal/text/hint"
)

// ErrNotShared says that there is no link to revoke.
var ErrNotShared = errors.New("this session is not shared")

var errNoHub = errors.New("this host is not enrolled with a hub")

// OpenHub returns the hub that a data folder is enrolled with. Having none is an error.
func OpenHub(places config.Places, dialer *egress.Dialer) (*fleet.Client, error) {
	hub, err := fleet.Open(places, dialer)
	if hub == nil && err == nil {
		err = errNoHub
	}
	return hub, err
}

// A Service shares the sessions of one data folder, as far as the config lets it.
type Service struct {
	Sharer Sharer
	// Mode returns the "share" setting in force, which a signed policy can tighten at any time.
	Mode      func() string
	Ephemeral bool // sessions end with the process
	Encrypts  bool // what is stored is encrypted
}

// Check returns the hub's URL, or why nothing can be shared. Its hint names the session, if id is set.
func (s *Service) Check(id string) (string, error) {
	if s.Mode() == "disabled" {
		err := errors.New(`sharing is disabled: a config file or the signed policy says "share": "disabled"`)
		return "", hint.Usage(hint.With(err,
			"No other file or flag lifts that. `ambit doctor` lists the files in force."))
	}
	hub, err := s.Sharer.Hub()
	if errors.Is(err, errNoHub) {
		if id != "" {
			id += " "
		}
		return "", hint.Usage(hint.Withf(fmt.Errorf("nothing was shared: %w", err),
			"Sessions are shared only through your team's own hub. To pass this one on as a file, "+
				"run `ambit export %s--format html -o session.html`, and read it first: "+
				"an export is not redacted.", id))
	}
	if err != nil {
		return "", err
	}
	return hub.URL, nil
}

// An Offer is a share that waits for a person's yes.
type Offer struct {
	*Draft
	// Facts are what that person should know, each a name and a text.
	Facts [][2]string

	service  *Service
	lifetime time.Duration
	session  *Session // nil if it is not open here
}

// OfferSaved prepares the share of the saved session with that id, or else of dir's latest. It sends nothing.
func (s *Service) OfferSaved(
	ctx context.Context, id, dir string, secrets *redact.Redactor, lifetime time.Duration,
) (*Offer, error) {
	if _, err := s.Check(id); err != nil {
		return nil, err
	}
	var info transcript.Session
	var err error
	if id == "" {
		info, err = s.Sharer.Store.Latest(ctx, dir)
	} else {
		info, err = s.Sharer.Store.Session(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	sealed, err := s.Sharer.Store.Sealed(ctx, info.ID)
	if err != nil {
		return nil, err
	}
	if sealed && !s.Encrypts {
		err := fmt.Errorf("session %s is encrypted, and its link's key would be stored in the clear", info.ID)
		return nil, hint.Usage(hint.With(err, "Set storage.recipients."))
	}
	return s.offer(ctx, info, secrets, lifetime)
}

func (s *Service) offer(
	ctx context.Context, info transcript.Session, secrets *redact.Redactor, lifetime time.Duration,
) (*Offer, error) {
	hub, err := s.Check(info.ID)
	if err != nil {
		return nil, err
	}
	draft, err := s.draft(ctx, info, secrets)
	if err != nil {
		return nil, err
	}
	row, shared, err := s.Sharer.Of(ctx, info.ID)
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
	o := &Offer{Draft: draft, service: s, lifetime: lifetime, Facts: [][2]string{
		{"Session", draft.Title},
		{"Sends", draft.Counts()},
		{"Holds", "prompts, answers, commands, output and diffs; redaction can miss a secret"},
		{"To", hub + ", which cannot read it"},
		{"Readers", "anyone with the link, until " + When(expires)},
	}}
	if shared {
		o.note("it is shared already, and those who have the link will see this version")
	}
	if s.Ephemeral {
		o.note("the link outlasts this ephemeral session; `ambit unshare LINK` revokes it then")
	}
	return o, nil
}

func (s *Service) draft(ctx context.Context, info transcript.Session, secrets *redact.Redactor) (*Draft, error) {
	session, err := export.Load(ctx, s.Sharer.Store, info)
	if err != nil {
		return nil, err
	}
	return NewDraft(session, secrets)
}

// Accept sends what was offered.
func (o *Offer) Accept(ctx context.Context, person string) (Published, error) {
	// The policy may have changed while the question was open.
	if _, err := o.service.Check(o.Session); err != nil {
		return Published{}, err
	}
	if s := o.session; s != nil {
		s.sending.Lock()
		defer s.sending.Unlock()
	}
	return o.service.Sharer.Publish(ctx, o.Draft, Terms{Person: person, Lifetime: o.lifetime})
}

func (o *Offer) note(text string) { o.Facts = append(o.Facts, [2]string{"Note", text}) }

// Revoke ends the link of a session, which need not be one that this process can read.
func (s *Service) Revoke(ctx context.Context, session, person string) error {
	row, shared, err := s.Sharer.Of(ctx, session)
	if err != nil {
		return err
	}
	if !shared {
		return ErrNotShared
	}
	return s.Sharer.Revoke(ctx, row, person)
}
