package provider

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/model/openai"
	"ambit/internal/model/wire"
	"ambit/internal/text/hint"
)

// A server is a provider with its address and key worked out.
type server struct {
	id         string
	cfg        *config.Config
	dialer     *egress.Dialer
	purpose    egress.Purpose
	models     map[string]config.Model
	protocol   protocol
	vendor     openai.Vendor
	api        wire.Endpoint       // as protocol wants it
	compatible wire.Endpoint       // as Chat Completions wants it
	messages   wire.Endpoint       // as Messages wants it
	families   map[string]protocol // as in a preset
	root       wire.Endpoint       // the same server without /v1, where native APIs are
	variant    string              // of the model that is being opened
	tells      bool                // as in a preset
	catalogued bool                // the catalogue decides which API each model gets
	offHost    bool
	configured bool
	hosted     bool // a preset service at its own address, so there is nothing to probe
}

func configError(next, format string, args ...any) error {
	return hint.With(&ConfigError{fmt.Errorf(format, args...)}, next)
}

// server works out a provider's address and key. It makes no request.
func (c *Catalog) server(id string, purpose egress.Purpose) (*server, error) {
	settings, configured := c.cfg.Providers[id]
	known := c.preset(id)
	if err := c.cfg.ProviderAllowed(id); err != nil {
		return nil, &ConfigError{err}
	}
	if id == config.HubProvider && settings.BaseURL == "" {
		return nil, configError("Enrol it with `ambit hub enrol URL`.",
			"the provider %q is a hub's gateway, and this host is not enrolled", id)
	}
	if !configured && known.id == "" {
		return nil, c.unknown(id)
	}
	s := &server{
		id: id, cfg: c.cfg, dialer: c.dialer, purpose: purpose, models: settings.Models, configured: configured,
	}
	var err error
	if s.protocol, s.vendor, err = protocolForPackage(id, settings.Package, known); err != nil {
		return nil, err
	}
	address := cmp.Or(settings.BaseURL, known.baseURL)
	azure := id == azureID || path.Base(settings.Package) == azureID
	if azure {
		if address, err = c.azureBase(settings); err != nil {
			return nil, err
		}
	}
	base, err := parseBase(id, address)
	if err != nil {
		return nil, err
	}
	s.offHost = settings.Gateway || !egress.OnHost(base.Hostname())
	s.hosted = known.keyVars != nil && strings.HasPrefix(known.baseURL+"/", base.Scheme+"://"+base.Host+"/") ||
		id == azureID && inAzure(base)
	switch {
	case s.protocol == messagesAPI && !strings.HasSuffix(base.Path, "/v1"): // Anthropic's own clients add it
		base.Path += "/v1"
	case s.vendor == openai.Google && strings.HasSuffix(base.Path, "/v1beta"):
		base.Path += "/openai"
	}
	key, keyHint, err := c.key(s, &settings, known)
	if err != nil {
		return nil, err
	}
	if settings.Gateway {
		keyHint = "`ambit hub status` shows how this host stands. " +
			"If it was revoked, enrol again with a new token: `ambit hub enrol URL`."
	}
	header, err := headers(id, key, settings.Headers)
	if err != nil {
		return nil, err
	}
	if known.affinity != "" && header.Get(known.affinity) == "" {
		header.Set(known.affinity, rand.Text())
	}
	if settings.Package == "" {
		s.families, s.catalogued = known.families, s.hosted && !azure
	}
	s.tells = known.tells
	e := wire.Endpoint{
		HTTP:     c.dialer.ClientTrusting(purpose, settings.CA),
		Base:     base,
		Provider: id,
		KeyHint:  keyHint,
		Idle:     settings.IdleTimeout,
	}
	s.api, s.compatible = authorise(e, s.protocol, azure, key, header), authorise(e, chatAPI, azure, key, header)
	s.messages = authorise(e, messagesAPI, azure, key, header)
	if known.messagesURL != "" && base.String() == known.baseURL {
		s.messages.Base, _ = url.Parse(known.messagesURL)
	}
	s.root, s.root.Base = s.api, new(*base)
	s.root.Base.Path = strings.TrimSuffix(strings.TrimSuffix(base.Path, "/v1"), "/api")
	return s, nil
}

// unknown is the error for a provider with no address.
// opencode may well have had one, from the catalogue that it downloads.
func (c *Catalog) unknown(id string) error {
	var ids []string
	for _, p := range presets() {
		ids = append(ids, p.id)
	}
	next := fmt.Sprintf(`If it has an OpenAI-compatible API, add to your own config: `+
		`"provider": {%q: {"options": {"baseURL": "https://HOST/v1"}}}`, id)
	if c.keys[id] != "" {
		return configError(next, "provider %q has a stored key, but ambit has no address for it", id)
	}
	next += "\nThese need no address: " + strings.Join(ids, ", ") + "."
	return c.explainMissingKey(id, configError(next, "unknown provider %q", id), next)
}

func parseBase(id, text string) (*url.URL, error) {
	const next = "Set its baseURL in the config to a URL such as http://127.0.0.1:8080/v1."
	if text == "" {
		return nil, configError(next, "provider %q has no baseURL", id)
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, configError(next, "the baseURL of provider %q is not an http:// or https:// URL", id)
	}
	u.Path = strings.TrimRight(u.Path, "/")
	for _, call := range []string{"/chat/completions", "/messages", "/responses"} {
		u.Path = strings.TrimSuffix(u.Path, call)
	}
	return u, nil
}

// headers never quotes a value in an error, because any may be a secret.
func headers(id, key string, configured map[string]string) (http.Header, error) {
	header := http.Header{}
	if !httpguts.ValidHeaderFieldValue(key) {
		return nil, configError(fmt.Sprintf("Correct its apiKey in the config, or run `ambit auth login %s`.", id),
			"the key of provider %q holds a line break or control character", id)
	}
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		value := strings.TrimSpace(configured[name])
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, configError("Correct it in the config: a name is one word, and a value is one line.",
				"provider %q has an invalid header %q", id, name)
		}
		header.Set(name, value)
	}
	return header, nil
}

// looksLike reports whether the id or the port suggests a runtime, which is worth one more request.
func (s *server) looksLike(name, port string) bool {
	return s.api.Base.Port() == port || strings.Contains(strings.ReplaceAll(strings.ToLower(s.id), "-", ""), name)
}
