package question

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/host/gate"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// ForApproval puts the gate's facts into words. The options are in the order of the gate's choices.
func ForApproval(facts gate.Question) Question {
	q := Question{
		Kind: Approval, Title: title(facts), Guard: string(facts.Guard()),
		Subject: facts.Title, Diff: facts.Diff, Rows: rows(facts),
		Session: facts.Session, Agent: facts.Agent, Call: facts.Call, Tool: facts.Tool,
	}
	choices := map[gate.Choice]Choice{
		gate.Once: Once, gate.Always: Always, gate.Everything: Everything, gate.Deny: Deny,
	}
	for _, choice := range facts.Choices {
		option, _ := ApprovalOption(choices[choice])
		q.Options = append(q.Options, option)
	}
	return q
}

// ApprovalOption words a choice, and reports whether an approval can offer it.
func ApprovalOption(c Choice) (Option, bool) {
	label, known := map[Choice]string{
		Once: "Once", Always: "Always, for this session", Everything: "Everything that this command does", Deny: "Deny",
	}[c]
	return Option{Choice: c, Label: label}, known
}

// title says in plain words what q is for.
func title(q gate.Question) string {
	if q.Running {
		what := q.Tool + " call"
		if q.Tool == "bash" || q.Tool == "exec" {
			what = "command"
		}
		leaves := slices.IndexFunc(q.Asks, func(v policy.Verdict) bool {
			return v.Request.Permission == effect.Unconfined
		})
		return "This " + what + " is paused: it wants to " + describeKind(q.Asks[max(leaves, 0)].Kind())
	}
	text := cmp.Or(map[string]string{
		"bash": "Run this command?", "exec": "Run this command?", "read": "Read this?",
		"undo": "Undo this?", "redo": "Redo this?",
		"glob": "Look for these files?", "grep": "Search these files?",
		"edit": "Make this change?", "write": "Write this file?",
		"webfetch": "Fetch this page?", "task": "Hand this to a subagent?", "skill": "Load this skill?",
	}[q.Tool], "Use "+q.Tool+"?")
	if slices.ContainsFunc(q.Asks, func(v policy.Verdict) bool { return usesRoot(v.Request.Permission) }) {
		text = strings.TrimSuffix(text, "?") + " as root?"
	}
	return text
}

func usesRoot(p effect.Permission) bool { return p == effect.SudoRead || p == effect.SudoEdit }

func describeKind(kind effect.Kind) string {
	return cmp.Or(map[effect.Kind]string{
		effect.Changes: "change a file", effect.Reads: "read a file", effect.Connects: "make a connection",
		effect.Kind(effect.SudoRead): "read a file as root",

		effect.Listens: "take connections", effect.Signals: "touch another process", effect.Runs: "run a program",
		effect.Leaves: "run with the host's full rights", effect.Kind(effect.WebFetch): "fetch another page",
		effect.Elevates: "run as another user", effect.Kind(effect.SudoLook): "look as root, which changes nothing",
	}[kind], "use "+string(kind))
}

// rows says what the call is about to do, what each answer covers, and which rule asks.
func rows(q gate.Question) []Row {
	var rows []Row
	for _, text := range asks(q) {
		rows = append(rows, Row{"asks", text})
	}
	if i := slices.IndexFunc(q.Asks, isIrreversible); i >= 0 {
		rows = append(rows, Row{"undo", "this cannot be undone: " + q.Asks[i].Note})
	}
	rows = append(rows, sshRows(q)...)
	rows = append(rows, Row{"yes", yesText(q)}, Row{"always", alwaysText(q) + ", for this session"})
	if slices.Contains(q.Choices, gate.Everything) {
		rows = append(rows, Row{"everything", "all that this command does, but for denies, guarded requests and keys"})
	}
	for _, v := range deciding(q.Asks) {
		text := fmt.Sprintf("%s (%s)", v.Rule, q.Places.Path(v.Rule.Source.String()))
		if v.Note != "" && !isIrreversible(v) {
			text += "; " + v.Note
		}
		if row := (Row{"rule", text}); !slices.Contains(rows, row) {
			rows = append(rows, row)
		}
	}
	return rows
}

func isIrreversible(v policy.Verdict) bool { return v.Guard == policy.Irreversible }

func yesText(q gate.Question) string {
	const beyond = "; what it then does is beyond the rules"
	covers := q.Places.Covers(q.Covers)
	text := "this command"
	switch {
	case !q.Command:
		return "only this " + q.Tool
	case q.Running:
		text = cmp.Or(covers, "only this")
	case covers != "":
		text += ", with " + covers
	}
	leaves := slices.ContainsFunc(q.Asks, func(v policy.Verdict) bool { return v.Kind() == effect.Leaves })
	switch reach, saysAll := reachBeneathSudo(q.Asks); {
	case leaves:
		text += "; the rules, the record and undo end there"
	case q.Guard() == policy.Leaving:
		text += beyond
	case slices.ContainsFunc(q.Asks, isIrreversible):
		text += "; what else this command cannot undo is not asked about"
	case saysAll:
		text = strings.Join(reach, "; ")
	case len(reach) > 0:
		text += "; " + strings.Join(reach, "; ")
	case q.AsksElsewhere:
		text += "; a change elsewhere asks again"
	}
	return text
}

// reachBeneathSudo says what yes covers for the commands that stay in the sandbox as another user. It reports whether
// that leaves no place worth listing, because all that asks is programs that may go anywhere.
func reachBeneathSudo(asks policy.Verdicts) (texts []string, saysAll bool) {
	elevates := false
	saysAll = true
	for _, v := range asks {
		if v.Kind() != effect.Elevates {
			c := v.Request.Command
			saysAll = saysAll && v.General() && (v.Kind() != effect.Runs || c.Elevated || c.OnlyLooks() ||
				len(c.Words) > 0 && shell.Elevates(c.Words[0]))
			continue
		}
		text, anywhere := policy.ReachOf(v.Request.Command)
		if elevates, saysAll = true, saysAll && anywhere; text != "" && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	if !elevates {
		return nil, false
	}
	return append(texts, "your denies and the record hold beneath it"), saysAll
}

// deciding returns the asks whose rules are worth naming: those about this request in particular,
// or else one catch-all, the operator's own if there is one.
func deciding(asks policy.Verdicts) policy.Verdicts {
	specific := slices.DeleteFunc(slices.Clone(asks), func(v policy.Verdict) bool {
		return v.General() && !v.PersonOnly
	})
	if len(specific) > 0 {
		return specific
	}
	if i := slices.IndexFunc(asks, func(v policy.Verdict) bool { return !v.BuiltIn() }); i >= 0 {
		return asks[i : i+1]
	}
	open := slices.DeleteFunc(slices.Clone(asks), func(v policy.Verdict) bool { return v.Deferred })
	i := max(0, slices.IndexFunc(open, func(v policy.Verdict) bool { return v.Request.Permission == effect.External }))
	return open[i : i+1]
}

// asks says what the call is about to do, where its title does not.
func asks(q gate.Question) (texts []string) {
	seen, more := map[string]bool{"": true}, 0
	for _, v := range q.Asks {
		r, text := v.Request, ""
		switch kind := v.Kind(); {
		case v.Deferred && v.Guard == "":
		case kind == effect.Runs || kind == effect.Leaves || kind == effect.Elevates || r.Permission == effect.SudoLook:
			if elevated := r.Command.Elevated && v.General(); !elevated && (q.Running || q.PartlyAllowed) {
				text = "to run " + cmp.Or(r.Command.Source, shell.Display(r.Resource))
			}
			if q.Running && r.Command.Source == "" {
				text = "to run " + shell.Display(r.Resource)
			}
		case usesRoot(r.Permission):
			verb := map[effect.Permission]string{effect.SudoRead: "read", effect.SudoEdit: "change"}[r.Permission]
			text = "to " + verb + " " + q.Places.Path(shell.Display(r.Resource)) + " as root, through sudo"
		case r.Permission.OnPath():
			if q.Command || len(r.Aliases) > 0 || q.Diff == "" && r.Resource != q.Title {
				text = "to " + string(kind) + " " + q.Places.Path(shell.Display(r.Resource))
			}
		case kind == effect.Connects && r.Host != "" && r.Host != r.Resource:
			text = "to connect to " + r.Host + " at " + r.Resource
		case kind == effect.Connects:
			text = "to connect to " + r.Resource
		case kind == effect.Listens:
			text = "to listen on " + r.Resource
		case kind == effect.Signals:
			text = r.Resource
		case r.Permission == effect.DoomLoop:
			text = "to make the same call yet again"
		case r.Resource != q.Title && r.Resource != "*":
			text = r.String()
		}
		switch {
		case seen[text]:
		case len(texts) >= gate.ListedPlaces && q.Command && !q.Running && v.General() && len(r.Aliases) == 0:
			more++
		default:
			texts = append(texts, text)
		}
		seen[text] = true
	}
	if more > 0 {
		texts = append(texts, fmt.Sprintf("%d more that the line shows", more))
	}
	return texts
}

func alwaysText(q gate.Question) string {
	if g := q.Grants[0]; g.Call != "" && !g.Open {
		if q.Command {
			return "this same line with the same input"
		}
		return "this same call"
	}
	var commands, others []string
	var covers []effect.Cover
	for _, g := range q.Grants {
		covers = append(covers, g.Covers...)
		switch text := q.Places.Path(g.Pattern()); {
		case g.Permission == string(effect.SudoLook):
			others = append(others, "looking with `"+g.Pattern()+"`")
		case g.Permission == string(effect.Bash):
			if pattern := "`" + g.Pattern() + "`"; !slices.Contains(commands, pattern) {
				commands = append(commands, pattern)
			}
		case g.Permission == string(effect.External) && !g.Changing && g.Shallow:
			others = append(others, "reading directly in "+q.Places.Path(strings.TrimSuffix(g.Prefix, "/")))
		case g.Permission == string(effect.External) && !g.Changing:
			others = append(others, "reading "+text)
		case g.Shallow:
			others = append(others, g.Permission+" directly in "+q.Places.Path(strings.TrimSuffix(g.Prefix, "/")))
		default:
			others = append(others, g.Permission+" "+text)
		}
	}
	if len(commands) > 0 {
		text := "the same for " + gate.List(commands, "or")
		if granted := q.Places.Covers(covers); granted == "" && q.Places.Covers(q.Covers) != "" {
			text = "only running " + gate.List(commands, "or")
		} else if !q.Places.Same(covers, q.Covers) {
			text = "for " + gate.List(commands, "or") + ", " + granted
		}
		others = append([]string{text}, others...)
	}
	return gate.List(others, "and")
}
