package gateway

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/route"
	"ambit/internal/model/provider"
	"ambit/internal/record/audit"
)

const listWait = 5 * time.Second

// Providers are the servers that the gateway passes requests to. The zero value has none.
type Providers struct {
	upstreams []provider.Upstream
	secrets   []string
	redact    config.Redact
}

// LoadProviders reads those in a config file, if path names one, and those whose key is in the environment.
func LoadProviders(path string, getenv func(string) string, log *slog.Logger) (Providers, error) {
	cfg, err := config.LoadFile(path, getenv)
	if err != nil {
		return Providers{}, err
	}
	dialer := egress.New(egress.Options{
		Getenv: getenv, CAFiles: cfg.TLS.CA, Perimeter: cfg.Perimeter, Log: egressLog{log},
	})
	p := Providers{redact: cfg.Redact}
	if p.upstreams, err = provider.New(cfg, nil, dialer, getenv).Upstreams(); err != nil {
		return Providers{}, err
	}
	for _, u := range p.upstreams {
		password, _ := u.API.Base.User.Password()
		p.secrets = append(p.secrets, password)
		for _, values := range []map[string][]string{u.API.Header, u.API.Base.Query()} {
			for name, value := range values {
				name = strings.ToLower(name)
				inName := func(word string) bool { return strings.Contains(name, word) }
				if slices.ContainsFunc([]string{"auth", "key", "token", "secret"}, inName) {
					p.secrets = append(p.secrets, strings.TrimPrefix(value[0], "Bearer "))
				}
			}
		}
	}
	return p, nil
}

// egressLog puts the dialer's records, which hold no path, header or body, in the hub's own log.
type egressLog struct{ log *slog.Logger }

func (l egressLog) Append(entries ...audit.Entry) error { return l.Note(entries...) }

func (l egressLog) Note(entries ...audit.Entry) error {
	for _, entry := range entries {
		if e := entry.Egress; e != nil {
			l.log.Info("request to a provider", "host", entry.Session, "to", e.Destination,
				"bytes", e.Bytes, "redactions", e.Redactions, "refused", e.Refused)
		}
	}
	return nil
}

// find takes "provider/model", or a bare name that can mean only one model. It returns the provider's own name for it.
func (p Providers) find(ref string) (provider.Upstream, string, error) {
	if len(p.upstreams) == 0 {
		return provider.Upstream{}, "", route.Refuse(hubapi.NotFound,
			"this hub has no model provider; start it with --providers FILE")
	}
	name, candidates := ref, p.upstreams
	for _, u := range p.upstreams {
		if rest, ok := strings.CutPrefix(ref, u.API.Provider+"/"); ok {
			name, candidates = rest, []provider.Upstream{u}
		}
	}
	serving := slices.DeleteFunc(slices.Clone(candidates), func(u provider.Upstream) bool {
		_, listed := u.Models[name]
		return !u.Allows(name) || !listed && (len(u.Models) > 0 || len(candidates) > 1)
	})
	if len(serving) != 1 || name == "" {
		return provider.Upstream{}, "", route.Refuse(hubapi.NotFound,
			"the hub serves no model %.200q; name one from its /v1/models, as PROVIDER/MODEL", ref)
	}
	if id := serving[0].Models[name].ID; id != "" {
		name = id
	}
	return serving[0], name, nil
}

type listing struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	OwnedBy string `json:"owned_by"`
	Window  int    `json:"max_model_len,omitempty"` // as vLLM names it
}

// Models lists the models in the config, and asks each provider that has none there.
func (g *Gateway) Models(w http.ResponseWriter, r *route.Request) error {
	ctx, cancel := context.WithTimeout(egress.WithSession(r.Context(), r.Caller.ID), listWait)
	defer cancel()
	lists := make([][]listing, len(g.providers.upstreams))
	var asking sync.WaitGroup
	for i, u := range g.providers.upstreams {
		asking.Go(func() {
			var answer struct{ Data []listing }
			for _, name := range slices.Sorted(maps.Keys(u.Models)) {
				answer.Data = append(answer.Data, listing{ID: name, Window: u.Models[name].Context})
			}
			if len(u.Models) == 0 {
				if err := u.API.Get(ctx, "models", &answer); err != nil {
					g.log.Warn("cannot list a provider's models",
						"provider", u.API.Provider, "error", g.scrub(err.Error()))
				}
			}
			for _, m := range answer.Data {
				if !u.Allows(m.ID) {
					continue
				}
				lists[i] = append(lists[i], listing{u.API.Provider + "/" + m.ID, "model", u.API.Provider, m.Window})
			}
		})
	}
	asking.Wait()
	return route.Reply(w, http.StatusOK, struct {
		Object string    `json:"object"`
		Data   []listing `json:"data"`
	}{"list", append([]listing{}, slices.Concat(lists...)...)})
}
