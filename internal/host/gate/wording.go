package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// listedPlaces is how many places of one kind a sentence names. The line itself shows the rest.
const listedPlaces = 3

// A wording puts covers and asks into the few words that a tired person can take in.
type wording struct {
	site   policy.Site
	linked []string // places that the line does not show, which are always listed
}

func (p *pass) words() wording {
	w := wording{site: p.call.Policy.Spec().Site}
	if p.command != nil {
		w.linked = p.line().linked
	}
	return w
}

// rows says what the call is about to do, what each answer covers, and which rule asks.
func (p *pass) rows(q Question, all policy.Verdicts) []Row {
	w := p.words()
	var rows []Row
	for _, text := range w.asks(q, all, p.command != nil) {
		rows = append(rows, Row{"asks", text})
	}
	rows = append(rows, Row{"yes", p.yesText(q)}, Row{"always", w.grants(q, p.command != nil) + ", for this session"})
	if slices.Contains(q.Choices, Everything) {
		rows = append(rows, Row{"everything", "all that this command does, but for denies, guarded requests and keys"})
	}
	for _, v := range deciding(q.Asks) {
		text := fmt.Sprintf("%s (%s)", v.Rule, w.path(v.Rule.Source.String()))
		if v.Note != "" {
			text += "; " + v.Note
		}
		if row := (Row{"rule", text}); !slices.Contains(rows, row) {
			rows = append(rows, row)
		}
	}
	return rows
}

func (p *pass) yesText(q Question) string {
	const beyond = "; what it then does is beyond the rules"
	covers := p.words().covers(q.Covers)
	text := "this command"
	switch {
	case p.command == nil:
		return "only this " + q.Tool
	case q.Running:
		text = cmp.Or(covers, "only this")
	case covers != "":
		text += ", with " + covers
	}
	if q.Guard() == policy.Leaving {
		text += beyond
	} else if !q.Running && p.line().acts && !p.hasProject() {
		text += "; a change elsewhere asks again"
	}
	return text
}

// deciding returns the asks whose rules are worth naming: those about this request in particular,
// or else one catch-all, the operator's own if there is one.
func deciding(asks policy.Verdicts) policy.Verdicts {
	telling := slices.DeleteFunc(slices.Clone(asks), func(v policy.Verdict) bool { return v.General() && !v.PersonOnly })
	if len(telling) > 0 {
		return telling
	}
	if i := slices.IndexFunc(asks, func(v policy.Verdict) bool { return !v.BuiltIn() }); i >= 0 {
		return asks[i : i+1]
	}
	open := slices.DeleteFunc(slices.Clone(asks), func(v policy.Verdict) bool { return v.Deferred })
	i := max(0, slices.IndexFunc(open, func(v policy.Verdict) bool { return v.Request.Permission == effect.External }))
	return open[i : i+1]
}

// asks says what the call is about to do, where its title does not.
func (w wording) asks(q Question, all policy.Verdicts, command bool) (texts []string) {
	partly := slices.ContainsFunc(all, func(v policy.Verdict) bool { return v.Kind() == effect.Runs && v.Action == policy.Allow })
	seen, more := map[string]bool{"": true}, 0
	for _, v := range q.Asks {
		r, text := v.Request, ""
		switch kind := v.Kind(); {
		case v.Deferred && v.Guard == "":
		case kind == effect.Runs || kind == effect.Leaves:
			if elevated := r.Command.Elevated && v.General(); !elevated && (q.Running || partly) {
				text = "to run " + cmp.Or(r.Command.Source, shell.Display(r.Resource))
			}
			if q.Running && r.Command.Source == "" {
				text = "to run " + shell.Display(r.Resource)
			}
		case r.Permission.OnPath():
			if command || len(r.Aliases) > 0 || q.Diff == "" && r.Resource != q.Title {
				text = "to " + string(kind) + " " + w.path(shell.Display(r.Resource))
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
		case len(texts) >= listedPlaces && command && !q.Running && v.General() && len(r.Aliases) == 0:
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

// covers names each kind with its places, such as "changes in ~/a and /srv/b, and connections".
func (w wording) covers(covers []effect.Cover) string {
	var kinds []string
	for _, kind := range []struct {
		effect.Kind
		noun, joint string
	}{
		{effect.Changes, "changes", ""}, {effect.Reads, "reading", ""}, {effect.Connects, "connections", " to"},
		{effect.Listens, "listening", " on"}, {effect.Signals, "signals", " to"},
	} {
		places := w.distinct(covers, kind.Kind)
		switch anywhere := slices.Contains(places, effect.Place{Reach: effect.Anywhere}); {
		case len(places) == 0, anywhere && kind.Kind == effect.Listens: // which goes with its connections
		case anywhere && kind.Kind == effect.Connects:
			kinds = append(kinds, "its connections, out and in")
		case anywhere:
			kinds = append(kinds, "its "+kind.noun)
		default:
			kinds = append(kinds, kind.noun+kind.joint+" "+w.places(kind.Kind, places))
		}
	}
	return strings.Join(kinds, "; ")
}

// distinct returns the places of a kind, without those that another takes in.
func (w wording) distinct(covers []effect.Cover, kind effect.Kind) (places []effect.Place) {
	wide := slices.DeleteFunc(slices.Clone(covers), func(c effect.Cover) bool {
		return c.Kind != kind || c.Place.Reach == effect.Exactly
	})
	seen := map[effect.Place]bool{}
	for _, c := range covers {
		if c.Kind != kind || seen[c.Place] {
			continue
		}
		seen[c.Place] = true
		implies := func(other effect.Cover) bool { return other.Place != c.Place && takesIn(other.Place, c.Place) }
		if !slices.ContainsFunc(wide, implies) {
			places = append(places, c.Place)
		}
	}
	return places
}

func takesIn(outer, inner effect.Place) bool {
	switch outer.Reach {
	case effect.Anywhere:
		return true
	case effect.Beneath:
		return fspath.Within(inner.Name, outer.Name)
	case effect.DirectlyIn:
		rest, inside := strings.CutPrefix(inner.Name, strings.TrimSuffix(outer.Name, "/")+"/")
		return inner == effect.Place{Name: outer.Name, Reach: effect.NewIn} || inside && !strings.Contains(rest, "/") && !isFolder(inner.Name)
	}
	return false
}

func (w wording) places(kind effect.Kind, places []effect.Place) string {
	var texts []string
	for i, place := range places {
		if i >= listedPlaces && !slices.Contains(w.linked, place.Name) {
			continue
		}
		text := w.path(shell.Display(place.Name))
		switch {
		case kind != effect.Changes && kind != effect.Reads:
		case place.Reach == effect.DirectlyIn:
			text = "directly in " + text
		case place.Reach == effect.NewIn:
			text = "to its own new files in " + text
		case place.Reach == effect.Beneath && isFolder(place.Name):
			text = "in " + text
		case kind == effect.Changes:
			text = "to " + text
		}
		texts = append(texts, text)
	}
	if more := len(places) - len(texts); more > 0 {
		texts = append(texts, fmt.Sprintf("%d more that the line names", more))
	}
	return list(texts, "and")
}

func (w wording) grants(q Question, command bool) string {
	if g := q.Grants[0]; g.Call != "" && !g.Open {
		if command {
			return "this same line with the same input"
		}
		return "this same call"
	}
	var commands, others []string
	var covers []effect.Cover
	for _, g := range q.Grants {
		covers = append(covers, g.Covers...)
		switch text := w.path(g.Pattern()); {
		case g.Permission == string(effect.Bash):
			if pattern := "`" + g.Pattern() + "`"; !slices.Contains(commands, pattern) {
				commands = append(commands, pattern)
			}
		case g.Permission == string(effect.External) && !g.Changing && g.Shallow:
			others = append(others, "reading directly in "+w.path(strings.TrimSuffix(g.Prefix, "/")))
		case g.Permission == string(effect.External) && !g.Changing:
			others = append(others, "reading "+text)
		case g.Shallow:
			others = append(others, g.Permission+" directly in "+w.path(strings.TrimSuffix(g.Prefix, "/")))
		default:
			others = append(others, g.Permission+" "+text)
		}
	}
	if len(commands) > 0 {
		text := "the same for " + list(commands, "or")
		if granted := w.covers(covers); granted == "" && w.covers(q.Covers) != "" {
			text = "only running " + list(commands, "or")
		} else if !w.samePlaces(covers, q.Covers) {
			text = "for " + list(commands, "or") + ", " + granted
		}
		others = append([]string{text}, others...)
	}
	return list(others, "and")
}

// samePlaces reports whether two lists of covers would read the same, in some order.
func (w wording) samePlaces(a, b []effect.Cover) bool {
	for _, kind := range []effect.Kind{effect.Changes, effect.Reads, effect.Connects, effect.Signals} {
		these, those := w.distinct(a, kind), w.distinct(b, kind)
		lacking := func(p effect.Place) bool { return !slices.Contains(those, p) }
		if len(these) != len(those) || slices.ContainsFunc(these, lacking) {
			return false
		}
	}
	return true
}

func list(items []string, conjunction string) string {
	if n := len(items); n > 1 {
		return strings.Join(items[:n-1], ", ") + " " + conjunction + " " + items[n-1]
	}
	return strings.Join(items, "")
}

func (w wording) path(name string) string {
	if home := w.site.Home; home != "" && home != "/" && fspath.Within(name, home) {
		return "~" + name[len(home):]
	}
	return name
}
