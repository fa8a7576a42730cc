package gate

import (
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// Unanswered is a question that nobody could answer.
type Unanswered struct {
	Asks policy.Verdicts
	// Outside are patterns for what its command is to change outside the project. A bash rule does not open those.
	Outside []string
}

func (p *activeCall) noteUnanswered(q Question) {
	if p.gate.unanswered.Load() == nil {
		p.gate.unanswered.CompareAndSwap(nil, &Unanswered{Asks: q.Asks, Outside: p.outsidePatterns(q)})
	}
}

// outsidePatterns returns patterns for the places that the line's file tools name. For any other program, they are for
// the folder in which it paused.
func (p *activeCall) outsidePatterns(q Question) (patterns []string) {
	if p.command == nil || p.hasFolderRules() {
		return nil
	}
	line := p.line()
	tools := slices.DeleteFunc(slices.Clone(line.parts), func(p part) bool {
		return !p.writes && !p.WorksBesideFiles()
	})
	covers := coversOf(effect.Changes, line.named(tools, effect.Changes))
	if len(tools) == 0 {
		covers = p.shownCovers(q.Asks, q.Running)
	}
	for _, place := range p.words().distinct(covers, effect.Changes) {
		name := place.Name
		if fspath.Within(name, p.call.Policy.Spec().Site.Root) || name == "/" || hasWildcard(name) {
			continue
		}
		if place.Reach == effect.Exactly || place.Reach == effect.Beneath {
			patterns = append(patterns, name)
		}
		if place.Reach != effect.Exactly && (isFolder(name) || !exists(name)) {
			patterns = append(patterns, name+"/*")
		}
	}
	all := slices.Clone(patterns)
	return slices.DeleteFunc(patterns, func(pattern string) bool {
		return slices.ContainsFunc(all, func(other string) bool {
			folder, wide := strings.CutSuffix(other, "*")
			return wide && other != pattern && strings.HasPrefix(pattern, folder)
		})
	})
}

// hasFolderRules reports a deny or a specific ask of the operator's, which a later allow for a whole folder could lift.
func (p *activeCall) hasFolderRules() bool {
	return slices.ContainsFunc(p.call.Policy.Spec().Layers, func(layer policy.Layer) bool {
		return !layer.Default && slices.ContainsFunc(layer.Rules, func(r policy.Rule) bool {
			binds := r.Action == policy.Deny || r.Action == policy.Ask && !r.CatchAll()
			return binds && policy.Match(string(policy.Canonical(r.Permission)), string(effect.External))
		})
	})
}
