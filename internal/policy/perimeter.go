package policy

import (
	"slices"
	"strings"

	"ambit/internal/policy/perimeter"
)

const perimeterName = "perimeter"

func outside(r *Request, l perimeter.List, note string) Verdict {
	rule := Rule{Permission: perimeterName, Pattern: "*", Action: Deny, Source: Source{File: l.File, Line: l.Line}}
	return Verdict{Request: *r, Action: Deny, Rule: rule, Layer: perimeterName, Note: note}
}

// perimeterDeny returns the deny for a connection that the perimeter rules out. No rule or answer lifts it.
func (p *Policy) perimeterDeny(r *Request) (v Verdict, denied bool) {
	var out *perimeter.OutsideError
	for _, at := range p.places(r) {
		if out = p.spec.Perimeter.RulesOut(at); out == nil {
			return v, false
		}
	}
	if out == nil {
		return v, false
	}
	note := "it is outside the perimeter " + out.List.String() + ", which no rule or answer lifts"
	return outside(r, out.List, note), true
}

// places returns where r may lead. It returns nothing if the perimeter does not apply to r.
func (p *Policy) places(r *Request) []perimeter.Place {
	switch {
	case len(p.spec.Perimeter) == 0 || r.Scratch || p.isNeeded(r):
		return nil
	case strings.HasPrefix(r.Resource, "unix:"):
		return []perimeter.Place{{Own: true}}
	case p.spec.Locate == nil:
		return []perimeter.Place{{}}
	}
	places := p.spec.Locate(r.Resource)
	for _, spelling := range append([]string{r.Host}, r.Aliases...) {
		if name, _ := splitAddress(spelling); name != "" {
			for i := range places {
				places[i].Names = append(places[i].Names, name)
			}
		}
	}
	return places
}

// pendingNote says that the perimeter has yet to see the address of a name.
func (p *Policy) pendingNote(r *Request) string {
	if places := p.places(r); len(places) == 1 &&
		p.spec.Perimeter.RulesOut(places[0]) == nil && p.spec.Perimeter.Excludes(places[0]) != nil {
		return "the perimeter decides once the name is resolved"
	}
	return ""
}

// enforcePerimeter denies a way out of the sandbox, where no perimeter holds, unless a rule names it.
// For a managed perimeter, that must be a managed rule.
func (p *Policy) enforcePerimeter(v Verdict, client string) Verdict {
	r := &v.Request
	managed := slices.ContainsFunc(p.ceilings, func(s *stack) bool {
		c := p.ruleNaming(s, r, client)
		return c != nil && c.layer.Managed && !c.layer.Foreign
	})
	for _, l := range p.spec.Perimeter {
		if v.Action != Deny && !managed && (l.Managed || p.ruleNaming(p.layers, r, client) == nil) {
			where := `"permission"`
			if l.Managed {
				where += " in " + l.File
			}
			note := "outside the sandbox the perimeter would not hold. To allow it, add to " + where + ": "
			return outside(r, l, note+lineToAdd(r))
		}
	}
	return v
}
