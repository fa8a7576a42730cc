package policy

import (
	"slices"

	"ambit/internal/policy/effect"
	"ambit/internal/policy/look"
	"ambit/internal/policy/shell"
)

const noteLooks = "it only looks"

// DecideLook judges the command of a look, whose program is the file at path. Its words may begin with sudo.
func (p *Policy) DecideLook(l look.Look, path string) Verdicts {
	own := p.DecideExec([]string{l.Program, path}, l.Args)
	if own.Action == Allow && own.Grant == nil {
		own.Note = noteLooks
	}
	if l.Sudo == nil {
		return Verdicts{own}
	}
	outer := shell.Command{Words: slices.Concat(l.Sudo, []string{l.Program}, l.Args)}
	verdicts := slices.DeleteFunc(p.DecideSudoLook(outer, shell.Command{Words: outer.Words[len(l.Sudo):]}),
		func(v Verdict) bool { return v.Deferred })
	if own.Action != Allow {
		verdicts = append(verdicts, own)
	}
	return verdicts
}

// DecideSudoLook judges a sudo command, and the look inside it. The last verdict is on looking as root. That changes
// nothing, so it is not guarded, and a deny of changes or connections does not stand in its way.
func (p *Policy) DecideSudoLook(outer, inner shell.Command) (verdicts Verdicts) {
	for i, c := range []shell.Command{outer, inner} {
		r := commandRequest(effect.Bash, c)
		v := p.judge(&query{Request: &r})
		if i > 0 && verdicts[0].Action == Allow && !verdicts[0].Rule.CatchAll() { // One rule serves for both.
			if specific := p.specificOnly(&r); specific.Action == Allow {
				break
			}
		}
		v.Deferred = v.Action == Ask && v.Rule.When == LookFirst
		verdicts = append(verdicts, p.grant(v))
	}
	r := commandRequest(effect.SudoLook, outer)
	v := p.sudoLookRule(p.layers, r).verdict(&r)
	for _, ceiling := range p.ceilings {
		v = stricter(v, p.sudoLookRule(ceiling, r).verdict(&r))
	}
	return append(verdicts, p.grant(v))
}

// sudoLookRule returns the rule of s that decides about looking as root, or nil. A rule that would decide about the
// same sudo command outside the sandbox counts too.
func (p *Policy) sudoLookRule(s *stack, r Request) *rule {
	own := p.lastMatch(s, &query{Request: &r})
	r.Permission = effect.Unconfined
	naming := p.ruleNaming(s, &r, "sudo")
	if naming == nil {
		return own
	}
	if own != nil && own.name == string(effect.SudoLook) && !own.layer.Default {
		later := slices.Index(s.rules, own) > slices.Index(s.rules, naming) && !own.layer.Untrusted
		if own.Action > naming.Action || later && (naming.catchAll || naming.Action != Deny) {
			return own
		}
	}
	return naming
}

// DecideLookSocket returns the specific denies of a socket that a look would use.
func (p *Policy) DecideLookSocket(r Request) Verdicts { return Verdicts{p.specificOnly(&r)}.With(Deny) }

// similarLooks is the prefix of the grant for looks like the one in r, or "".
func similarLooks(r *Request) string {
	if l, ok := look.Parse(r.Command.Words); ok {
		return l.Similar() + " "
	}
	return ""
}
