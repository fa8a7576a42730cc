package provider

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"ambit/internal/model"
	"ambit/internal/model/anthropic"
	"ambit/internal/model/catalogue"
	"ambit/internal/model/openai"
	"ambit/internal/model/responses"
	"ambit/internal/model/wire"
)

// A protocol is the API that a server speaks. Ollama's is found by asking.
type protocol uint8

const (
	chatAPI protocol = iota
	messagesAPI
	responsesAPI
)

// protocolForPackage reads the name of the package that opencode would use. Without one, the preset decides.
func protocolForPackage(id, pkg string, known preset) (protocol, openai.Vendor, error) {
	has := func(word string) bool { return strings.Contains(pkg, word) }
	switch {
	case pkg == "":
		return known.protocol, known.vendor, nil
	case has("bedrock"), has("vertex"), has("google") && known.vendor != openai.Google:
		return 0, "", configError(
			"Use the server's OpenAI-compatible URL, with the package \"@ai-sdk/openai-compatible\".",
			"provider %q uses %q, an API that ambit does not speak", id, pkg)
	case has("anthropic"):
		return messagesAPI, "", nil
	case has("responses"), path.Base(pkg) == "openai", path.Base(pkg) == "azure":
		return responsesAPI, "", nil
	}
	for _, p := range presets() {
		if p.vendor != "" && has(string(p.vendor)) {
			return chatAPI, p.vendor, nil
		}
	}
	return chatAPI, known.vendor, nil
}

// authorise returns e with the key in the header that the API wants. Headers in the config win.
func authorise(e wire.Endpoint, p protocol, azure bool, key string, configured http.Header) wire.Endpoint {
	e.Header = configured.Clone()
	set := func(name, value string) { e.Header.Set(name, cmp.Or(configured.Get(name), value)) }
	if p == messagesAPI {
		set("Anthropic-Version", anthropic.Version)
	}
	switch {
	case key == "":
	case p == messagesAPI:
		set("X-Api-Key", key)
	case azure:
		set("Api-Key", key)
	default:
		set("Authorization", "Bearer "+key)
	}
	return e
}

// api is the catalogue's name for p.
func (p protocol) api() catalogue.API {
	return [...]catalogue.API{
		chatAPI: catalogue.Chat, messagesAPI: catalogue.Messages, responsesAPI: catalogue.Responses,
	}[p]
}

// cataloguedProtocol returns the API for a model in the catalogue: the provider's usual one, if the model has it.
func (s *server) cataloguedProtocol(name string) (p protocol, found bool, err error) {
	if !s.catalogued {
		return 0, false, nil
	}
	entry, found := catalogue.Find(s.id, s.served(name))
	if !found {
		return 0, false, nil
	}
	for _, p := range []protocol{s.protocol, responsesAPI, messagesAPI, chatAPI} {
		if slices.Contains(entry.APIs, p.api()) {
			return p, true, nil
		}
	}
	return 0, false, configError("Choose another model with -m. Most Gemini models work through the provider google.",
		"%s/%s is served only through the API %q, which ambit does not speak", s.id, name, entry.APIs[0])
}

func (s *server) protocolOf(name string) protocol {
	if p, found, _ := s.cataloguedProtocol(name); found { // permits has reported any error
		return p
	}
	for prefix, p := range s.families {
		if strings.HasPrefix(s.served(name), prefix) {
			return p
		}
	}
	return s.protocol
}

// adapter returns the client for any server but Ollama.
func (s *server) adapter(name string, window int) model.Client {
	o := model.Options{
		Model: s.served(name), Window: window, Output: s.models[name].Output, Tuning: s.tuning(name),
	}
	o.Routing, _ = s.cfg.Routing(s.id, name) // permits has reported any error
	vendor := s.vendor
	if !s.hosted {
		vendor = cmp.Or(vendor, openai.Unknown)
	}
	chat := openai.New(s.api, o, vendor)
	switch s.protocolOf(name) {
	case messagesAPI:
		return anthropic.New(s.messages, o)
	case responsesAPI:
		client := responses.New(s.api, o)
		if s.hosted {
			return client
		}
		return &fallingBack{first: client, second: chat}
	}
	return chat
}

// fallingBack uses Chat Completions with a server that is set up as OpenAI, but has no Responses API.
type fallingBack struct {
	first, second model.Client
	useSecond     atomic.Bool
}

func (f *fallingBack) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	if !f.useSecond.Load() {
		if reply, err := f.first.Stream(ctx, req, on); !NoSuchEndpoint(err) {
			return reply, err
		}
	}
	reply, err := f.second.Stream(ctx, req, on)
	if err == nil {
		f.useSecond.Store(true)
	}
	return reply, err
}

// priced applies the config's price to a reply for which the provider named none.
type priced struct {
	next  model.Client
	price model.Price
}

func (p priced) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	reply, err := p.next.Stream(ctx, req, on)
	if u := &reply.Usage; err == nil && !u.Priced {
		u.Cost, u.Priced = p.price.Of(*u)
	}
	return reply, err
}
