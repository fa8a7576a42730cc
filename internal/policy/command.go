package policy

import (
	"path"
	"slices"
	"strings"

	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

func commandRequest(permission effect.Permission, c shell.Command) Request {
	return Request{Permission: permission, Resource: c.Text(), Aliases: c.Variants(), Command: c}
}

// DecideCommand judges one simple command of a line that the model wrote. The
// kernel will not see what it does if it is unconfined.
func (p *Policy) DecideCommand(c shell.Command, unconfined bool) Verdicts {
	return p.decideCommand(c, unconfined, !unconfined && p.Confines(c))
}

// DecideAtDoor judges a sudo command, or one beneath it, once it is known whether the sandbox continues there.
func (p *Policy) DecideAtDoor(c shell.Command, confined bool) Verdicts {
	return p.decideCommand(c, false, confined)
}

func (p *Policy) decideCommand(c shell.Command, unconfined, confinedBeneath bool) Verdicts {
	r := commandRequest(effect.Bash, c)
	outer, isBeneath := c.Elevator()
	unseen := unconfined || c.Elevated
	var v Verdict
	switch {
	case len(c.Words) > 0 && c.Words[0] == "cd" && len(c.Assigns) == 0:
		if v = p.specificOnly(&r); v.Action == Allow {
			return nil
		}
	case len(c.Words) > 0 && strings.Contains(c.Words[0], shell.Unknown):
		v = p.judge(&query{Request: &r, skips: func(c *rule) bool { return !c.catchAll && c.Action == Allow }})
		if v.Action == Allow {
			v.Action, v.Note = Ask, "the program cannot be told from the text"
		}
	case isBeneath:
		v = p.judgeElevated(&r, outer)
	default:
		v = p.judge(&query{Request: &r})
	}
	if v.Action != Deny && (unconfined || !p.site.Kernel.Programs) {
		v = p.askIfCouldBeDenied(v)
	}
	if v.Action != Deny && !p.site.Kernel.Files && p.readOnly() {
		v.Action, v.PersonOnly, v.strictAsk = Ask, true, true
		v.Note = "this agent may not change files, and this host cannot hold a command to that"
	}
	if v.Action != Deny && !p.site.Kernel.Network && len(p.spec.Perimeter) > 0 {
		v.Action, v.PersonOnly, v.strictAsk = Ask, true, true
		v.Note = "a perimeter is set, and this host cannot hold a command to it"
	}
	// If sudo's arguments are not expanded yet, the question waits for the door, which sees their final values.
	unexpanded := func() bool { return strings.Contains(maskExpansions(r.Resource), shell.Unknown) }
	atDoor := p.site.Kernel.All() && !unconfined && (c.Elevated || elevator(c) != "") && unexpanded()
	// It also waits if sudo is called by its path, because the door knows it by its bare name.
	atDoor = atDoor || p.site.Kernel.All() && !unseen && elevator(c) != "" && strings.Contains(c.Words[0], "/")
	canPause := p.site.Kernel.All() && (atDoor || !unseen && elevator(c) == "")
	v.Deferred = v.Action == Ask && v.Rule.When == LookFirst && canPause
	verdicts := Verdicts{p.grant(v)}
	if unconfined && !c.Elevated || elevator(c) != "" && !c.Elevated {
		door := commandRequest(effect.Unconfined, c)
		door.Confined = confinedBeneath
		leaving := p.Decide(door)[0]
		leaving.Deferred = atDoor && leaving.Action == Ask
		if own := &verdicts[0]; leaving.Deferred && own.Action == Ask && !own.Rule.CatchAll() {
			own.Deferred, own.Guard = true, leaving.Guard // a rule for sudo itself is part of the door's one question
		}
		verdicts = append(verdicts, leaving)
	}
	return verdicts
}

// readOnly reports whether the agent is one that can never change a file.
func (p *Policy) readOnly() bool {
	return slices.ContainsFunc(p.ceilings, func(s *stack) bool {
		return len(s.rules) > 0 && s.rules[0].Source.File == readOnlySource && s.deniesAll(effect.Edit)
	})
}

// maskExpansions replaces with Unknown the parts of a command that the shell may still expand.
func maskExpansions(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		if first := strings.IndexAny(word, "*?["); first >= 0 {
			words[i] = word[:first] + shell.Unknown + word[max(first, strings.LastIndexAny(word, "*?]"))+1:]
		}
		if rest, ok := strings.CutPrefix(words[i], "~"); ok {
			words[i] = shell.Unknown + rest
		}
	}
	return strings.Join(words, " ")
}

// askIfCouldBeDenied asks a person about a command whose unknown arguments could make it a denied one.
func (p *Policy) askIfCouldBeDenied(v Verdict) Verdict {
	spellings := append([]string{v.Request.Resource}, v.Request.Aliases...)
	for i, text := range spellings {
		spellings[i] = maskExpansions(text)
	}
	if !strings.Contains(spellings[0], shell.Unknown) ||
		strings.Contains(program(v.Request.Command), shell.Unknown) && v.Action == Ask && !v.Request.Command.Elevated {
		return v
	}
	for _, s := range append([]*stack{p.layers}, p.ceilings...) {
		c := fold(s.rulesFor(effect.Bash), func(c *rule) bool {
			if c.Action == Deny && !c.catchAll {
				return slices.ContainsFunc(spellings, func(text string) bool { return mayMatch(c.Pattern, text) })
			}
			return Match(c.Pattern, v.Request.Resource)
		})
		if c != nil && c.Action == Deny {
			v = c.verdict(&v.Request)
			v.Action, v.PersonOnly, v.strictAsk = Ask, true, true
			v.Note = "an argument that is unknown until it runs could match this rule"
		}
	}
	return v
}

// DecideExec judges a program that a running command starts. Only specific
// rules apply. The names are those it goes by: as called, as found, and as resolved.
func (p *Policy) DecideExec(names, args []string) Verdict {
	var strictest Verdict
	for i, name := range names {
		if slices.ContainsFunc(names[:i], func(earlier string) bool { return path.Base(earlier) == path.Base(name) }) {
			continue
		}
		// Other paths to the same name are other spellings, but each different name must pass by itself.
		r := commandRequest(effect.Bash, shell.Command{Words: append([]string{name}, args...)})
		for _, other := range names[i+1:] {
			if path.Base(other) == path.Base(name) {
				r.Aliases = append(r.Aliases, other+r.Resource[len(name):])
			}
		}
		if v := p.grant(p.specificOnly(&r)); v.Action > strictest.Action {
			strictest = v
		}
	}
	return strictest
}

// IsExpansionOf reports whether the bash ask v is about the approved command after the shell has expanded it.
func (v Verdict) IsExpansionOf(approved shell.Command) bool {
	runs := v.Request.Permission == effect.Bash || v.Request.Permission == effect.SudoLook
	if !runs || len(approved.Words) == 0 || len(v.Request.Command.Words) == 0 {
		return false
	}
	args := strings.ReplaceAll(maskExpansions(strings.Join(approved.Words[1:], " ")), shell.Unknown, "*")
	return program(approved) == program(v.Request.Command) && glob(args, strings.Join(v.Request.Command.Words[1:], " "))
}

// DecideUnknownFile judges a redirection whose target is unknown until run time, where the kernel will not.
func (p *Policy) DecideUnknownFile(permission effect.Permission, shown string) Verdict {
	v := Verdict{
		Request: Request{Permission: permission, Resource: shown}, Action: Ask,
		Rule: builtIn(permission, "*", Ask), Layer: defaultsName, builtIn: true, strictAsk: true,
		Note: "the file is unknown until the command runs, and the kernel will not check it",
	}
	for _, s := range append([]*stack{p.layers}, p.ceilings...) {
		for _, c := range s.rulesFor(permission) {
			v.PersonOnly = v.PersonOnly || c.Action == Deny
		}
	}
	return v
}

// DecideArgument checks a word that may be a path against the specific denies, where the kernel will not check it.
func (p *Policy) DecideArgument(r Request) Verdicts {
	r.TrustLevel, r.Scratch = FullyTrusted, true // As for scratch space, catch-alls do not apply.
	return p.Decide(r).With(Deny)
}

// TrustLevel returns the level of a command line with these verdicts. It is the lowest level of any command in the
// line, because any of them may be the one that acts. A line with no verdict on a command gets OnlyLooking.
func (vs Verdicts) TrustLevel() TrustLevel {
	var parts []TrustLevel
	for _, v := range vs {
		switch {
		case v.Request.Permission != effect.Bash, v.Deferred && v.Guard != "": // the door will judge that one
		case v.Deferred:
			parts = append(parts, OnlyLooking)
		case v.Action != Allow, v.Grant != nil:
			parts = append(parts, AllowedByAnswer)
		case v.Rule.CatchAll():
			parts = append(parts, AllowedByCatchAll)
		default:
			parts = append(parts, AllowedByRule)
		}
	}
	if len(parts) == 0 {
		return OnlyLooking
	}
	return slices.Min(parts)
}
