package policy

import (
	"path"
	"reflect"
	"slices"

	"ambit/internal/policy/effect"
	"ambit/internal/policy/perimeter"
)

// A Site is the facts about this host and project that verdicts depend on. Paths are real and absolute.
type Site struct {
	Home        string
	Root        string   // the project
	GitDirs     []string // the repository's own folders; none outside git
	Worktrees   []string // other checkouts of the project that the work is about
	GitSources  []string // other files and folders that git takes config or hooks from
	Data        string   // ambit's data folder
	Output      string   // the folder for saved output, if it is not in Data
	Binary      string   // ambit itself
	ConfigPaths []string // where config is read from, outside the project
	KeyFiles    []string // patterns for the other files and folders that are closed to the agent
	Caches      []MovedCache
	Toolchains  []string // installation folders of the programs on PATH
	Skills      []string // the folders of the skills that were loaded
	SSHAgent    string   // the socket to which SSH_AUTH_SOCK leads, if it is set
	Kernel      Kernel
}

// Kernel says which kinds of rule the kernel enforces on a running command.
type Kernel struct {
	Files, Programs, Network, Signals bool
}

// All reports whether no effect of a command goes unseen.
func (k Kernel) All() bool { return k.Files && k.Programs && k.Network && k.Signals }

// A Spec is all that a Policy is made of. It is plain data, so the sandbox's supervisor can hold a copy.
type Spec struct {
	Site     Site
	Layers   []Layer // lowest first
	Ceilings []Ceiling
	Grants   []Grant
	Edition  string // names the signed policy among them, if there is one
	// Links is a slice and not a map, so that a Spec always encodes to the same bytes. The sandbox compares policies by
	// those bytes.
	Links []Link

	Perimeter perimeter.Perimeter
	// Locate says where a host and port lead, with no packet sent. The supervisor's copy lacks it.
	Locate func(hostPort string) []perimeter.Place
}

// A Link is where a pattern's fixed prefix led, if elsewhere.
type Link struct{ Name, Real string }

// A Ceiling is layers that are evaluated by themselves, and can only make a verdict stricter.
type Ceiling []Layer

// SeparateCeilings makes a ceiling of each layer.
func SeparateCeilings(layers ...Layer) []Ceiling {
	ceilings := make([]Ceiling, len(layers))
	for i, layer := range layers {
		ceilings[i] = Ceiling{layer}
	}
	return ceilings
}

// A Policy decides requests. It never changes, so it is safe for concurrent use.
type Policy struct {
	spec     Spec
	site     *Site
	resolve  func(string) string
	layers   *stack
	ceilings []*stack

	guarded, needed, cached, closed *stack // the fixed lists, as rules

	stores  storeIndex
	folders *folderCache
}

// New compiles spec. The function realPath says where an absolute path leads;
// if it is nil, spec.Links does.
func New(spec Spec, realPath func(string) string) *Policy {
	p := &Policy{spec: spec, folders: new(folderCache)}
	p.site = &p.spec.Site
	p.spec.Links = slices.Clip(spec.Links)
	links := map[string]string{}
	for _, link := range spec.Links {
		links[link.Name] = link.Real
	}
	p.resolve = func(name string) string {
		resolved, known := links[name]
		if !known {
			if resolved = path.Clean(name); realPath != nil {
				resolved = realPath(name)
			}
			if resolved != name {
				links[name], p.spec.Links = resolved, append(p.spec.Links, Link{name, resolved})
			}
		}
		return resolved
	}
	p.stores = indexStores(p.site.Home, p.resolve)
	p.layers = p.stack(spec.Layers...)
	for _, ceiling := range spec.Ceilings {
		p.ceilings = append(p.ceilings, p.stack(ceiling...))
	}
	p.guarded, p.closed = p.stack(guardedFiles(p.site)), p.stack(closedFiles(p.site))
	p.needed, p.cached = p.stack(neededByPrograms(p.site)), p.stack(toolchainCaches(p.site))
	return p
}

// Spec returns what p was made of. New(p.Spec(), nil) decides as p does.
func (p *Policy) Spec() Spec { return p.spec }

// Sharing returns a copy of p that shares memory with other wherever the two compiled to the same thing. That is nearly
// all of a policy, and it matters because a process may hold hundreds.
func (p *Policy) Sharing(other *Policy) *Policy {
	if other == nil {
		return p
	}
	q := *p
	q.site, q.resolve = &q.spec.Site, nil // Nothing may point into p, so that it can be freed.
	share(&q.spec.Layers, other.spec.Layers)
	share(&q.layers, other.layers)
	share(&q.guarded, other.guarded)
	share(&q.needed, other.needed)
	share(&q.cached, other.cached)
	share(&q.closed, other.closed)
	share(&q.stores, other.stores)
	return &q
}

func share[T any](own *T, other T) {
	if reflect.DeepEqual(*own, other) {
		*own = other
	}
}

// WithGrants returns p with these Always answers in place of its own.
func (p *Policy) WithGrants(grants []Grant) *Policy {
	q := *p
	q.spec.Grants = slices.Clone(grants)
	return &q
}

// Decide judges one request. A path outside the project gets a second verdict, for external_directory.
func (p *Policy) Decide(r Request) Verdicts {
	switch r.Permission {
	case effect.Read, effect.Edit:
		return append(p.decideFile(&r), p.decideMounted(&r)...)
	case effect.External:
		return Verdicts{p.grant(p.decideExternal(&r, effect.Read))}
	case effect.Unconfined:
		if r.Confined {
			return Verdicts{p.decideElevating(&r)}
		}
		r.needsProgram = true
		return Verdicts{p.grant(p.decideLeaving(&r, elevator(r.Command)))}
	case effect.WebFetch:
		return p.decideFetch(&r)
	case effect.Network:
		return Verdicts{p.grant(p.decideNetwork(&r))}
	}
	return Verdicts{p.grant(p.judge(&query{Request: &r}))}
}

// judge is the verdict of the layers, made stricter by each ceiling.
func (p *Policy) judge(q *query) Verdict {
	v := p.verdict(p.layers, q)
	if v.Action == 0 { // only a Spec without the defaults leaves a request unmatched
		v.Action, v.Note = Ask, "no rule matches"
	}
	for _, ceiling := range p.ceilings {
		v = stricter(v, p.verdict(ceiling, q))
	}
	return v
}

// stricter prefers the later verdict among equal asks, so that a ceiling's is never lifted as a default would be.
func stricter(a, b Verdict) Verdict {
	if b.Action > a.Action || b.Action == Ask && a.Action == Ask && (b.PersonOnly || !a.PersonOnly) {
		return b
	}
	return a
}

// verdict is what one stack says. Its Action is zero if no rule matches.
func (p *Policy) verdict(s *stack, q *query) Verdict {
	winner := p.lastMatch(s, q)
	v := winner.verdict(q.Request)
	if winner == nil || q.waives == nil || !winner.catchAll || winner.Action == Allow {
		return v
	}
	why := q.waives(winner)
	if why == "" {
		return v
	}
	// The catch-all is waived, but an earlier specific rule that it overrode still applies.
	specific := *q
	specific.skips = func(c *rule) bool { return c.catchAll && c.Action != Allow }
	if hidden := p.lastMatch(s, &specific); hidden != nil && hidden.Action != Allow {
		if hidden.Action <= v.Action {
			v = hidden.verdict(q.Request)
		}
		return v
	}
	v.Action, v.PersonOnly, v.Note = Allow, false, why
	return v
}

func (c *rule) verdict(r *Request) Verdict {
	if c == nil {
		return Verdict{Request: *r}
	}
	return Verdict{
		Request: *r, Action: c.Action, Rule: c.Rule, Layer: c.layer.Name,
		PersonOnly: c.layer.Managed && c.Action == Ask, builtIn: c.layer.Default, firm: c.layer.Firm,
		managed: c.layer.Managed,
	}
}

// Matching lists every rule that matches r, lowest first and ceilings last.
func (p *Policy) Matching(r Request) []Rule {
	var found []Rule
	q := &query{Request: &r, access: effect.Read}
	for _, s := range append([]*stack{p.layers}, p.ceilings...) {
		for _, c := range s.rulesFor(r.Permission) {
			matches := q.admits(c) && (c.matches(p.subject(&r, r.Resource)) || p.matchesOtherwise(c, q))
			if matches && !slices.Contains(found, c.Rule) {
				found = append(found, c.Rule)
			}
		}
	}
	return found
}

// DeniesAll reports whether no request for the permission can be allowed.
func (p *Policy) DeniesAll(permission effect.Permission) bool {
	return p.layers.deniesAll(permission) ||
		slices.ContainsFunc(p.ceilings, func(s *stack) bool { return s.deniesAll(permission) })
}
