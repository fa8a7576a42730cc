package db

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"ambit/internal/hub/chain"
	"ambit/internal/record/audit"
	"ambit/internal/record/calls"
)

const (
	maxID    = 100     // bytes of a session's or a call's id
	maxWords = 4 << 20 // characters, past which a call's later records add nothing to what is searched

	startHandle = "start" // of each step that says for whom a session works
)

func callHandle(id string) string { return "call " + id }

// callID bounds an id. Some gateways make long ones, and the same call on two hosts differs only at its end.
func callID(id string) string {
	if len(id) > maxID {
		return digest(id)
	}
	return storable(id)
}

// A storedLine is a line with its place in the table of records.
type storedLine struct {
	chain.Line
	id int64
	at time.Time
}

// A pendingStep is a step that a batch begins or adds to.
type pendingStep struct {
	*calls.Step
	stored    Step // what is kept beside the calls.Step
	handle    string
	words     strings.Builder // of this batch's records
	continued bool
}

// A folding turns the new lines of one log into steps. The caller keeps other writers from that log.
type folding struct {
	tx        *sql.Tx
	host, log string

	folder  calls.Folder
	looked  map[[2]string]bool // the sessions and handles that need no look in the database
	pending map[*calls.Step]*pendingStep
	order   []*pendingStep
}

func foldLines(ctx context.Context, tx *sql.Tx, host, log string, lines []storedLine) error {
	f := folding{tx: tx, host: host, log: log, looked: map[[2]string]bool{}, pending: map[*calls.Step]*pendingStep{}}
	for _, l := range lines {
		if err := f.add(ctx, l); err != nil {
			return err
		}
	}
	return f.save(ctx)
}

func (f *folding) add(ctx context.Context, l storedLine) error {
	r := l.Record
	if r.Egress != nil && !r.Egress.Refused { // Requests to the model would bury the calls.
		return nil
	}
	r.Seq, r.Time = l.Seq, l.at
	r.Session, r.Parent, r.Call = clip(r.Session, maxID), clip(r.Parent, maxID), callID(r.Call)
	if err := f.recall(ctx, r); err != nil {
		return err
	}
	s, began := f.folder.Add(r)
	if s == nil {
		return nil
	}
	p := f.pending[s]
	switch last := len(f.order) - 1; {
	case !began:
	case s.Withheld != "" && r.Parent == "" && last >= 0 &&
		f.order[last].Withheld == s.Withheld && f.order[last].Session == s.Session:
		p = f.order[last]
	default:
		p = f.track(s, Step{})
		if s.Call != nil {
			p.handle = callHandle(r.Call)
		} else if s.Start != nil || r.Parent != "" || s.NamesOperator() {
			p.handle = startHandle
		}
		f.looked[[2]string{r.Session, p.handle}] = true
		p.note(r.Session)
	}
	if s.Call != nil && f.log == HubLog { // Each of the gateway's decisions is a call of its own.
		f.folder.Forget(s)
	}
	p.stored.Records = append(p.stored.Records, l.id)
	p.note(searchedTexts(r)...)
	return nil
}

func (f *folding) track(s *calls.Step, stored Step) *pendingStep {
	p := &pendingStep{Step: s, stored: stored, continued: len(stored.Records) > 0}
	f.pending[s], f.order = p, append(f.order, p)
	return p
}

// recall gives the folder what earlier batches said of r's session and call.
func (f *folding) recall(ctx context.Context, r audit.Record) error {
	wanted := [][2]string{{cmp.Or(r.Parent, r.Session), startHandle}}
	if calls.Continues(r) {
		wanted = append(wanted, [2]string{r.Session, callHandle(r.Call)})
	}
	for _, key := range wanted {
		if f.looked[key] || f.log == HubLog {
			continue
		}
		f.looked[key] = true
		s, err := one(ctx, f.tx, func(s *Step) []any { return []any{document{s}} }, `SELECT content FROM step_views
			WHERE host = $1 AND log = $2 AND session = $3 AND handle = $4 ORDER BY id DESC LIMIT 1`,
			f.host, f.log, key[0], key[1])
		switch {
		case errors.Is(err, ErrNotFound):
		case err != nil:
			return err
		case s.Call != nil:
			f.folder.Resume(f.track(&s.Step, s).Step)
		default:
			f.folder.Know(key[0], s.Who)
		}
	}
	return nil
}

// note adds texts to what is searched. A call's records repeat its command, and once is enough.
func (p *pendingStep) note(texts ...string) {
	const compared = 4 << 10
	for _, text := range texts {
		have := p.words.String()
		if text = fold(text); !strings.Contains(have[:min(len(have), compared)], text) {
			p.words.WriteString(text + "\n")
		}
	}
}

func searchedTexts(r audit.Record) (texts []string) {
	switch {
	case r.Proposal != nil:
		subject := (&calls.Call{Proposal: *r.Proposal}).Subject()
		texts = append(texts, subject, r.Proposal.Tool, r.Host, changedLines(r.Proposal.Diff))
	case r.Decision != nil:
		texts = append(texts, r.Decision.Reason)
		for _, v := range r.Decision.Verdicts {
			if texts = append(texts, v.Resource, v.Host); v.Action != "allow" {
				texts = append(texts, v.Rule)
			}
		}
	case r.Activity != nil:
		a := r.Activity
		texts = slices.Concat(a.Programs, a.Changed, a.Reached, a.Signalled)
	case r.Result != nil:
		texts = append(texts, r.Result.Error, changedLines(r.Result.Diff))
		if c := r.Result.Changes; c != nil {
			texts = slices.Concat(texts, c.Created.Names, c.Edited.Names, c.Deleted.Names, c.Moved.Names, c.Other.Names)
		}
	case r.Event != nil:
		texts = append(texts, r.Event.What, r.Event.Detail)
	case r.Egress != nil:
		texts = append(texts, r.Egress.Destination)
	}
	return texts
}

// changedLines returns the text that a diff adds or removes.
func changedLines(diff string) string {
	var changed strings.Builder
	_, hunks, _ := strings.Cut(diff, "@@")
	for line := range strings.Lines(hunks) {
		if line[0] == '+' || line[0] == '-' {
			changed.WriteString(line[1:])
		}
	}
	return changed.String()
}

func (s Step) folk() string {
	people := []string{s.Operator, s.User}
	if c := s.Call; c != nil {
		people = slices.Concat(people, []string{c.TypedBy()}, c.Approvers(), c.Refusers())
	}
	return fold(clip(strings.Join(slices.Compact(people), "\n"), 2000))
}

func (f *folding) save(ctx context.Context) error {
	var steps, views [][]any
	for _, p := range f.order {
		s := p.stored
		s.Step, s.Log = *p.Step, f.log
		outcome, folk := string(s.Outcome()), s.folk()
		s.shorten()
		content, err := json.Marshal(s)
		if err != nil {
			return err
		}
		if !p.continued {
			steps = append(steps, []any{s.ID(), micros(s.Time), f.host, outcome, folk, p.words.String()})
			views = append(views, []any{s.ID(), f.host, f.log, cmp.Or(s.Root, s.Session), s.Session, p.handle, content})
			continue
		}
		// If the step has just been pruned, these find no row.
		if _, err := f.tx.ExecContext(ctx, `UPDATE steps SET outcome = $2, folk = $3,
			words = CASE WHEN length(words) < $5 THEN words || CAST($4 AS TEXT) ELSE words END WHERE id = $1`,
			s.ID(), outcome, folk, p.words.String(), maxWords); err != nil {
			return err
		}
		_, err = f.tx.ExecContext(ctx, "UPDATE step_views SET content = $2 WHERE id = $1", s.ID(), content)
		if err != nil {
			return err
		}
	}
	if _, err := insertRows(ctx, f.tx, "steps (id, at, host, outcome, folk, words)", steps); err != nil {
		return err
	}
	_, err := insertRows(ctx, f.tx, "step_views (id, host, log, root, session, handle, content)", views)
	return err
}
