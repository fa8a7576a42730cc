package gate

import (
	"fmt"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
	"ambit/internal/record/audit"
)

// NoWorkaroundAdvice is the advice about an effect that was itself refused.
const NoWorkaroundAdvice = "Do not try another way to the same effect. " +
	"Go on without it, or tell the user what you need."

const advisedRules = 10

// advise tells the model what to do about a refusal. If another form of the call would pass, it names that form. If a
// person or a specific rule refused the effect itself, it says not to try again.
func advise(p *policy.Policy, r *Refusal) string {
	if r.By == audit.ByPerson || len(r.Verdicts) == 0 {
		return NoWorkaroundAdvice
	}
	var advice []string
	for _, v := range r.Verdicts {
		text := correction(p, v)
		if text == "" && v.Action == policy.Deny && !v.Rule.CatchAll() {
			return NoWorkaroundAdvice
		}
		if text != "" && !slices.Contains(advice, text) {
			advice = append(advice, text)
		}
	}
	if len(advice) > 0 {
		return strings.Join(advice, " ")
	}
	allowed := p.Outline(r.Verdicts[0].Request.Permission).Allowed
	if len(allowed) == 0 {
		return NoWorkaroundAdvice
	}
	return fmt.Sprintf("The rules allow these: %s. If none of them does the job, tell the user what you need.",
		strings.Join(allowed[:min(len(allowed), advisedRules)], ", "))
}

// correction says how to rewrite the call behind v so that it passes. It is "" if rewriting cannot help.
func correction(p *policy.Policy, v policy.Verdict) string {
	r := v.Request
	words := r.Command.Words
	switch {
	case r.Permission == effect.DoomLoop:
		return "You have made this same call before. Use its result, or make a different call."
	case r.Permission == effect.Bash && len(words) > 0 && strings.Contains(words[0], "/") &&
		shell.Elevates(program(words)):
		if p.OnCommand(append([]string{program(words)}, words[1:]...)...) != policy.Deny {
			return fmt.Sprintf("Write %s, with no folder before it.", program(words))
		}
	case r.Permission == effect.Unconfined && len(words) > 0 && !shell.Elevates(program(words)):
		// A deny of something else closes the way out of the sandbox too, but says nothing against this command.
		named := !v.Rule.CatchAll() && policy.Canonical(v.Rule.Permission) == effect.Unconfined
		if !named && p.OnCommand(words...) != policy.Deny {
			return `Send the command again without "unconfined".`
		}
	case !v.Rule.CatchAll():
	case r.Permission == effect.Bash && len(words) > 0 && strings.Contains(words[0], shell.Unknown):
		return "The program cannot be told from this line. Check its quotes and syntax, and name each program plainly."
	case r.Permission == effect.Bash:
		for _, spelling := range r.Aliases {
			verdicts := p.DecideCommand(shell.Command{Words: strings.Fields(spelling)}, false)
			if len(verdicts) == 0 || verdicts.Action() != policy.Allow || verdicts[0].Rule.CatchAll() {
				continue
			}
			// Advice may be sent as a user message. So it quotes the rule, and never the model's own command.
			pattern := verdicts[0].Rule.Pattern
			if strings.ContainsAny(pattern, "*?") {
				return fmt.Sprintf("A rule allows %s. Write the command in that form, with nothing before it.", pattern)
			}
			return "A rule allows it if you write it as: " + pattern
		}
	case r.Permission == effect.Edit && isTemporary(p, r.Resource) && !p.DeniesAll(effect.Bash):
		return "For a scratch file, write beneath $TMPDIR in a bash command, which needs no approval."
	}
	return ""
}

func program(words []string) string { return words[0][strings.LastIndexByte(words[0], '/')+1:] }

// isTemporary reports a file that lies loose in the host's shared temporary folder.
func isTemporary(p *policy.Policy, name string) bool {
	dir := name[:max(strings.LastIndexByte(name, '/'), 0)]
	return (dir == "/tmp" || dir == "/var/tmp") && !fspath.Within(name, p.Spec().Site.Root)
}
