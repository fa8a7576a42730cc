// Package report makes the intervention report of a session from its audit records.
package report

import (
	"errors"
	"iter"
	"net/netip"
	"slices"
	"strings"
	"time"

	"ambit/internal/record/audit"
	"ambit/internal/record/calls"
)

// A Report is what the audit log says of one session and its subagents.
type Report struct {
	Session string
	Title   string // optional; the log has none

	first, last audit.Header
	records     int
	withheld    map[audit.Withheld]int
	starts      []audit.Record // of the session itself: it has one for each time that it was opened
	steps       []*step
	traffic     tally[route, volume]
	chain       chain

	policies []*step // the signed policies that came while the session ran
	arriving []*step // those since its last record, which count only if it goes on

	family map[string]bool
	folder calls.Folder
}

// A step is a call, an event or a start.
type step struct {
	*calls.Step
	number int // of a call
}

type route struct {
	destination, purpose string
	offHost, refused     bool
}

type volume struct {
	requests, redactions int
	bytes                int64
}

// A chain is the state of the whole log.
type chain struct {
	head   audit.Header
	faults []string // the first few
	broken int
	purged int
}

// A tally is a map that keeps the order in which its keys came.
type tally[K comparable, V any] struct {
	keys   []K
	values map[K]*V
}

func (t *tally[K, V]) at(key K) *V {
	if t.values == nil {
		t.values = map[K]*V{}
	}
	if t.values[key] == nil {
		t.keys, t.values[key] = append(t.keys, key), new(V)
	}
	return t.values[key]
}

// Latest returns the session that was last opened in directory, or "". An
// encrypted session that came later may be that one, and then sealed is set.
func Latest(records iter.Seq2[audit.Record, error], directory string) (session string, sealed bool, err error) {
	for r, err := range records {
		switch {
		case errors.As(err, new(*audit.DamageError)):
		case err != nil:
			return "", false, err
		case r.Start != nil && r.Parent == "" && r.Start.Directory == directory:
			session, sealed = r.Session, false
		case r.Withheld == audit.Sealed && r.Session != "":
			sealed = true
		}
	}
	return session, sealed, nil
}

// Read goes through the log once, and keeps only the session's records.
func Read(records iter.Seq2[audit.Record, error], session string) (*Report, error) {
	const maxFaults = 5
	rep := &Report{
		Session:  session,
		withheld: map[audit.Withheld]int{},
		family:   map[string]bool{session: true},
	}
	for r, err := range records {
		if damage, ok := errors.AsType[*audit.DamageError](err); ok {
			if rep.chain.broken++; rep.chain.broken <= maxFaults {
				rep.chain.faults = append(rep.chain.faults, damage.Error())
			}
			continue
		} else if err != nil {
			return nil, err
		}
		if r.Seq > 0 { // or it waits in a spare folder
			rep.chain.head = r.Header
		}
		if r.Parent != "" && rep.family[r.Parent] {
			rep.family[r.Session] = true
		}
		switch {
		case r.Session != "" && rep.family[r.Session]:
			rep.add(r)
		case r.Withheld == audit.Purged && r.Session == "":
			rep.chain.purged++
		case r.Event != nil && r.Event.What == audit.PolicyChanged && r.Session == "" && !rep.Empty():
			s, _ := rep.folder.Add(r)
			s.Session, rep.arriving = session, append(rep.arriving, &step{Step: s})
		}
	}
	number := 0
	for _, s := range rep.steps {
		if s.Call != nil {
			number++
			s.number = number
		}
	}
	return rep, nil
}

// Empty reports whether the log has no record of the session.
func (rep *Report) Empty() bool { return rep.records == 0 }

// Purged is the number of records that no longer say which session they were of.
func (rep *Report) Purged() int { return rep.chain.purged }

// Intact reports whether the whole log verifies.
func (rep *Report) Intact() bool { return rep.chain.broken == 0 }

func (rep *Report) add(r audit.Record) {
	if rep.records++; rep.records == 1 {
		rep.first = r.Header
	}
	rep.last = r.Header
	rep.takePolicies(r)
	s, began := rep.folder.Add(r)
	switch {
	case !began:
	case r.Withheld != "":
		rep.withheld[r.Withheld]++
	case r.Egress != nil:
		e := r.Egress
		v := rep.traffic.at(route{e.Destination, e.Purpose, e.OffHost, e.Refused})
		v.requests, v.bytes, v.redactions = v.requests+1, v.bytes+e.Bytes, v.redactions+e.Redactions
	case r.Start != nil && r.Session == rep.Session:
		if rep.starts = append(rep.starts, r); len(rep.starts) > 1 {
			rep.steps = append(rep.steps, &step{Step: s})
		}
	default:
		rep.steps = append(rep.steps, &step{Step: s})
	}
}

// takePolicies lists the signed policies that came before r. Each running ambit records the same one.
func (rep *Report) takePolicies(r audit.Record) {
	arrived := rep.arriving
	if rep.arriving = nil; r.Start != nil && r.Session == rep.Session {
		return // The session was closed meanwhile, and its new start names the policy.
	}
	for _, s := range arrived {
		if n := len(rep.policies); n == 0 || rep.policies[n-1].Event.Detail != s.Event.Detail {
			rep.policies, rep.steps = append(rep.policies, s), append(rep.steps, s)
		}
	}
}

// calls returns the steps that are calls.
func (rep *Report) calls() []*step {
	return slices.DeleteFunc(slices.Clone(rep.steps), func(s *step) bool { return s.Call == nil })
}

// offHost counts the destinations beyond this host.
// A command that ignores the proxy leaves only its activity on record.
func (rep *Report) offHost() int {
	places := map[string]bool{}
	for _, route := range rep.traffic.keys {
		if route.offHost && !route.refused {
			places[route.destination] = true
		}
	}
	for _, s := range rep.calls() {
		for _, entry := range s.Call.Activity.Reached {
			if name, _, _ := strings.Cut(entry, " at "); !onHost(entry) && !strings.HasPrefix(entry, "DNS for ") {
				places[name] = true
			}
		}
	}
	return len(places)
}

// onHost reports whether an entry of what a command reached is a Unix socket or a loopback address.
func onHost(entry string) bool {
	to, err := netip.ParseAddrPort(entry[strings.LastIndexByte(entry, ' ')+1:])
	return strings.HasPrefix(entry, "unix:") ||
		err == nil && (to.Addr().Unmap().IsLoopback() || to.Addr().IsUnspecified())
}

func stamp(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }
