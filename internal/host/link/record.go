package link

import (
	"sync"

	"ambit/internal/record/audit"
)

// A Record is what a host has put in its own log about one call, for the operator's. It is only the host's word.
type Record struct {
	Decisions []audit.Decision `json:",omitzero"`
	Activity  []audit.Activity `json:",omitzero"`

	// These are as in an audit.Result.
	CutShort, TakenBack bool           `json:",omitzero"`
	Changes             *audit.Changes `json:",omitzero"`
}

// maxRecorded bounds each list of a Record. The host's own log has all.
const maxRecorded = 200

// records collects the Record of each running call.
type records struct {
	mu     sync.Mutex
	byCall map[string]*Record
}

// watch collects for a call until the function that it returns is called.
func (rs *records) watch(call string) func() Record {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := new(Record)
	rs.byCall[call] = r
	return func() Record {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		delete(rs.byCall, call)
		return *r
	}
}

func (rs *records) add(e audit.Entry) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	switch r := rs.byCall[e.Call]; {
	case r == nil:
	case e.Result != nil:
		r.CutShort, r.TakenBack, r.Changes = e.Result.CutShort, e.Result.TakenBack, e.Result.Changes
	case e.Decision != nil && len(r.Decisions) < maxRecorded:
		d := *e.Decision
		d.Verdicts = d.Verdicts[:min(len(d.Verdicts), maxRecorded)]
		r.Decisions = append(r.Decisions, d)
	case e.Activity != nil && len(r.Activity) < maxRecorded:
		r.Activity = append(r.Activity, *e.Activity)
	case e.Activity != nil:
		r.Activity[maxRecorded-1].Omitted += len(e.Activity.Changed) + len(e.Activity.Programs)
	}
}

func (r Record) bounded() Record {
	r.Decisions = r.Decisions[:min(len(r.Decisions), maxRecorded)]
	r.Activity = r.Activity[:min(len(r.Activity), maxRecorded)]
	if c := r.Changes; c != nil {
		for _, files := range []*audit.Files{&c.Created, &c.Edited, &c.Deleted, &c.Moved, &c.Other} {
			files.Names = files.Names[:min(len(files.Names), maxRecorded)]
		}
	}
	return r
}
