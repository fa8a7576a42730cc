package gate

import (
	"path"
	"slices"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// everything is what the extra answer to a command's second question covers.
func everything() effect.Cover {
	return effect.Cover{Kind: effect.AnyKind, Place: effect.Place{Reach: effect.Anywhere}, Lifts: effect.OrdinaryAsks}
}

// shownCovers returns the kind and place of each ask. A no applies to exactly these. A yes may cover more.
func (p *activeCall) shownCovers(asks policy.Verdicts, running bool) (covers []effect.Cover) {
	// Before the start, a line's asks are about exactly the files that it names. An ask about a secret, such as a key,
	// is only ever about that one file.
	exact := !running && p.command != nil || slices.ContainsFunc(asks, policy.Verdict.Narrow)
	for _, v := range asks {
		if !v.Deferred || v.Guard != "" {
			covers = append(covers, p.call.Policy.CoverFor(v, exact))
		}
	}
	return covers
}

// yesCovers returns everything that yes covers. The argument shown is the result of shownCovers.
func (p *activeCall) yesCovers(shown []effect.Cover, running bool) []effect.Cover {
	if p.command == nil {
		return shown
	}
	line, covers := p.line(), slices.Clone(shown)
	if !running {
		return append(covers, p.startCovers(line.parts, true)...)
	}
	if slices.ContainsFunc(shown, func(c effect.Cover) bool { return c.Guarded }) {
		return covers
	}
	for _, c := range shown {
		for _, place := range line.named(line.parts, c.Kind) {
			covers = append(covers, effect.Cover{Kind: c.Kind, Place: place, Lifts: effect.CatchAlls, Rule: c.Rule})
		}
	}
	// cp and sed -i read before they write. The question names both, so that a plain command asks once.
	actors := line.actors(effect.Reads)
	if shown[0].Kind == effect.Reads && len(actors) == 1 && (actors[0].writes || actors[0].WorksBesideFiles()) {
		covers = append(covers, coversOf(effect.Changes, line.named(actors, effect.Changes))...)
	}
	return covers
}

// startCovers is what yes covers before a command starts: its changes in the project, its connections, and the places
// that it names. Without seen, it is for similar commands that the person has not seen, and covers less. A command that
// names hosts may then connect only to those. A command that only looks may change nothing, even if this line redirects
// it to a file.
func (p *activeCall) startCovers(parts []part, seen bool) (covers []effect.Cover) {
	line := p.line()
	acts := slices.ContainsFunc(parts, func(p part) bool { return !p.outside && !p.OnlyLooks() })
	if (acts || seen && line.redirects) && p.hasProject() {
		covers = p.projectCovers()
	}
	anywhere := effect.Place{Reach: effect.Anywhere}
	if acts && (seen || len(line.named(parts, effect.Connects)) == 0) {
		// A network rule that the operator wrote still asks. Otherwise it would have no effect.
		covers = append(covers, effect.Cover{Kind: effect.Connects, Place: anywhere},
			effect.Cover{Kind: effect.Listens, Place: anywhere})
	}
	for _, kind := range []effect.Kind{effect.Changes, effect.Reads, effect.Connects, effect.Signals} {
		covers = append(covers, coversOf(kind, line.named(parts, kind))...)
	}
	if !seen {
		covers = slices.DeleteFunc(covers, anyProcess)
	}
	// Under "*": "ask" every program would pause at its first file. A rule that names reading still asks.
	root := effect.Place{Name: p.call.Policy.Spec().Site.Root, Reach: effect.Beneath}
	inside := slices.ContainsFunc(parts, func(p part) bool { return !p.outside })
	if v, asks := line.readAsk(root); asks && inside && v.General() && v.Rule.Permission == "*" {
		covers = append(covers, coversOf(effect.Reads, []effect.Place{root})...)
	}
	return covers
}

// hasProject is false in a folder of unrelated things, such as the home, unless the rules let it be changed anyway.
// There, an answer covers only the places that the line names.
func (p *activeCall) hasProject() bool {
	rules := p.call.Policy
	root := rules.Spec().Site.Root
	anyFile := policy.Request{
		Permission: effect.Edit, Resource: path.Join(root, "…"), TrustLevel: policy.AllowedByAnswer,
	}
	return !rules.Broad(root) || rules.Decide(anyFile).Action() == policy.Allow
}

// projectCovers are for changes in the project, and in a repository's folders that lie outside it.
func (p *activeCall) projectCovers() []effect.Cover {
	site := p.call.Policy.Spec().Site
	places := []effect.Place{{Name: site.Root, Reach: effect.Beneath}}
	for _, dir := range site.GitDirs {
		if !fspath.Within(dir, site.Root) {
			places = append(places, effect.Place{Name: dir, Reach: effect.Beneath})
		}
	}
	return coversOf(effect.Changes, places)
}

func coversOf(kind effect.Kind, places []effect.Place) []effect.Cover {
	covers := make([]effect.Cover, len(places))
	for i, place := range places {
		covers[i] = effect.Cover{Kind: kind, Place: place, Lifts: effect.CatchAlls}
	}
	return covers
}
