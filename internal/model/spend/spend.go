// Package spend adds up the tokens and money that sessions have used.
package spend

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
)

// A Total is the sum of some model calls.
type Total struct {
	Calls      int     `json:"calls"`
	Input      int     `json:"input"`
	Output     int     `json:"output"`
	Reasoning  int     `json:"reasoning"`
	CacheRead  int     `json:"cacheRead"`
	CacheWrite int     `json:"cacheWrite"`
	Cost       float64 `json:"cost"`           // in US dollars, of the calls that have a price
	Unpriced   int     `json:"unpricedCalls"`  // their cost is unknown
	Estimated  int     `json:"estimatedCalls"` // their server gave no counts
}

func isCall(m transcript.Message) bool { return m.Role == model.Assistant && m.Model != "" }

// Add counts m, if it is a model call.
func (t *Total) Add(m transcript.Message) {
	if !isCall(m) {
		return
	}
	u := m.Usage
	t.Calls, t.Input, t.Output, t.Reasoning = t.Calls+1, t.Input+u.Input, t.Output+u.Output, t.Reasoning+u.Reasoning
	t.CacheRead, t.CacheWrite, t.Cost = t.CacheRead+u.CacheRead, t.CacheWrite+u.CacheWrite, t.Cost+u.Cost
	if !u.Priced {
		t.Unpriced++
	}
	if u.Estimated {
		t.Estimated++
	}
}

// Dollars formats the cost for people. If some calls have no price, it says so.
func (t Total) Dollars() string {
	amount := fmt.Sprintf("$%.2f", t.Cost)
	if t.Cost > 0 && t.Cost < 1 {
		amount = fmt.Sprintf("$%.4f", t.Cost)
	}
	switch t.Unpriced {
	case 0:
		return amount
	case t.Calls:
		return "unknown"
	}
	return amount + " + unknown"
}

func (t Total) String() string {
	about := ""
	if t.Estimated > 0 {
		about = "about "
	}
	return fmt.Sprintf("Model calls: %d. Tokens: %s%d in (%d from the cache), %d out. Cost: %s.",
		t.Calls, about, t.Input+t.CacheRead+t.CacheWrite, t.CacheRead, t.Output+t.Reasoning, t.Dollars())
}

// A Row is the total of one model or day.
type Row struct {
	Name string `json:"name"`
	Total
}

// A ToolRow is the use of one tool.
type ToolRow struct {
	Name    string `json:"name"`
	Calls   int    `json:"calls"`
	Failed  int    `json:"failed"`
	Refused int    `json:"refused"`
}

// A Report is the use of many sessions.
type Report struct {
	Sessions int       `json:"sessions"`
	Total    Total     `json:"total"`
	Models   []Row     `json:"models"`
	Days     []Row     `json:"days"`
	Tools    []ToolRow `json:"tools"`
	Locked   int       `json:"encryptedSessions"` // left out for want of a key
}

// A Ledger gathers a Report.
type Ledger struct {
	since        time.Time
	report       Report
	models, days map[string]Total
	tools        map[string]ToolRow
	seen         map[messageKey]string // the session that had it first
}

// A messageKey identifies a message. Its copies in forks have other ids but the same key, so they are counted once.
type messageKey struct {
	created, completed int64
	model              string
	usage              model.Usage
}

// NewLedger returns a Ledger that passes over what came before since.
func NewLedger(since time.Time) *Ledger {
	return &Ledger{
		since:  since,
		models: map[string]Total{},
		days:   map[string]Total{},
		tools:  map[string]ToolRow{},
		seen:   map[messageKey]string{},
	}
}

// Add takes the messages of a session, which is a subagent's if it has a parent.
func (l *Ledger) Add(id, parent string, messages []transcript.Message) {
	before := l.report.Total.Calls
	for _, m := range messages {
		key := messageKey{m.Created.UnixNano(), m.Completed.UnixNano(), m.Model, m.Usage}
		if !isCall(m) || m.Created.Before(l.since) || cmp.Or(l.seen[key], id) != id {
			continue
		}
		l.seen[key] = id
		l.report.Total.Add(m)
		addTo(l.models, m.Model, m)
		addTo(l.days, m.Created.Local().Format(time.DateOnly), m)
		for _, part := range m.Parts {
			if part.Call != nil {
				l.addCall(*part.Call)
			}
		}
	}
	if parent == "" && l.report.Total.Calls > before {
		l.report.Sessions++
	}
}

func addTo(totals map[string]Total, name string, m transcript.Message) {
	t := totals[name]
	t.Add(m)
	totals[name] = t
}

func (l *Ledger) addCall(c transcript.Call) {
	row := l.tools[c.Tool]
	row.Name, row.Calls = c.Tool, row.Calls+1
	if c.Display.Refused {
		row.Refused++
	} else if c.Status == transcript.Failed {
		row.Failed++
	}
	l.tools[c.Tool] = row
}

// Report returns the sums: models and days by name, and the most used tools first.
func (l *Ledger) Report() Report {
	r := l.report
	r.Models, r.Days, r.Tools = rows(l.models), rows(l.days), slices.AppendSeq([]ToolRow{}, maps.Values(l.tools))
	slices.SortFunc(r.Tools, func(a, b ToolRow) int {
		return cmp.Or(b.Calls-a.Calls, cmp.Compare(a.Name, b.Name))
	})
	return r
}

func rows(totals map[string]Total) []Row {
	all := []Row{}
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		all = append(all, Row{name, totals[name]})
	}
	return all
}
