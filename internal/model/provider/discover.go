package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"ambit/internal/egress"
	"ambit/internal/model/catalogue"
	"ambit/internal/model/ollama"
	"ambit/internal/model/openai"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

const (
	howToGetOne = "For a local model, install Ollama (https://ollama.com) and run `ollama pull qwen3:8b`,\n" +
		"or start llama-server, LM Studio or vLLM on its usual port; ambit will find it.\n" + otherWays
	howToPull = "Get one with `ollama pull qwen3:8b`; ambit will find it.\n" + otherWays
	otherWays = "For a remote one, run `ambit auth login PROVIDER` and pass -m PROVIDER/MODEL.\n" +
		"To see ambit work with no model, run `ambit demo`."
)

// Advice is the next step for someone with no model.
func (c *Catalog) Advice(ctx context.Context) string {
	if c.OllamaRunning(ctx) {
		return howToPull
	}
	return howToGetOne
}

// A Listing is a model that can be chosen.
type Listing struct {
	Provider string
	Model    string
	Window   int // in tokens; 0 if unknown until the model is opened
	Loaded   bool
	OffHost  bool

	declared bool // in the config
	tools    bool // known to call tools
}

// Ref returns the name that Open takes.
func (l Listing) Ref() string { return l.Provider + "/" + l.Model }

// A survey is what one provider has.
type survey struct {
	server *server
	models []Listing
	err    error // why its server gave no list
}

// List returns the models in the config and those that servers on this machine offer. It asks no other host.
func (c *Catalog) List(ctx context.Context) ([]Listing, error) {
	var all []Listing
	for _, s := range surveyHost(ctx, c.servers(true, true)) {
		all = append(all, s.models...)
	}
	return all, ctx.Err()
}

// ListProvider returns the models of one provider, asking its server wherever that is.
// If the server gives no list, those in the config are returned, or else the error.
func (c *Catalog) ListProvider(ctx context.Context, id string) ([]Listing, error) {
	s, err := c.server(id, egress.Model)
	if err != nil {
		return nil, err
	}
	if err := s.admit(ctx, "the provider "+id+" cannot be used"); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, showTimeout)
	defer cancel()
	found := s.survey(ctx)
	if len(found.models) > 0 {
		return found.models, nil
	}
	if errors.Is(found.err, context.DeadlineExceeded) {
		return nil, hint.With(fmt.Errorf("the model server at %s did not list its models in time", s.api),
			"Check the server and the network.")
	}
	return nil, found.err
}

// servers returns the usable providers in the config, the runtimes that it does not mention, or both.
func (c *Catalog) servers(configured, runtimes bool) []*server {
	var ids []string
	if configured {
		ids = slices.Sorted(maps.Keys(c.cfg.Providers))
	}
	for _, p := range presets() {
		if _, taken := c.cfg.Providers[p.id]; runtimes && p.keyVars == nil && !taken {
			ids = append(ids, p.id)
		}
	}
	var servers []*server
	for _, id := range ids {
		if s, err := c.server(id, egress.Discovery); err == nil {
			servers = append(servers, s)
		}
	}
	return servers
}

// surveyHost asks the servers on this machine, all at once.
func surveyHost(ctx context.Context, servers []*server) []survey {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	surveys := make([]survey, len(servers))
	var wg sync.WaitGroup
	for i, s := range servers {
		if s.offHost {
			surveys[i] = survey{server: s, models: s.allowed(s.declared())}
		} else {
			wg.Go(func() { surveys[i] = s.survey(ctx) })
		}
	}
	wg.Wait()
	return surveys
}

func (s *server) declared() []Listing {
	var models []Listing
	for _, name := range slices.Sorted(maps.Keys(s.models)) {
		models = append(models, Listing{
			Provider: s.id, Model: name, Window: s.models[name].Context, declared: true,
			OffHost: s.offHost || ollama.InCloud(s.served(name)),
		})
	}
	return models
}

func (s *server) survey(ctx context.Context) survey {
	offered, err := s.offered(ctx)
	models := s.declared()
	declared := len(models)
	for _, o := range offered {
		i := slices.IndexFunc(models[:declared],
			func(l Listing) bool { return ollama.Entry{Name: o.Model}.Is(s.served(l.Model)) })
		if i >= 0 {
			m := &models[i]
			m.Window = cmp.Or(m.Window, o.Window)
			m.OffHost = m.OffHost || o.OffHost
			m.Loaded, m.tools = o.Loaded, o.tools
		} else if !isEmbeddingModel(o.Model) {
			o.Provider, o.OffHost = s.id, o.OffHost || s.offHost
			models = append(models, o)
		}
	}
	return survey{s, s.allowed(models), err}
}

func (s *server) offered(ctx context.Context) ([]Listing, error) {
	var models []Listing
	if !s.hosted {
		loaded, err := ollama.Loaded(ctx, s.root)
		if down(err) {
			return nil, err
		}
		if err == nil || s.looksLike("ollama", "11434") {
			installed, err := ollama.Installed(ctx, s.root)
			for _, e := range installed {
				models = append(models, Listing{
					Model: e.Name, OffHost: e.RemoteHost != "" || ollama.InCloud(e.Name),
					Loaded: slices.ContainsFunc(loaded, func(l ollama.Entry) bool { return l.Is(e.Name) }),
				})
			}
			if err == nil {
				return models, nil
			}
		}
	}
	entries, err := s.listCompatible(ctx)
	if s.catalogued && NoSuchEndpoint(err) {
		for _, e := range catalogue.Models(s.id) {
			entries, err = append(entries, openai.Entry{ID: e.Name}), nil
		}
	}
	for _, e := range entries {
		if s.hosted && e.Window == 0 {
			known, _ := catalogue.Find(s.id, e.ID)
			e.Window = known.Window
		}
		if !e.NoChat {
			forwarded := e.Forwarded() || ollama.InCloud(e.ID)
			models = append(models, Listing{
				Model: e.ID, Window: e.Window, Loaded: !e.Cold && !s.hosted, OffHost: forwarded, tools: e.Tools,
			})
		}
	}
	return models, err
}

// isEmbeddingModel guesses from the name, since most lists do not say which models cannot chat.
func isEmbeddingModel(name string) bool {
	name = strings.ToLower(name)
	return strings.Contains(name, "embed") || strings.Contains(name, "rerank")
}

// choose finds a model that runs on this machine. The usual ports are tried only if the config offers none.
func (c *Catalog) choose(ctx context.Context) (*Model, error) {
	var notes []string
	for _, id := range slices.Sorted(maps.Keys(c.cfg.Providers)) {
		if _, err := c.server(id, egress.Discovery); err != nil {
			notes = append(notes, fmt.Sprintf("Passed over: %v.", err))
		}
	}
	for _, configured := range []bool{true, false} {
		surveys := surveyHost(ctx, c.servers(configured, !configured))
		surveys = slices.DeleteFunc(surveys, func(s survey) bool {
			note := c.otherUsersServer(s)
			if note != "" {
				notes = append(notes, note)
			}
			return note != ""
		})
		if m := c.best(ctx, surveys); m != nil {
			return m, nil
		}
		for _, s := range surveys {
			if note := s.note(); note != "" {
				notes = append(notes, note)
			}
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, hint.With(&NoModelError{}, strings.Join(append(notes, c.Advice(ctx)), "\n"))
}

// note says why a provider that the user may have expected gave no model.
func (s survey) note() string {
	remote := slices.IndexFunc(s.models, func(l Listing) bool { return l.OffHost })
	switch {
	case remote >= 0:
		return fmt.Sprintf("%s is on another host, so it is used only if you name it with -m.",
			printable.Line(s.models[remote].Ref()))
	case s.server.offHost:
		return ""
	case s.err == nil:
		return fmt.Sprintf("%s is running at %s, but has no chat model that the config allows.",
			s.server.id, s.server.root)
	case s.server.configured, errors.As(s.err, new(*egress.RefusedError)), !down(s.err) && unanswered(s.err):
		return fmt.Sprintf("Passed over %s: %v.", s.server.id, s.err)
	}
	return ""
}

// best opens the candidates in order of preference until one can call tools.
func (c *Catalog) best(ctx context.Context, surveys []survey) *Model {
	var candidates []Listing
	for _, s := range surveys {
		if !down(s.err) {
			candidates = append(candidates, s.models...)
		}
	}
	first := func(a, b bool) int {
		switch {
		case a == b:
			return 0
		case a:
			return -1
		}
		return 1
	}
	slices.SortStableFunc(candidates, func(a, b Listing) int {
		return cmp.Or(first(a.declared, b.declared), first(a.Loaded, b.Loaded), first(a.tools, b.tools))
	})
	var fallback *Model
	for _, l := range candidates {
		s, err := c.server(l.Provider, egress.Model)
		if err != nil || l.OffHost || isEmbeddingModel(l.Model) || s.permits(l.Model) != nil {
			continue
		}
		f, err := s.inspect(ctx, l.Model)
		if err != nil || f.details.Remote || f.details.NoChat {
			continue
		}
		if !f.details.NoTools {
			return s.open(l.Model, f)
		}
		fallback = cmp.Or(fallback, s.open(l.Model, f))
	}
	return fallback
}
