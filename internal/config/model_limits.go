package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"ambit/internal/policy"
	"ambit/internal/text/hint"
)

// providerSpecs are the providers by id.
type providerSpecs map[string]provider

// read takes nothing but the restrictions from a file that is not trusted.
func (p *providerSpecs) read(d *decoder, n *node) {
	if d.origin.trusted {
		d.entries(n, reflect.ValueOf(p).Elem())
		return
	}
	d.withholdAll(n)
	grants := d.grants
	d.entries(n, reflect.ValueOf(new(providerSpecs)).Elem())
	d.grants = grants
}

// A modelScope says where a setting beneath a provider was written.
type modelScope struct {
	provider string
	model    string // empty if the setting is for all of the provider's models
	tier     tier
	source   policy.Source
}

func (d *decoder) modelScope(line int) modelScope {
	scope := modelScope{provider: d.expand(d.path[1], line), tier: d.origin.tier, source: d.source(line)}
	if len(d.path) > 3 && d.path[2] == "models" {
		scope.model = d.expand(d.path[3], line)
	}
	return scope
}

// A modelLimit is one file's blacklist, whitelist or disabled model. Each holds by itself, so no file lifts another's.
type modelLimit struct {
	modelScope
	key   string
	names []string
}

// modelList reads a blacklist or a whitelist into Config.modelLimits.
type modelList struct{}

func (*modelList) read(d *decoder, n *node) {
	limit := modelLimit{modelScope: d.modelScope(n.keyLine), key: n.key}
	for _, item := range items(n) {
		limit.names = append(limit.names, d.text(item))
	}
	d.doc.modelLimits = append(d.doc.modelLimits, limit)
}

// modelSwitch reads a model's "disabled", or its older "status", into Config.modelLimits.
type modelSwitch struct{}

func (*modelSwitch) read(d *decoder, n *node) {
	if n.key == "status" && d.text(n) == "deprecated" || n.key == "disabled" && d.boolean(n) {
		scope := d.modelScope(n.keyLine)
		d.doc.modelLimits = append(d.doc.modelLimits, modelLimit{scope, n.key, []string{scope.model}})
	}
}

// A servedName is the server's own name for a model, with the tier of the file that gave it.
type servedName struct {
	text string
	tier tier
}

func (s *servedName) read(d *decoder, n *node) { *s = servedName{d.text(n), d.origin.tier} }

// plainModel leaves out what a name may carry and still mean the same model:
// case, opencode's variant, Ollama's default tag and OpenRouter's routing suffixes.
func plainModel(name string) string {
	name, _, _ = strings.Cut(strings.ToLower(strings.TrimSpace(name)), "#")
	for {
		i := strings.LastIndexByte(name, ':')
		if i < 0 || !slices.Contains([]string{"latest", "nitro", "floor", "exacto"}, name[i+1:]) {
			return name
		}
		name = name[:i]
	}
}

func listsModel(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return policy.Match(plainModel(pattern), plainModel(name))
	})
}

// reaches reports whether a restriction on patterns, written in scope, applies to the model that a person calls name.
// An alias from a file of the same or a higher rank counts as a separate model. Any other alias is only a second name,
// and is restricted too.
func (c *Config) reaches(scope modelScope, patterns []string, name string) bool {
	models := c.Providers[scope.provider].Models
	entry, declared := models[name]
	served := name
	if entry.ID != "" {
		served = entry.ID
	}
	served = strings.Replace(served, ":online", "", 1) // OpenRouter's web search, on the same model
	if listsModel(patterns, name) {
		return true
	}
	if entry.ID != "" && entry.idTier <= scope.tier {
		return false
	}
	if listsModel(patterns, served) {
		return true
	}
	if declared && entry.ID == "" && entry.tier <= scope.tier {
		return false
	}
	for alias, other := range models {
		if other.ID != "" && listsModel(patterns, alias) && plainModel(other.ID) == plainModel(served) {
			return true
		}
	}
	return false
}

func (c *Config) forbids(limit modelLimit, name string) bool {
	if limit.key != "whitelist" {
		return c.reaches(limit.modelScope, limit.names, name)
	}
	entry := c.Providers[limit.provider].Models[name]
	redirected := entry.ID != "" && entry.idTier > limit.tier && !listsModel(limit.names, entry.ID)
	return redirected || !listsModel(limit.names, name)
}

// ModelAllowed returns an error that names the setting, if one forbids the model or its provider.
func (c *Config) ModelAllowed(provider, name string) error {
	name, _, _ = strings.Cut(name, "#") // A variant is the same model.
	if err := c.ProviderAllowed(provider); err != nil {
		return err
	}
	for _, limit := range c.modelLimits {
		if limit.provider == provider && c.forbids(limit, name) {
			err := fmt.Errorf("the model %s is forbidden by %q (%s)", quote(provider+"/"+name), limit.key, limit.source)
			return hint.With(err, "Choose another with -m; `ambit models` lists them.")
		}
	}
	return nil
}
