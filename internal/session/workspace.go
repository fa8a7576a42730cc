package session

import (
	"context"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host"
	"ambit/internal/model/provider"
	"ambit/internal/record/seal"
	"ambit/internal/session/conversation"
)

// A Workspace is one folder with its config, models and saved sessions. It starts sessions that ask nothing first.
type Workspace struct {
	// Source says where the config was loaded from. It must be set before a terminal joins, which can edit the config.
	Source config.Options

	app  *conversation.App
	opts conversation.Options
}

// OpenWorkspace opens the data folder. The caller closes the Workspace, after its sessions.
func OpenWorkspace(ctx context.Context, cfg *config.Config, opts conversation.Options) (*Workspace, error) {
	app, err := conversation.Open(ctx, cfg, opts)
	if err != nil {
		return nil, err
	}
	return &Workspace{app: app, opts: opts}, nil
}

// Config is the one in force.
func (w *Workspace) Config() *config.Config { return w.app.Config() }

// Keys open what is stored encrypted. They may be nil.
func (w *Workspace) Keys() *seal.Keyring { return w.app.Storage.Keys() }

// Close makes the record durable.
func (w *Workspace) Close() error { return w.app.Close() }

// Start returns a session that is open. The caller closes it.
func (w *Workspace) Start(ctx context.Context, settings Settings) (*Local, error) {
	s := newLocal(Options{Config: w.Source, App: w.opts, Session: settings})
	s.app = w.app
	if err := s.start(ctx, settings); err != nil {
		s.quit()
		return nil, err
	}
	s.begin(func(*turn, context.Context) error { return nil })
	return s, nil
}

// Saved returns what is stored of a session.
func (w *Workspace) Saved(ctx context.Context, id string) (transcript.Session, error) {
	return w.app.Store.Session(ctx, id)
}

// List returns the latest saved sessions, of all folders.
func (w *Workspace) List(ctx context.Context, limit int) ([]transcript.Session, error) {
	return w.app.Store.List(ctx, limit)
}

// Fork copies a saved session, with its rules.
func (w *Workspace) Fork(ctx context.Context, id string) (transcript.Session, error) {
	return w.app.Store.Fork(ctx, id)
}

// Unshare revokes the link of a session that is not open.
func (w *Workspace) Unshare(ctx context.Context, id, person string) error {
	return w.app.Unshare(ctx, id, person)
}

// Models lists and opens the models that the config allows.
func (w *Workspace) Models() *provider.Catalog { return w.app.Catalog }

// Exec runs one command under the policy, with no model, and returns its exit code.
func (w *Workspace) Exec(ctx context.Context, o host.ExecOptions) (int, error) {
	return w.app.Exec(ctx, o)
}

// ApplyRetention is for a process that runs for days.
func (w *Workspace) ApplyRetention(ctx context.Context) error { return w.app.ApplyRetention(ctx) }

// Admit fails if the perimeter leaves out address.
func (w *Workspace) Admit(ctx context.Context, purpose egress.Purpose, address string) error {
	return w.app.Admit(ctx, purpose, address)
}
