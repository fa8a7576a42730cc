package policy

import (
	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
)

// Remote describes the defaults of a front end whose operator is away from the host.
type Remote struct {
	// Restrict asks for every folder but the project, Temp, Also, config folders (to read) and toolchain caches.
	Restrict bool
	Temp     string
	Also     []string
}

// Defaults is the layer right above the built-in one. Credential stores, guarded files and look first still ask.
func (r Remote) Defaults(site Site) Layer {
	layer := Layer{Name: "the Discord bridge's defaults", Default: true, Firm: r.Restrict}
	layer.Rules = each(effect.Edit, Allow, "*")
	for _, s := range parseStores(credentialStores, site.Home) {
		layer.Rules = append(layer.Rules, builtIn(effect.Edit, s.pattern, Ask))
	}
	layer.Rules = append(layer.Rules, r.folders(site)...)
	source := Source{File: "built-in for Discord"}
	if r.Restrict {
		source.File = "--restrict-directories"
	}
	for i := range layer.Rules {
		layer.Rules[i].Source = source
	}
	return layer
}

func (r Remote) folders(site Site) []Rule {
	if !r.Restrict {
		return each(effect.External, Allow, "*")
	}
	rules := each(effect.External, Ask, "*")
	if r.Temp != "/" && !fspath.Within(r.Temp, site.Root) {
		rules = append(rules, beneath(effect.External, Allow, r.Temp)...)
		if fspath.Within(site.Home, r.Temp) { // a home folder is not temporary, wherever it is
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
	return append(rules, beneath(effect.External, Allow, r.Also...)...)
}
