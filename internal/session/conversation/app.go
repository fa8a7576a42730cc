// Package conversation assembles config, models, tools, the gate and the store into
// sessions. Every front end stands on it.
package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"sync"
	"sync/atomic"

	"ambit/internal/config"
	"ambit/internal/config/keys"
	"ambit/internal/egress"
	"ambit/internal/egress/proxy"
	"ambit/internal/host/sandbox"
	"ambit/internal/model/provider"
	"ambit/internal/policy"
	"ambit/internal/record/audit"
	"ambit/internal/record/seal"
	"ambit/internal/record/store"
	"ambit/internal/redact"
	"ambit/internal/text/hint"
)

// Options say who is opening the app.
type Options struct {
	FrontEnd string // for the audit log
	Getenv   func(string) string
	Environ  []string
	// Model, if set, takes the place of every configured one.
	Model *provider.Model
	// Identities open encrypted sessions. Their files are closed to the agent.
	Identities    seal.Identities
	IdentityFiles []string
	Warn          func(text string) // gets what no session was there to tell, at Close
}

// An App holds what the sessions of one process share.
type App struct {
	Config     *config.Config
	Store      *store.Store
	Log        *audit.Log
	Catalog    *provider.Catalog
	User, Host string

	storage storage
	mandate mandate
	opts    Options
	dialer  *egress.Dialer
	proxy   *proxy.Proxy
	notices []string                      // for each session's operator
	edited  atomic.Pointer[config.Config] // see ruleConfig

	redactor   *redact.Redactor
	lastPolicy atomic.Pointer[policy.Policy] // whose memory the next one shares

	mu     sync.Mutex
	models map[string]*provider.Model
}

// Open opens the data folder. The caller closes the App.
func Open(ctx context.Context, cfg *config.Config, opts Options) (*App, error) {
	a := &App{Config: cfg, opts: opts, User: UserName(), models: map[string]*provider.Model{}}
	if err := sandbox.Conceal(); err != nil {
		return nil, fmt.Errorf("hiding ambit's memory from commands: %w", err)
	}
	go Host(cfg) // the probe runs beside the rest of start-up
	a.Host, _ = os.Hostname()
	stored, err := keys.Stored(cfg.Places)
	if err != nil { // a local model needs no key, so this stops no run
		a.notices = append(a.notices, "warning: "+err.Error())
	}
	keys := map[string]string{}
	for id, key := range stored {
		keys[id] = key.Value
	}
	if err := a.openStorage(ctx); err != nil {
		return nil, err
	}
	a.dialer = NewDialer(cfg, opts.Getenv, a.Log)
	a.proxy = proxy.New(a.dialer)
	if a.redactor, err = NewRedactor(cfg, opts.Getenv); err != nil {
		return nil, &hint.UsageError{Err: err}
	}
	a.Catalog = provider.New(cfg, keys, a.dialer, opts.Getenv)
	a.watchFleet()
	return a, nil
}

// NewDialer returns a dialer that obeys cfg. log is nil only where requests need no record.
func NewDialer(cfg *config.Config, getenv func(string) string, log egress.Log) *egress.Dialer {
	return egress.New(egress.Options{Getenv: getenv, CAFiles: cfg.TLS.CA, Perimeter: cfg.Perimeter, Log: log})
}

// Close makes the record durable.
func (a *App) Close() error {
	a.proxy.Close()
	return a.closeStorage()
}

// UserName is the account that ambit runs as.
func UserName() string {
	if account, err := user.Current(); err == nil && account.Username != "" {
		return account.Username
	}
	return "uid " + strconv.Itoa(os.Getuid())
}

// Operator names the person at this terminal, through sudo too.
func (a *App) Operator() string {
	if name := a.opts.Getenv("SUDO_USER"); name != "" && name != a.User {
		return name + " as " + a.User
	}
	return a.User
}

// model opens ref once; "" is the configured model, or one found on this host.
func (a *App) model(ctx context.Context, ref string) (*provider.Model, error) {
	if a.opts.Model != nil {
		return a.opts.Model, nil
	}
	ref = cmp.Or(ref, a.Config.Model)
	a.mu.Lock()
	defer a.mu.Unlock()
	if m := a.models[ref]; m != nil {
		return m, nil
	}
	m, err := a.Catalog.Open(ctx, ref)
	if errors.As(err, new(*provider.ConfigError)) || errors.As(err, new(*provider.NoModelError)) {
		err = &hint.UsageError{Err: err}
	}
	if err != nil {
		return nil, err
	}
	a.models[ref], a.models[m.Ref] = m, m
	return m, nil
}
