package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"ambit/internal/policy"
	"ambit/internal/text/hint"
)

// ParseRule reads a --permission flag: name:action, or name:pattern:action.
func ParseRule(flag string) (policy.Rule, error) {
	rule := policy.Rule{Pattern: "*", Source: policy.Source{File: "--permission"}}
	name, action, ok := strings.Cut(flag, ":")
	if i := strings.LastIndex(action, ":"); i >= 0 {
		rule.Pattern, action = action[:i], action[i+1:]
	}
	rule.Permission = strings.TrimSpace(name)
	var err error
	switch {
	case !ok:
		err = errors.New("it has no action")
	case rule.Pattern == "":
		err = errors.New("its pattern is empty")
	default:
		if err = CheckPermission(rule.Permission); err == nil {
			rule.Action, err = parseAction(strings.TrimSpace(action))
		}
	}
	if err != nil {
		return policy.Rule{}, hint.With(&Error{rule.Source, fmt.Sprintf("%s: %v", quote(flag), err)},
			"Write NAME:ACTION or NAME:PATTERN:ACTION, as in --permission 'bash:git *:allow'.")
	}
	return rule, nil
}

// rules are those of every file, each in the order written.
type rules map[*origin][]policy.Rule

func (r *rules) read(d *decoder, n *node) {
	switch n.kind {
	case scalar:
		r.add(d, "*", "*", n, n.line)
	case list:
		for _, item := range n.children {
			if s, ok := d.statement(item); ok && d.permission(s.Action.node, s.Action.text, s.Action.line) {
				r.add(d, s.Action.text, s.Resource.text, s.Effect.node, item.line)
			}
		}
	default:
		for _, child := range n.children {
			r.named(d, child)
		}
	}
}

// named reads `name: action` or `name: {pattern: action}`.
func (r *rules) named(d *decoder, n *node) {
	if _, err := parseAction(n.key); err == nil {
		d.fail(n.keyLine, `%q is an action, not a permission; write rules as "bash": {"rm *": %[1]q}`, n.key)
		return
	}
	if !d.permission(n, n.key, n.keyLine) {
		return
	}
	if n.kind != object {
		r.add(d, n.key, "*", n, n.keyLine)
		return
	}
	for _, child := range n.children {
		r.add(d, n.key, child.key, child, child.keyLine)
	}
}

// permission checks a name as written, once for all the rules in n.
func (d *decoder) permission(n *node, name string, line int) bool {
	if HasPlaceholder(name) && !d.origin.trusted {
		d.withholdAll(n)
		return false
	}
	if len(name) <= maxName {
		name = d.expand(name, line)
	}
	if err := CheckPermission(name); err != nil {
		d.fail(line, "%v", err)
		return false
	}
	if !governs(name) {
		d.notice(line, "ambit has no tool %s, so rules for it decide nothing", quote(name))
	}
	return true
}

// add takes a name and a pattern as written.
func (r *rules) add(d *decoder, name, pattern string, action *node, line int) {
	label := func() string { return name + " " + quote(pattern) }
	switch {
	case action.kind != scalar:
		d.fail(line, "%s needs allow, ask or deny, not %s", label(), action)
		return
	case strings.ContainsRune(pattern, utf8.RuneError):
		d.fail(line, "%s holds bytes that are not UTF-8; save the file as UTF-8", label())
		return
	case strings.ContainsAny(pattern, "\u00a0\u200b\ufeff") || strings.IndexAny(pattern, "“‘") == 0:
		// Pasted from a web page, it would look right and never match.
		d.fail(line,
			"%s holds a no-break space, an invisible character or curly quotes; "+
				"retype it, or write ? for a character that is meant", label())
		return
	case HasPlaceholder(action.text) && !d.origin.trusted:
		d.withhold(line, label()+": "+quote(action.text))
		return
	}
	parsed, err := parseAction(d.text(action))
	switch {
	case err != nil:
		d.fail(action.line, "%s: %v", label(), err)
	case parsed == policy.Allow && !d.origin.trusted:
		grant := fmt.Sprintf("allow %s %q", name, pattern)
		if len(d.path) > 2 {
			grant += " for agent " + quote(d.path[1])
		}
		d.withhold(line, grant)
	default:
		r.put(d, policy.Rule{
			Permission: d.expand(name, line), Pattern: d.expand(pattern, line), Action: parsed, Source: d.source(line),
		})
	}
}

func (r *rules) put(d *decoder, rule policy.Rule) {
	if *r == nil {
		*r = rules{}
	}
	(*r)[d.origin] = append((*r)[d.origin], rule)
}

// toolRules are the older form, {name: bool}.
type toolRules struct{ rules }

func (t *toolRules) read(d *decoder, n *node) {
	if !d.is(n, object, `an object such as {"bash": false}`) {
		return
	}
	// Here, unlike in `permission`, opencode takes these for edit. They overrule no other line about edits.
	aliases := []string{"write", "patch", "multiedit"}
	decided := slices.ContainsFunc(n.children, func(child *node) bool {
		return child.key == "edit" || slices.Contains(aliases, child.key) && strings.EqualFold(child.text, "false")
	})
	for _, child := range n.children {
		d.within(child.key, func() {
			if !d.permission(child, child.key, child.keyLine) {
				return
			}
			if HasPlaceholder(child.text) && !d.origin.trusted {
				d.withholdAll(child)
				return
			}
			action := &node{kind: scalar, line: child.line, text: "deny"}
			name := child.key
			if d.boolean(child) {
				action.text = "allow"
				if !decided && slices.Contains(aliases, name) {
					name = "edit"
				}
			}
			t.add(d, name, "*", action, child.keyLine)
		})
	}
}

// A statement is one entry of `permissions` or `policies`.
type statement struct {
	Action   part `key:"action" trust:"own"`
	Resource part `key:"resource" trust:"own"`
	Effect   part `key:"effect" trust:"own"`
}

type part struct{ *node }

func (p *part) read(d *decoder, n *node) {
	if p.node != nil {
		d.fail(n.line, "this rule has %q twice; give each rule an entry of its own", n.key)
	}
	if d.is(n, scalar, "text") {
		p.node = n
	}
}

func (d *decoder) statement(n *node) (s statement, ok bool) {
	if !d.is(n, object, "a list of {action, resource, effect}") {
		return s, false
	}
	// The parts are taken as written; the caller judges what they need.
	asWritten, before := *d.origin, d.failures
	asWritten.trusted = true
	(&decoder{d.loader, &asWritten, d.path}).fields(n, reflect.ValueOf(&s).Elem())
	for i, p := range []part{s.Action, s.Resource, s.Effect} {
		if p.node == nil && d.failures == before {
			d.fail(n.line, `this rule has no %q; write {"action": ..., "resource": ..., "effect": ...}`,
				[...]string{"action", "resource", "effect"}[i])
		}
	}
	return s, d.failures == before
}

// policies are opencode 2's hard limits. They never grant, so they need no trust.
// Each action has a list of its own, so that an allow for one lifts no deny for another.
type policies struct{ tools, skills, providers, integrations, logins, servers rules }

func (p *policies) read(d *decoder, n *node) {
	for _, item := range items(n) {
		s, ok := d.statement(item)
		if !ok {
			continue
		}
		if !d.origin.trusted && HasPlaceholder(s.Action.text+" "+s.Effect.text) {
			d.withholdAll(item)
			continue
		}
		rule := policy.Rule{Action: policy.Deny, Pattern: d.text(s.Resource.node), Source: d.source(item.line)}
		if d.choice(s.Effect.node, "allow", "deny") == "allow" {
			rule.Action = policy.Allow
		}
		p.add(d, d.text(s.Action.node), rule)
	}
}

func (p *policies) add(d *decoder, action string, rule policy.Rule) {
	line, used := rule.Source.Line, false
	// Before opencode 2.2.3, integration.use named servers, skills and plugins by a prefix.
	if kind, name, ok := strings.Cut(rule.Pattern, ":"); ok && policy.Match(action, "integration.use") {
		if slices.Contains([]string{"mcp", "skill", "plugin"}, kind) {
			action, rule.Pattern = kind+".use", name
		}
	}
	for name, list := range map[string]*rules{
		"mcp.use": &p.servers, "provider.use": &p.providers,
		"integration.use": &p.integrations, "integration.connect": &p.logins,
	} {
		if policy.Match(action, name) {
			list.put(d, rule)
			used = true
		}
	}
	if policy.Match(action, "skill.use") {
		skill := rule
		skill.Permission = "skill"
		p.skills.put(d, skill)
		used = true
	}
	switch {
	case policy.Match(action, "tool.use") || action == "permission":
		name, pattern, ok := strings.Cut(rule.Pattern, ":")
		if !ok {
			pattern = "*"
		}
		rule.Permission, rule.Pattern = name, pattern
		if d.permission(&node{kind: scalar, line: line, text: name}, name, line) {
			p.tools.put(d, rule)
		}
	case action == "plugin.use", action == "websearch.use":
		d.notice(line, "ambit has nothing that the policy action %q governs", action)
	case !used:
		d.fail(line, "policy action %v", oneOf(action,
			"tool.use", "permission", "provider.use", "integration.use", "integration.connect", "mcp.use", "skill.use"))
	}
}

// layers makes one layer of each file's rules, with `tools` beneath `permission`.
func (l *loader) layers(suffix string, tools toolRules, permission rules) (layers, ceilings []policy.Layer) {
	for _, o := range l.origins {
		all := slices.Concat(tools.rules[o], permission[o])
		if len(all) == 0 {
			continue
		}
		layer := policy.Layer{
			Name: o.tier.String() + suffix, Rules: all, Untrusted: !o.trusted, Managed: o.tier == machineTier,
		}
		if o.signed {
			layer.Name, layer.Rules = signedName+suffix, l.anchorHome(all)
		}
		layers = append(layers, layer)
		if layer.Managed {
			ceilings = append(ceilings, layer)
		}
	}
	return layers, ceilings
}

// ranked orders policies so that, with the last match winning, a broader file
// outranks a narrower. The machine's also stand by themselves.
func (l *loader) ranked(older, newer rules) []policy.Layer {
	machine, all := policy.Layer{Name: "machine policies", Managed: true}, policy.Layer{Name: "policies"}
	var layers []policy.Layer
	for _, o := range slices.Backward(l.origins) {
		own := slices.Concat(older[o], newer[o])
		if o.signed && len(own) > 0 { // It gets its own layer, so that no unsigned file outranks it.
			layers = append(layers, policy.Layer{
				Name: signedName + ", policies", Rules: l.anchorHome(own), Managed: true,
			})
			continue
		}
		all.Rules = append(all.Rules, own...)
		if o.tier == machineTier {
			machine.Rules = append(machine.Rules, own...)
		}
	}
	if len(machine.Rules) > 0 {
		layers = append(layers, machine)
	}
	if len(all.Rules) > len(machine.Rules) {
		layers = append(layers, all)
	}
	return layers
}
