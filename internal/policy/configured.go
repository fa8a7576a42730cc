package policy

import "ambit/internal/policy/effect"

// Configured revises the verdict on a command that the config names, such as an MCP server's. A catch-all is meant for
// what a model types, so it does not apply here, unless it is the machine's.
func (p *Policy) Configured(v Verdict) Verdict {
	if v.Request.Permission != effect.Bash || v.PersonOnly || v.Guard != "" || !v.Rule.CatchAll() {
		return v
	}
	const why = "the config starts it"
	r := v.Request
	v = p.judge(&query{Request: &r, waives: func(c *rule) string {
		if c.layer.Managed {
			return ""
		}
		return why
	}})
	kernel := p.site.Kernel
	switch {
	case v.Action == Deny:
	case !kernel.Files && p.readOnly() || !kernel.Network && len(p.spec.Perimeter) > 0:
		v.Action, v.PersonOnly, v.strictAsk = Ask, true, true
		v.Note = "this host cannot hold a command to the limits in force"
	case v.Action == Allow:
		v.Rule, v.Note = builtIn(effect.Bash, r.Resource, Allow), why
	}
	return v
}

// ForCommands returns a key for the rules of p that apply to a running command. Two policies of one session with the
// same key restrict a command in the same way.
func (p *Policy) ForCommands() string {
	key := []byte(p.spec.Edition)
	for _, s := range append([]*stack{p.layers}, p.ceilings...) {
		before := len(key)
		for _, permission := range []effect.Permission{
			effect.Read, effect.Edit, effect.External, effect.Bash, effect.Network, effect.Unconfined,
		} {
			for _, c := range s.rulesFor(permission) {
				key = append(key, c.String()+c.Source.String()+"\n"...)
			}
		}
		if len(key) > before {
			key = append(key, 0)
		}
	}
	return string(key)
}
