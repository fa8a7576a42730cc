package policy

import (
	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
)

// ChatDefaults are the defaults of a session that is run from a chat, whose operator is away from the host.
type ChatDefaults struct {
	Service string // the chat's name, for where a rule's source is shown
	// Restrict asks for every folder but the project, Temp, Also, config folders (to read) and toolchain caches.
	Restrict bool
	Temp     string
	Also     []string
}

// Layer goes right above the built-in one. Credential stores, guarded files and look first still ask.
func (c ChatDefaults) Layer(site Site) Layer {
	layer := Layer{Name: "the " + c.Service + " bridge's defaults", Default: true, Firm: c.Restrict}
	layer.Rules = each(effect.Edit, Allow, "*")
	for _, s := range parseStores(credentialStores, site.Home) {
		layer.Rules = append(layer.Rules, builtIn(effect.Edit, s.pattern, Ask))
	}
	layer.Rules = append(layer.Rules, c.folders(site)...)
	source := Source{File: "built-in for " + c.Service}
	if c.Restrict {
		source.File = "--restrict-directories"
	}
	for i := range layer.Rules {
		layer.Rules[i].Source = source
	}
	return layer
}

func (c ChatDefaults) folders(site Site) []Rule {
	if !c.Restrict {
		return each(effect.External, Allow, "*")
	}
	rules := each(effect.External, Ask, "*")
	if c.Temp != "/" && !fspath.Within(c.Temp, site.Root) {
		rules = append(rules, beneath(effect.External, Allow, c.Temp)...)
		if fspath.Within(site.Home, c.Temp) { // a home folder is not temporary, wherever it is
			rules = append(rules, beneath(effect.External, Ask, site.Home)...)
		}
	}
	for _, rule := range beneath(effect.External, Allow, site.ConfigPaths...) {
		rules = append(rules, rule.when(Reading))
	}
	for _, cache := range toolchainCaches(&site).Rules {
		rule := builtIn(effect.External, cache.Pattern, Allow)
		rule.Folder = cache.Folder
		rules = append(rules, rule.when(cache.When))
		if cache.When == Creating {
			rules = append(rules, rule.when(Reading))
		}
	}
	return append(rules, beneath(effect.External, Allow, c.Also...)...)
}
