// Package conversation is one conversation with a model: its agents and their models, its prompts, custom commands,
// subagents and skills. It joins the loop of package agent to a machine of package host, and stores what is said.
//
// An [App] is what the conversations of one process share, and [App.Start] opens a [Session]. A Session is made of
// parts with one job each, and has their methods as its own. It runs one turn at a time, on the caller's goroutine.
//
// A role is an agent made ready for work, with its model, its system prompt and its place on the host. A session has
// one current role. A subagent gets a role of its own, and a custom command may put in another for a while.
//
// In a session with hosts, a role's tools work on those, through package multi.
//
// Nothing here judges a rule or runs a command. That is the host's work.
package conversation

import (
	"context"
	"time"

	"ambit/internal/config"
	"ambit/internal/config/keys"
	"ambit/internal/fleet/share"
	"ambit/internal/host"
	"ambit/internal/model/provider"
	"ambit/internal/record/store"
)

// Options say who is opening the app.
type Options struct {
	host.Options
	// Model, if set, takes the place of every configured one.
	Model *provider.Model
}

// An App holds what the sessions of one process share.
type App struct {
	*host.Machine
	*models
	Store  *store.Store
	Shares *share.Service

	notices []string // for each session's operator
}

// Open opens the data folder. The caller closes the App.
func Open(ctx context.Context, cfg *config.Config, opts Options) (*App, error) {
	machine, err := host.Open(ctx, cfg, opts.Options)
	if err != nil {
		return nil, err
	}
	storage := machine.Storage
	a := &App{Machine: machine, Store: storage.Store}
	stored, err := keys.Stored(cfg.Places)
	if err != nil { // a local model needs no key, so this stops no run
		a.notices = append(a.notices, "warning: "+err.Error())
	}
	a.notices = append(a.notices, machine.Notices...)
	values := map[string]string{}
	for id, key := range stored {
		values[id] = key.Value
	}
	a.models = &models{
		Catalog: provider.New(cfg, values, machine.Dialer, opts.Getenv), catalogConfig: cfg,
		machine: machine, fixed: opts.Model, opened: map[string]*provider.Model{},
	}
	a.Shares = &share.Service{
		Sharer: share.Sharer{Hub: machine.Hub, Store: storage.Store, Log: storage.Log},
		Mode:   func() string { return machine.Config().Share },

		Ephemeral: storage.Ephemeral(), Encrypts: storage.Encrypts(),
	}
	return a, nil
}

// Unshare revokes the link of a session that is not open here.
func (a *App) Unshare(ctx context.Context, session, person string) error {
	return a.Shares.Revoke(ctx, session, person)
}

// Offer prepares the share of the saved session with that id, or else of the start folder's latest. It sends nothing.
func (a *App) Offer(ctx context.Context, id string, lifetime time.Duration) (*share.Offer, error) {
	offer, err := a.Shares.OfferSaved(ctx, id, a.Config().Places.Dir, a.Redactor.Fresh(), lifetime)
	if err != nil {
		return nil, err
	}
	return offer, a.checkSavedShare(ctx, offer.Session)
}
