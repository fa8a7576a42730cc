package session

import (
	"cmp"
	"slices"
	"strings"

	"ambit/internal/host/gate"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
	"ambit/internal/text/printable"
)

// unanswered returns the error for a script's turn in which nobody answered open. It returns nil if open is nil.
func unanswered(open *gate.Unanswered) error {
	if open == nil {
		return nil
	}
	return &Error{
		Kind: Unanswered, Text: "a call needed approval, and nobody was there to give it.", Hint: unansweredHint(open),
	}
}

// unansweredHint says how a run could get past asks that nobody answered.
func unansweredHint(open *gate.Unanswered) string {
	asks := open.Asks
	if slices.ContainsFunc(asks, func(v policy.Verdict) bool { return v.PersonOnly }) {
		return "--auto does not answer that ask. Run on a terminal, or allow it with a rule that names it. " +
			"`ambit policy explain` shows why it asks."
	}
	const longest = 300
	var flags []string
	flagFor := func(rule string) string { return "--permission '" + strings.ReplaceAll(rule, "'", `'\''`) + "'" }
	for _, pattern := range open.Outside {
		flags = append(flags, flagFor(string(effect.External)+":"+pattern+":allow"))
	}
	for _, v := range asks[:min(len(asks), longest)] {
		// The rule names the very resource: one for a whole folder or site would lift the denies in it.
		resource := cmp.Or(v.Request.Host, v.Request.Resource)
		rule := string(v.Request.Permission) + ":" + resource + ":allow"
		// A bash rule lifts the built-in asks that a command meets, except the ask about a change outside the project.
		changesOutside := v.Request.Permission == effect.External && v.Kind() == effect.Changes
		opens := func(pattern string) bool { return policy.Match(pattern, resource) }
		if changesOutside && slices.ContainsFunc(open.Outside, opens) {
			continue
		}
		ok := resource != "" &&
			(v.Request.TrustLevel == policy.NoCommand || !v.BuiltIn() || !v.General() || changesOutside)
		flag := flagFor(rule)
		// A wildcard in the model's own text would make the rule wider than the call.
		if strings.ContainsAny(resource, "*?"+shell.Unknown) || printable.Line(rule) != rule {
			flags = nil
			break
		}
		if ok && !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
	}
	if all := strings.Join(flags, " "); all != "" && len(all) <= longest && printable.Line(all) == all {
		return "Run on a terminal, pass --auto, or allow that call: " + all
	}
	return "Run on a terminal, pass --auto, or add a rule, as in --permission 'bash:df *:allow'."
}
