package provider

import (
	"maps"
	"slices"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/model/wire"
)

// An Upstream is a provider's OpenAI-compatible API, for a gateway to pass requests to.
type Upstream struct {
	API    wire.Endpoint // with the key among its headers
	Models map[string]config.Model
	Allows func(model string) bool
}

// Upstreams returns the providers in the config and the services whose key is in the environment, by id.
// It makes no request.
func (c *Catalog) Upstreams() ([]Upstream, error) {
	ids := slices.Collect(maps.Keys(c.cfg.Providers))
	for _, p := range presets() {
		if p.baseURL != "" && c.usualKey(p) != "" {
			ids = append(ids, p.id)
		}
	}
	slices.Sort(ids)
	var upstreams []Upstream
	for _, id := range slices.Compact(ids) {
		if c.cfg.ProviderAllowed(id) != nil {
			continue
		}
		s, err := c.server(id, egress.Model)
		if err != nil {
			return nil, err
		}
		if _, routed := c.cfg.RoutingSource(id); routed {
			return nil, s.cannotRoute("the gateway")
		}
		allows := func(model string) bool { return c.cfg.ModelAllowed(id, model) == nil }
		upstreams = append(upstreams, Upstream{API: s.compatible, Models: s.models, Allows: allows})
	}
	return upstreams, nil
}
