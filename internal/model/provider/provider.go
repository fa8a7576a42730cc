// Package provider turns "provider/model", or nothing at all, into a client for a model.
//
// A [Catalog] knows the providers in the config and the presets, which need none. [Catalog.Open] works out the server's
// address, key and API, asks it about the model, and returns a [Model] that is ready for use.
//
// If no model is named, only servers on this machine are considered. Every request goes through the egress dialer, so
// the perimeter applies to it.
package provider

import (
	"context"
	"strings"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/model"
)

// A Catalog knows the configured providers and those that need no config.
type Catalog struct {
	cfg    *config.Config
	keys   map[string]string
	dialer *egress.Dialer
	getenv func(string) string
}

// A Model is ready for use.
type Model struct {
	Client   model.Client
	Ref      string // "provider/model", with "#variant" if one was chosen
	Endpoint string // for people: the server's URL without credentials, and any host that it forwards to
	Window   int    // in tokens; 0 if unknown
	Output   int    // in tokens; 0 if unknown
	OffHost  bool   // what it is sent leaves this machine
	Blind    bool   // it is known to take no images
}

// A ConfigError is a fault in the config or the command line, not in a server.
type ConfigError struct{ Err error }

func (e *ConfigError) Error() string { return e.Err.Error() }
func (e *ConfigError) Unwrap() error { return e.Err }

// A NoModelError says that no model was named and none was found on this machine.
type NoModelError struct{}

func (*NoModelError) Error() string { return "no model is chosen, and none was found on this machine" }

// New returns a Catalog. keys are the stored keys, by provider. It makes no request.
func New(cfg *config.Config, keys map[string]string, d *egress.Dialer, getenv func(string) string) *Catalog {
	return &Catalog{cfg, keys, d, getenv}
}

// Open returns the model that ref names, asking only that model's server about it.
// A server that is down fails the first call, not Open. With ref "", Open
// chooses a model that runs on this machine; the caller applies the config's "model".
func (c *Catalog) Open(ctx context.Context, ref string) (*Model, error) {
	ref, variant, _ := strings.Cut(strings.TrimSpace(ref), "#")
	if ref == "" {
		m, err := c.choose(ctx)
		if err != nil || variant == "" {
			return m, err
		}
		ref = m.Ref
	}
	id, name, _ := strings.Cut(ref, "/")
	if id == "" || name == "" {
		return nil, configError(
			"Write it as provider/model, such as ollama/qwen3:8b. `ambit models` lists what there is.",
			"%q does not name a provider and a model", ref)
	}
	s, err := c.server(id, egress.Model)
	if err != nil {
		return nil, err
	}
	s.variant = variant
	if err := s.permits(name); err != nil {
		return nil, err
	}
	if err := s.admit(ctx, "the model "+ref+" cannot be used"); err != nil {
		return nil, err
	}
	found, err := s.inspect(ctx, name)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return s.open(name, found), nil
}
