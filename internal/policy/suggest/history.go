// Package suggest turns people's past approvals into the narrowest rules that would have covered them.
//
// Add the audit records to a [History] in order, and then call [History.Rules]. No rule is suggested for a request
// that a person refused or that was guarded. The package changes no config.
package suggest

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
)

// A request is what was asked about. A host is given by name where it had one.
type request struct {
	permission effect.Permission
	resource   string
}

type approval struct {
	count  int
	source string // of the rule that last asked
	// alone is set if it was ever approved outside a command. Within one, a rule for the command would lift most asks.
	alone bool
}

type callKey struct{ session, call string }

// A History gathers approvals and refusals from audit records. Its zero value is ready.
type History struct {
	Since    time.Time // earlier approvals are passed over; earlier refusals still count
	Withheld int       // records that could not be read because they are encrypted

	approved map[request]approval
	barred   map[request]bool      // refused by a person, or guarded
	commands map[callKey][]request // of the calls that have not ended
}

// Add takes in the next record.
func (h *History) Add(r audit.Record) {
	if h.approved == nil {
		h.approved, h.barred, h.commands = map[request]approval{}, map[request]bool{}, map[callKey][]request{}
	}
	key := callKey{r.Session, r.Call}
	switch {
	case r.Withheld == audit.Sealed:
		h.Withheld++
	case r.Host != "": // That host has rules of its own, and only its word is on record here.
	case r.Proposal != nil, r.Result != nil:
		delete(h.commands, key)
	case r.Decision != nil:
		h.decide(key, r.Decision, !r.Time.Before(h.Since))
	}
}

func (h *History) decide(key callKey, d *audit.Decision, recent bool) {
	var asks []audit.Verdict
	var commands []request
	guarded := d.Unconfined
	for _, v := range d.Verdicts {
		guarded = guarded || v.Guard != ""
		if v.Action != "ask" {
			continue
		}
		if asks = append(asks, v); v.Permission == string(effect.Bash) {
			commands = append(commands, request{effect.Bash, v.Resource})
		}
	}
	earlier, running := h.commands[key]
	if !running && d.Allowed {
		h.commands[key] = commands
	}
	switch {
	case guarded || d.By == audit.ByPerson && !d.Allowed:
		for _, v := range asks {
			permission := effect.Permission(v.Permission)
			h.barred[request{class(permission), v.Resource}], h.barred[request{class(permission), v.Host}] = true, true
		}
		for _, command := range earlier { // a rule for the command could lift the ask about its effect
			h.barred[command] = true
		}
	case d.By == audit.ByPerson && !d.Typed && recent:
		seen := map[request]bool{}
		for _, v := range asks {
			if r := narrowest(v, d.Verdicts); !seen[r] {
				seen[r] = true
				a := h.approved[r]
				h.approved[r] = approval{a.count + 1, v.Source, a.alone || len(commands) == 0}
			}
		}
	}
}

// narrowest puts the read or the edit in place of its external_directory request, which would be for both.
func narrowest(v audit.Verdict, all []audit.Verdict) request {
	r := request{effect.Permission(v.Permission), cmp.Or(v.Host, v.Resource)}
	if r.permission != effect.External {
		return r
	}
	for _, access := range []effect.Permission{effect.Edit, effect.Read} {
		if slices.ContainsFunc(all, func(o audit.Verdict) bool {
			return o.Permission == string(access) && o.Resource == v.Resource
		}) {
			return request{access, v.Resource}
		}
	}
	return r
}

// class makes one permission of those on paths, as a rule under one can lift an ask under another.
func class(p effect.Permission) effect.Permission {
	if p.OnPath() {
		return effect.External
	}
	return p
}

// barredUnder reports whether something barred may begin with prefix. An ellipsis stands for unknown text.
func (h *History) barredUnder(permission effect.Permission, prefix string) bool {
	for r := range h.barred {
		known, _, unknown := strings.Cut(r.resource, "…")
		if r.permission == class(permission) &&
			(strings.HasPrefix(known+prefix[len(prefix)-1:], prefix) ||
				unknown && known != "" && strings.HasPrefix(prefix, known)) {
			return true
		}
	}
	return false
}
