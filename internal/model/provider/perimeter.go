package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"ambit/internal/egress"
	"ambit/internal/model"
	"ambit/internal/model/ollama"
)

// admit returns an error that starts with what if s is outside the perimeter. It connects to nothing.
func (s *server) admit(ctx context.Context, what string) error {
	err := s.dialer.Admit(ctx, s.purpose, s.api.Base)
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return &ConfigError{fmt.Errorf("%s: %w", what, err)}
}

// onward returns where an Ollama forwards a model to, or nil if it runs it itself.
// The target is zero if the server does not say.
func (s *server) onward(ctx context.Context, name string, f probeResult) *egress.Target {
	served := s.served(name)
	// A server that did not describe the model may still list it as forwarded.
	if f.details.Remote || f.unsure && len(s.dialer.Perimeter()) > 0 {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		installed, _ := ollama.Installed(ctx, s.root) // without the list, only the name tells
		for _, e := range installed {
			if u, err := url.Parse(e.RemoteHost); err == nil && e.RemoteHost != "" && e.Is(served) {
				to, _ := egress.TargetOf(u)
				return &to
			}
		}
	}
	switch {
	case ollama.InCloud(served) && (f.details.Remote || !s.offHost):
		return &egress.Target{Name: "ollama.com", Port: 443}
	case f.details.Remote:
		return &egress.Target{}
	}
	return nil
}

// perimeterClient tells the dialer where a model's requests end up, and keeps a refusal from being
// retried as a fault of the network.
type perimeterClient struct {
	model.Client
	onward *egress.Target
}

func (b perimeterClient) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	if b.onward != nil {
		ctx = egress.WithOnward(ctx, *b.onward)
	}
	reply, err := b.Client.Stream(ctx, req, on)
	if refusal, ok := errors.AsType[*egress.RefusedError](err); ok {
		return reply, &ConfigError{refusal}
	}
	if unrecorded, ok := errors.AsType[*egress.UnrecordedError](err); ok {
		return reply, unrecorded
	}
	return reply, err
}

// registryOf returns the host from which Ollama pulls name, which is [host/][namespace/]model.
func registryOf(name string) egress.Target {
	if _, rest, ok := strings.Cut(name, "://"); ok {
		name = rest
	}
	parts := strings.Split(name, "/")
	if len(parts) < 3 {
		return egress.Target{Name: "registry.ollama.ai", Port: 443}
	}
	t, _ := egress.TargetOf(&url.URL{Scheme: "https", Host: parts[0]})
	return t
}

// A Destination is a model server that could be used as things stand.
type Destination struct {
	Provider   string
	URL        *url.URL // without credentials, path or query
	OffHost    bool
	Configured bool
	Forwarded  []string // the models in the config that it sends on to Ollama's cloud
}

// Destinations lists the providers in the config, the services that have a key, and the usual runtimes.
// It makes no request.
func (c *Catalog) Destinations() []Destination {
	ids := slices.Sorted(maps.Keys(c.cfg.Providers))
	for _, p := range presets() {
		if !slices.Contains(ids, p.id) {
			ids = append(ids, p.id)
		}
	}
	var all []Destination
	for _, id := range ids {
		s, err := c.server(id, egress.Model)
		if err != nil {
			continue
		}
		d := Destination{
			Provider:   id,
			URL:        &url.URL{Scheme: s.api.Base.Scheme, Host: s.api.Base.Host},
			OffHost:    s.offHost,
			Configured: s.configured,
		}
		names := slices.Collect(maps.Keys(s.models))
		if name, chosen := strings.CutPrefix(c.cfg.Model, id+"/"); chosen {
			names = append(names, name)
		}
		slices.Sort(names)
		d.Forwarded = slices.DeleteFunc(slices.Compact(names),
			func(name string) bool { return s.offHost || !ollama.InCloud(s.served(name)) })
		all = append(all, d)
	}
	return all
}
