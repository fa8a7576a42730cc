package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"ambit/internal/egress"
	"ambit/internal/model"
	"ambit/internal/model/catalogue"
	"ambit/internal/model/ollama"
	"ambit/internal/model/openai"
	"ambit/internal/model/reliable"
	"ambit/internal/model/wire"
	"ambit/internal/text/hint"
)

// How long a server gets to describe itself.
const (
	probeTimeout = 2 * time.Second
	showTimeout  = 15 * time.Second // Ollama reads the model's file
)

// A probeResult is what a server said of itself and of one model.
type probeResult struct {
	adapter model.Client
	window  int
	details ollama.Details
	onward  *egress.Target // where the server forwards the model to, if it does
	gateway bool           // the server passes the model on to a hosted service, at an address that it does not tell
	// unsure: the server did not answer, so it may yet turn out to be Ollama, or the model to be remote.
	unsure bool
}

func (s *server) open(name string, f probeResult) *Model {
	m := &Model{
		Ref: s.id + "/" + name, Endpoint: s.api.String(), Window: f.window, Output: s.models[name].Output,
		OffHost: s.offHost || f.details.Remote || f.gateway || ollama.InCloud(s.served(name)),
		Blind:   s.models[name].Blind || f.details.Blind,
	}
	if s.variant != "" {
		m.Ref += "#" + s.variant
	}
	if f.onward != nil && *f.onward != (egress.Target{}) {
		m.Endpoint = f.onward.String() + ", by way of " + m.Endpoint
	}
	adapter := f.adapter
	if f.unsure {
		adapter = &lazyAdapter{server: s, name: name, offHost: m.OffHost}
	}
	m.Client = reliable.Wrap(reliable.WithImages(adapter, reliable.ImageRules{Blind: m.Blind, OffHost: m.OffHost}))
	if price := s.models[name].Price; price != nil {
		m.Client = priced{m.Client, *price}
	}
	return m
}

// served returns the server's own name for a model.
func (s *server) served(name string) string { return cmp.Or(s.models[name].ID, name) }

// unanswered reports whether err tells nothing about what kind of server it is.
func unanswered(err error) bool {
	if refusal, ok := errors.AsType[*wire.ServerError](err); ok {
		return refusal.Status == http.StatusTooManyRequests || refusal.Status >= http.StatusBadGateway
	}
	_, transient := errors.AsType[*wire.TransientError](err)
	return transient || down(err)
}

func down(err error) bool {
	_, unreachable := errors.AsType[*wire.UnreachableError](err)
	return unreachable || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// inspect is probe, and refuses a model that is forwarded past the perimeter.
func (s *server) inspect(ctx context.Context, name string) (probeResult, error) {
	f, err := s.probe(ctx, name)
	if err != nil {
		return f, err
	}
	if f.details.NoTools {
		f.adapter = reliable.WithToolsAsText(f.adapter)
	}
	f.onward = s.onward(ctx, name, f)
	f.adapter = perimeterClient{f.adapter, f.onward}
	if f.onward != nil {
		f.details.Remote = true
		err = s.admit(egress.WithOnward(ctx, *f.onward),
			fmt.Sprintf("the model %s/%s is forwarded to another host", s.id, name))
	}
	return f, err
}

// probe learns which API to use and the window, usually in one or two requests.
func (s *server) probe(ctx context.Context, name string) (probeResult, error) {
	limits := s.models[name]
	f := probeResult{window: limits.Context}
	var props openai.Props
	var listed openai.Entry
	if !s.hosted {
		probe, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		loaded, err := ollama.Loaded(probe, s.root)
		f.unsure = unanswered(err)
		if err == nil || !f.unsure && s.looksLike("ollama", "11434") {
			if routing, _ := s.cfg.Routing(s.id, name); routing != nil {
				return f, s.cannotRoute("Ollama's API")
			}
			native, showErr := s.inspectOllama(ctx, name, loaded)
			if showErr == nil {
				return native, nil
			}
			refusal, _ := errors.AsType[*wire.ServerError](showErr)
			if err == nil && refusal != nil && refusal.Status == http.StatusNotFound &&
				strings.Contains(refusal.Message, "model") {
				next := fmt.Sprintf("Get it with `ollama pull %s`, or choose one from `ambit models %s`.",
					s.served(name), s.id)
				return f, configError(next, "the model %q was not found on the Ollama at %s", s.served(name), s.root)
			}
			if err == nil { // it is Ollama, whatever went wrong, so /v1 is not safe
				native.unsure = true
				return native, nil
			}
		}
		if !f.unsure {
			props = openai.LlamaProps(probe, s.root)
		}
		if !f.unsure && (f.window == 0 || !s.offHost) {
			listed = s.listed(probe, s.served(name))
			f.window, f.gateway = cmp.Or(f.window, listed.Window, props.Window), listed.Forwarded()
		}
	}
	if s.hosted && f.window == 0 {
		f.window = s.hostedWindow(ctx, s.served(name))
	}
	f.adapter, f.details.NoTools = s.adapter(name, f.window), props.NoTools
	if listed.Cold && f.window == 0 && s.looksLike("lmstudio", "1234") {
		f.adapter = &lateWindow{Client: f.adapter, server: s, served: s.served(name)}
	}
	return f, nil
}

// inspectOllama returns a usable finding even with an error.
func (s *server) inspectOllama(ctx context.Context, name string, loaded []ollama.Entry) (probeResult, error) {
	ctx, cancel := context.WithTimeout(ctx, showTimeout)
	defer cancel()
	served, limits := s.served(name), s.models[name]
	details, err := ollama.Show(ctx, s.root, served)
	inUse := 0
	if i := slices.IndexFunc(loaded, func(e ollama.Entry) bool { return e.Is(served) }); i >= 0 {
		inUse = loaded[i].Window
	}
	window := details.Window(limits.Context, inUse)
	limits.Tuning = s.tuning(name)
	if details.NoThinking { // Ollama refuses to be asked
		limits.Tuning = model.Tuning{}
	}
	adapter := ollama.New(s.root,
		model.Options{Model: served, Window: window, Output: limits.Output, Tuning: limits.Tuning})
	return probeResult{adapter: adapter, window: window, details: details}, err
}

// hostedWindow asks the service if it is one that tells, and else goes by the catalogue.
func (s *server) hostedWindow(ctx context.Context, served string) int {
	if s.tells {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		if window := s.listed(ctx, served).Window; window > 0 {
			return window
		}
	}
	entry, _ := catalogue.Find(s.id, served)
	return cmp.Or(entry.Window, usualWindow(served))
}

// listed returns what the server's list says of a model, which may be nothing.
func (s *server) listed(ctx context.Context, served string) openai.Entry {
	entries, _ := s.listCompatible(ctx) // the window stays unknown
	for _, e := range entries {
		// llama-server answers to any name with its one model.
		llama := e.Owner == "llamacpp" && len(entries) == 1
		if llama || e.ID == served {
			return e
		}
	}
	return openai.Entry{}
}

func (s *server) listCompatible(ctx context.Context) ([]openai.Entry, error) {
	if s.looksLike("lmstudio", "1234") { // only its own list has windows, and says what is loaded
		if entries, err := openai.List(ctx, s.root, "api/v0/models"); err == nil {
			return entries, nil
		}
	}
	return openai.List(ctx, s.api, "models")
}

// lazyAdapter stands for a server that did not answer when it was opened.
// It asks again before each call, so that an Ollama that starts late is still used natively.
type lazyAdapter struct {
	server  *server
	name    string
	offHost bool // what the user was told

	mu      sync.Mutex
	decided model.Client
}

func (u *lazyAdapter) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	adapter, err := u.adapter(ctx)
	if err != nil {
		return model.Reply{}, err
	}
	return adapter.Stream(ctx, req, on)
}

func (u *lazyAdapter) adapter(ctx context.Context) (model.Client, error) {
	u.mu.Lock()
	decided := u.decided
	u.mu.Unlock()
	if decided != nil {
		return decided, nil
	}
	f, err := u.server.inspect(ctx, u.name)
	if err != nil {
		return nil, err
	}
	if (f.details.Remote || f.gateway) && !u.offHost {
		return nil, hint.With(fmt.Errorf("the model %q turns out to be forwarded to another host", u.name),
			"Nothing was sent. Start ambit again to use it as a remote model.")
	}
	if !f.unsure {
		u.mu.Lock()
		u.decided = f.adapter
		u.mu.Unlock()
	}
	return f.adapter, nil
}
