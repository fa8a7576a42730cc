package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"

	"ambit/internal/policy/perimeter"
	"ambit/internal/text/hint"
)

// Load reads every layer. It fails with one or more *Error, or with an *UntrustedError.
func Load(o Options) (*Config, error) {
	l, err := newLoader(o)
	if err != nil {
		return nil, err
	}
	if l.unsigned != nil {
		return nil, l.unsigned
	}
	l.settleTrust()
	l.decode(l.origins)
	if len(l.errs) == 0 && len(l.grants) > 0 && o.Project == RequireTrust {
		return nil, l.untrusted()
	}
	cfg := l.build()
	if err := l.err(); err != nil {
		return nil, err
	}
	return cfg, nil
}

func (l *loader) settleTrust() {
	if project := l.project(); len(project) > 0 && l.Project != RestrictionsOnly {
		trusted := l.Project == TrustOnce || l.onRecord(project)
		for _, file := range project {
			file.trusted = trusted || l.installedByRoot(file)
		}
	}
}

// A loader is the state of one Load.
type loader struct {
	Options
	places  Places
	layout  layout
	origins []*origin // lowest layer first
	doc     document
	grants  []string // The settings that were withheld because the project is not trusted.

	policyRequired bool
	unsigned       error // why the signed policy that this host requires is not in force

	errs     []error
	failures int // may exceed len(errs)
	spent    int // bytes
	entries  int
	seen     map[fileID]bool
	included map[string]included
	keys     map[reflect.Type][]key

	seenCommands map[fileID]bool
}

func newLoader(o Options) (*loader, error) {
	places, layout, err := locate(o)
	if err != nil {
		return nil, err
	}
	l := blankLoader(o)
	l.places, l.layout = places, layout
	l.policyRequired = requiresPolicy(o.root)
	if l.policyRequired && o.FindPolicy == nil {
		return nil, errNotLookedFor
	}
	l.gather()
	return l, nil
}

func blankLoader(o Options) *loader {
	l := &loader{Options: o, seen: map[fileID]bool{}, included: map[string]included{}, keys: map[reflect.Type][]key{}}
	l.seenCommands = map[fileID]bool{}
	l.doc.Compaction.Auto = true
	l.doc.AgentMap = builtInAgents()
	return l
}

func (l *loader) report(err error) {
	if l.failures++; l.failures <= maxErrors {
		l.errs = append(l.errs, err)
	}
}

func (l *loader) err() error {
	if l.failures == 0 {
		return nil
	}
	errs := l.errs
	if more := l.failures - len(errs); more > 0 {
		errs = append(errs, fmt.Errorf("and %d more", more))
	}
	return hint.With(errors.Join(errs...),
		"Correct the config; `ambit policy check` tests it without running anything.")
}

// spend counts bytes against the limit, and reports whether it still holds.
func (l *loader) spend(name string, bytes int) bool {
	if l.spent <= maxTotalBytes && l.spent+bytes > maxTotalBytes {
		l.report(errorAt(name, 0, "the config, with all that it includes, is larger than the limit of %d MiB",
			maxTotalBytes>>20))
	}
	l.spent += bytes
	return l.spent <= maxTotalBytes
}

// decode takes the machine's files last, so that their settings win. Rules keep their origin's place.
func (l *loader) decode(origins []*origin) {
	for _, machine := range []bool{false, true} {
		for _, o := range origins {
			if (o.tier == machineTier) == machine {
				(&decoder{loader: l, origin: o}).value(o.tree, reflect.ValueOf(&l.doc).Elem())
			}
		}
	}
}

func (l *loader) build() *Config {
	doc := &l.doc
	doc.Places = l.places
	l.settleEphemeral()
	doc.Layers, doc.Ceilings = l.layers("", doc.Tools, doc.Rules)
	doc.Ceilings = append(doc.Ceilings, l.ranked(doc.Experimental.Policies.tools, doc.Policies.tools)...)
	doc.Ceilings = append(doc.Ceilings, l.ranked(doc.Experimental.Policies.skills, doc.Policies.skills)...)
	doc.Model, doc.SmallModel = string(doc.MainModel), string(doc.LesserModel)
	doc.Perimeter = perimeter.Perimeter(doc.Perimeters)
	doc.Share = cmp.Or(string(doc.Sharing), "manual")
	doc.Sandbox = cmp.Or(doc.Sandbox, SandboxAuto)
	doc.Providers = map[string]Provider{}
	for id, p := range doc.ProviderMap {
		doc.Providers[id] = p.merged()
	}
	doc.providerLimits = l.providerLimits()
	doc.MCP = l.mcpServers()
	doc.Agents = l.agents()
	doc.Commands, doc.skillFolders = l.commands(), l.skillFolders()
	doc.DefaultAgent = l.defaultAgent(doc.Agents)
	if !l.detached {
		doc.Instructions = l.instructions()
		l.addHub()
	}
	for _, o := range l.origins {
		if filepath.IsAbs(o.name) {
			doc.Files = append(doc.Files, o.name)
		}
	}
	for path := range l.included {
		doc.Included = append(doc.Included, path)
	}
	slices.Sort(doc.Included)
	told := map[Notice]bool{}
	doc.Notices = slices.DeleteFunc(doc.Notices, func(n Notice) bool {
		again := told[n]
		told[n] = true
		return again
	})
	cfg := doc.Config // a copy, so that the parsed files can be freed
	return &cfg
}
