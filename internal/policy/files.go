package policy

import (
	"slices"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
)

// The reasons for which a catch-all does not stop a command.
const (
	noteNeeded   = "any program needs this"
	noteCache    = "a toolchain's cache"
	noteServer   = "the session's own server"
	noteSkill    = "a loaded skill's folder"
	noteApproved = "the command itself was allowed"
)

func (p *Policy) decideFile(r *Request) Verdicts {
	if _, closed := p.lists(p.closed, r); closed {
		return Verdicts{Closed(*r, "ambit's own data and stored keys are never open to the agent")}
	}
	if folder := effect.UndoFolder(r.Resource); folder != "" {
		return Verdicts{closedForUndo(*r, folder)}
	}
	own := p.judge(&query{Request: r, access: r.Permission, waives: p.waiver(r, r.Permission)})
	secret := noSecret
	if r.Permission == effect.Read {
		own, secret = p.guardSecret(own)
	}
	allowed := own.Action == Allow
	if r.Permission == effect.Edit {
		own = p.guardFile(own)
	}
	var verdicts Verdicts
	if !p.inProject(r.Resource) {
		outside := p.decideExternal(r, r.Permission)
		if outside.Action == Ask && outside.builtIn && allowed && p.namesAbsolutely(r) {
			outside.Action, outside.Note = Allow, "an absolute rule allows this path"
		}
		if secret != noSecret {
			outside = p.guardOutside(outside, *r, secret)
		}
		verdicts = Verdicts{p.grant(own), p.grant(outside)}
	} else {
		verdicts = append(Verdicts{p.grant(own)}, p.decideWayIn(r)...)
	}
	if r.Permission == effect.Edit && r.TrustLevel == OnlyLooking && verdicts.Action() == Allow && !p.harmless(r) {
		verdicts = append(verdicts, p.Pause(*r))
	}
	return verdicts
}

// decideWayIn judges a link from outside into the project by the rules that name the link's path.
func (p *Policy) decideWayIn(r *Request) Verdicts {
	if i := slices.IndexFunc(r.Aliases, func(typed string) bool { return !p.inProject(typed) }); i >= 0 {
		way := Request{Permission: effect.External, Resource: r.Aliases[i], Folder: r.Folder, TrustLevel: r.TrustLevel}
		way.Changing = r.Changing || r.Permission == effect.Edit
		if v := p.specificOnly(&way); v.Action > Allow {
			return Verdicts{p.grant(v)}
		}
	}
	return nil
}

func (p *Policy) inProject(name string) bool {
	return fspath.Within(name, p.site.Root) ||
		slices.ContainsFunc(p.site.GitDirs, func(dir string) bool { return fspath.Within(name, dir) })
}

func (p *Policy) decideExternal(r *Request, access effect.Permission) Verdict {
	outside := *r
	outside.Permission, outside.Changing = effect.External, r.Changing || access == effect.Edit
	if access == effect.Read && fspath.Within(r.Resource, p.site.output()) {
		rule := builtIn(effect.External, p.site.output()+"/*", Allow)
		return Verdict{Request: outside, Action: Allow, Rule: rule, Layer: defaultsName}
	}
	q := &query{Request: &outside, access: access, waives: p.waiver(r, access)}
	holdsFile := func(dir string) bool { return fspath.Within(r.Resource, dir) }
	if access != effect.Read || !slices.ContainsFunc(p.site.Skills, holdsFile) {
		return p.judge(q)
	}
	// In a loaded skill's folder, only a ceiling's catch-alls apply.
	v := p.verdict(p.layers, &query{Request: &outside, access: access, waives: func(*rule) string { return noteSkill }})
	for _, ceiling := range p.ceilings {
		v = stricter(v, p.verdict(ceiling, q))
	}
	return v
}

// namesAbsolutely reports whether the user has allowed this path by an absolute pattern. A rule for editing covers
// reading too, but not the other way round.
func (p *Policy) namesAbsolutely(r *Request) bool {
	for _, permission := range []effect.Permission{r.Permission, effect.Edit} {
		as := *r
		as.Permission = permission
		c := p.lastMatch(p.layers, &query{Request: &as})
		if c != nil && c.Action == Allow && c.absolute && !c.layer.Default {
			return true
		}
	}
	return false
}

// specificOnly is the verdict if a specific rule decides r, and allow if not.
func (p *Policy) specificOnly(r *Request) Verdict {
	waives := func(*rule) string { return "no specific rule names it" }
	return p.judge(&query{Request: r, access: effect.Read, waives: waives})
}

// waiver returns a function that says why a catch-all does not stop this command, or "" if it does.
func (p *Policy) waiver(r *Request, access effect.Permission) func(*rule) string {
	if r.TrustLevel == NoCommand {
		return nil
	}
	return func(c *rule) string {
		// A bash rule lets a command run, read and connect. It does not say where it may make changes.
		changesOutside := c.name == string(effect.External) && access == effect.Edit && r.TrustLevel < FullyTrusted
		switch {
		case r.TrustLevel >= AllowedByCatchAll && c.Action == Ask && c.layer.Default && !c.layer.Firm &&
			!changesOutside:
			return noteApproved
		case p.isNeeded(r):
			return noteNeeded
		case r.Server >= OnlyLooking:
			return noteServer
		case p.isCache(r) && (access == effect.Read || c.Action != Deny || !c.covers(effect.Edit)):
			return noteCache
		case r.TrustLevel >= AllowedByRule && access == effect.Edit && c.Action == Ask && !c.layer.Managed &&
			p.inProject(r.Resource):
			return noteApproved
		}
		return ""
	}
}

// Pause is look first's question about the first effect of a command.
func (p *Policy) Pause(r Request) Verdict {
	return Verdict{Request: r, Action: Ask, Rule: lookFirst(), Layer: defaultsName, builtIn: true}
}

// Closed is the verdict on something that no rule or answer can open.
func Closed(r Request, why string) Verdict {
	rule := builtIn(r.Permission, r.Resource, Deny)
	return Verdict{Request: r, Action: Deny, Rule: rule, Layer: defaultsName, Note: why}
}

// DecideUnruled judges an effect that no rule can name: one on a process outside the command, or listening where
// only this host can connect. It asks unless a rule, or the person's own typing, has let the command run.
func (p *Policy) DecideUnruled(r Request) Verdict {
	v := p.Pause(r)
	if r.Permission == effect.Signal { // Only `ambit diagnose` has such a rule.
		skips := func(c *rule) bool { return c.name != string(effect.Signal) }
		if c := p.lastMatch(p.layers, &query{Request: &r, skips: skips}); c != nil && c.Action == Deny {
			return c.verdict(&r)
		}
	}
	if r.TrustLevel >= AllowedByCatchAll {
		v.Action, v.Note = Allow, noteApproved
	}
	return v
}
