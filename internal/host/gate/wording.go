package gate

import (
	"fmt"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// ListedPlaces is how many places of one kind a sentence names. The line itself shows the rest.
const ListedPlaces = 3

// A Places describes covers in a few words. A grant is stored with these words.
type Places struct {
	site   policy.Site
	linked []string // places that the line does not show, which are always listed
}

func (p *activeCall) words() Places {
	w := Places{site: p.call.Policy.Spec().Site}
	if p.command != nil {
		w.linked = p.line().linked
	}
	return w
}

// Covers names each kind with its places, such as "changes in ~/a and /srv/b, and connections".
func (w Places) Covers(covers []effect.Cover) string {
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
		case len(places) == 0, anywhere && kind.Kind == effect.Listens: // The words for connections include listening.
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

// distinct returns the places of a kind, without those that lie inside another.
func (w Places) distinct(covers []effect.Cover, kind effect.Kind) (places []effect.Place) {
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
		isNewIn := inner == effect.Place{Name: outer.Name, Reach: effect.NewIn}
		return isNewIn || inside && !strings.Contains(rest, "/") && !isFolder(inner.Name)
	}
	return false
}

func (w Places) places(kind effect.Kind, places []effect.Place) string {
	var texts []string
	for i, place := range places {
		if i >= ListedPlaces && !slices.Contains(w.linked, place.Name) {
			continue
		}
		text := w.Path(shell.Display(place.Name))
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
	return List(texts, "and")
}

// Same reports whether two lists of covers would read the same, in some order.
func (w Places) Same(a, b []effect.Cover) bool {
	for _, kind := range []effect.Kind{effect.Changes, effect.Reads, effect.Connects, effect.Signals} {
		these, those := w.distinct(a, kind), w.distinct(b, kind)
		lacking := func(p effect.Place) bool { return !slices.Contains(those, p) }
		if len(these) != len(those) || slices.ContainsFunc(these, lacking) {
			return false
		}
	}
	return true
}

// List joins items as in "a, b and c".
func List(items []string, conjunction string) string {
	if n := len(items); n > 1 {
		return strings.Join(items[:n-1], ", ") + " " + conjunction + " " + items[n-1]
	}
	return strings.Join(items, "")
}

// Path writes the home folder at the start of name as "~".
func (w Places) Path(name string) string {
	if home := w.site.Home; home != "" && home != "/" && fspath.Within(name, home) {
		return "~" + name[len(home):]
	}
	return name
}
