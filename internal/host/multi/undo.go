package multi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/host"
	"ambit/internal/host/link"
	"ambit/internal/host/undo"
	"ambit/internal/host/undo/restore"
	"ambit/internal/model"
	"ambit/internal/text"
)

// lookTime is how long one of several hosts may take to plan an undo. Until then it holds up the others.
const lookTime = 20 * time.Second

// A History is undo.History for all hosts. It names each file as host:path, and keeps the plans of its last Look.
type History struct {
	group  *Group
	guest  host.Guest
	author string

	plans     map[*member]link.Plan
	unreached []undo.FileChange
	messages  []transcript.Message // nil if they cannot be read
}

// History is the session's changes to files, for author to undo, redo or compare as guest.
func (g *Group) History(guest host.Guest, author string) *History {
	return &History{group: g, guest: guest, author: author}
}

// worked lists the hosts that may have changes.
func (g *Group) worked() []*member {
	return slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return !m.known && !m.Joined() })
}

// Look finds the last turn that changed files on any host, or the last that was undone.
// A host that does not answer stands in the way as a file would, because it may have a part in that turn.
func (h *History) Look(ctx context.Context, redo bool) (undo.Plan, error) {
	type look struct {
		link.Plan
		err error
	}
	members := h.group.worked()
	opts := h.group.opts
	h.messages, _ = opts.Machine.Storage.Store.Messages(ctx, opts.Terms.Conversation) // Undo works without them.
	looks := each(members, func(m *member) (l look) {
		if l.Plan, l.err = h.lookAt(ctx, m, redo, len(members) == 1); l.err == nil && h.place(l.Turn) < 0 {
			l.err = fmt.Errorf("%s names a turn that this session does not have", m.Host())
		}
		return l
	})
	stuck := func(i int) bool { return members[i].hasPassed(redo, h.place(looks[i].Turn)) }
	othersWait := false
	for i, l := range looks {
		othersWait = othersWait || l.err == nil && !stuck(i)
	}
	for i, l := range looks {
		if othersWait && l.err == nil && stuck(i) {
			looks[i].err = errors.New("it has not got past a turn that was finished or skipped")
		}
	}
	h.plans, h.unreached = map[*member]link.Plan{}, nil
	var last *look
	var failure error
	for i, l := range looks {
		switch {
		case errors.Is(l.err, undo.ErrNothing):
		case l.err != nil:
			failure = l.err
			h.unreached = append(h.unreached, undo.FileChange{Name: members[i].Host(), What: l.err.Error()})
		case last == nil, redo && l.Undone.After(last.Undone), !redo && l.Turn > last.Turn: // Ids sort by time.
			last = &l
		}
	}
	plan := undo.Plan{Redo: redo}
	if last == nil {
		nothing := fmt.Errorf("%w %s on %s", undo.ErrNothing, plan.Verb(), Few(namesOf(h.group.members)))
		return plan, cmp.Or(failure, nothing)
	}
	whole := len(h.unreached) == 0
	for i, l := range looks {
		if l.err == nil && l.Turn == last.Turn {
			h.plans[members[i]], whole = l.Plan, whole && l.Whole
		}
	}
	if !whole {
		plan.Steps = []restore.Step{{Obstacle: "a host cannot restore all"}}
	}
	plan.Turn = undo.Turn{Message: last.Turn, Prompt: h.promptOf(last.Turn)}
	plan.Lasting = h.Describe(plan).Lasting
	return plan, nil
}

// lookAt gives a host lookTime, unless it is alone. The time does not run out while a person is being asked.
func (h *History) lookAt(ctx context.Context, m *member, redo, alone bool) (link.Plan, error) {
	if err := m.Connect(ctx); err != nil { // It has a limit of its own.
		return link.Plan{}, err
	}
	look := func(ctx context.Context) (link.Plan, error) { return m.Look(ctx, h.guest, h.author, redo) }
	if alone {
		return look(ctx)
	}
	return within(ctx, lookTime, func() bool { return len(h.group.asking) > 0 }, look)
}

// place numbers a turn by its first message, from 1. A host can make up any number of ids, but not of places.
// It returns -1 for a turn later than all, and 0 for one that cannot be placed, such as a call between turns.
func (h *History) place(turn string) int {
	if len(h.messages) == 0 || turn < "msg_" {
		return 0
	}
	began := "msg_" + transcript.IDTime(turn)
	at := slices.IndexFunc(h.messages, func(m transcript.Message) bool { return m.ID >= began })
	if at < 0 {
		return -1
	}
	return at + 1
}

// A passedTurn is the last that a host has finished undoing or redoing, or that was skipped. A host that stays there
// must not keep the others from their next turn.
type passedTurn struct {
	redo  bool
	place int // 0 if there is none
}

func (m *member) pass(t passedTurn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.passed = t
}

func (m *member) hasPassed(redo bool, place int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.passed
	return t.place > 0 && t.redo == redo && (redo && place <= t.place || !redo && place >= t.place)
}

// promptOf finds the words that no host is told: the prompt of a turn, or the command that was typed.
func (h *History) promptOf(turn string) string {
	messages, words := h.messages, "a turn"
	at := slices.IndexFunc(messages, func(m transcript.Message) bool { // A fork keeps only the time of an id.
		return transcript.IDTime(m.ID) == transcript.IDTime(turn)
	})
	prompted := at >= 0
	if prompted {
		turn = messages[at].ID
	}
	for _, m := range messages {
		for _, part := range m.Parts {
			switch {
			case prompted && m.ID <= turn && m.Role == model.User && !part.Synthetic && part.Text != "":
				words, _, _ = strings.Cut(strings.TrimSpace(part.Text), "\n")
			case !prompted && m.ID > turn && part.Call != nil:
				return text.Clip(part.Call.Title, 70)
			}
		}
	}
	return text.Clip(words, 70)
}

// Describe words the plan of the last Look.
func (h *History) Describe(plan undo.Plan) undo.Reversal {
	all := undo.Reversal{Redone: plan.Redo, Prompt: plan.Prompt, Left: slices.Clone(h.unreached)}
	for _, m := range h.group.members {
		if p, planned := h.plans[m]; planned {
			add(&all, m.Host(), p.Reversal)
		}
	}
	return all
}

// Apply carries out the plan of the last Look, on its hosts side by side.
func (h *History) Apply(ctx context.Context, plan undo.Plan, scope undo.Scope) (undo.Reversal, error) {
	if scope == undo.AllOrNothing && !plan.Whole() {
		return undo.Reversal{Redone: plan.Redo, Prompt: plan.Prompt, Left: h.Describe(plan).Left}, nil
	}
	type ending struct {
		undo.Reversal
		err error
	}
	members := slices.DeleteFunc(h.group.worked(), func(m *member) bool { return h.plans[m].ID == "" })
	ended := each(members, func(m *member) (e ending) {
		e.Reversal, e.err = m.Apply(ctx, h.guest, h.author, h.plans[m], scope)
		return e
	})
	all := undo.Reversal{Redone: plan.Redo, Prompt: plan.Prompt, Left: slices.Clone(h.unreached)}
	all.Over = len(h.unreached) == 0 || scope == undo.Skipping
	var record []string
	for i, e := range ended {
		name := members[i].Host()
		if add(&all, name, e.Reversal); e.err != nil {
			all.Left = append(all.Left, undo.FileChange{Name: name, What: e.err.Error()})
		}
		if e.Over && e.err == nil || scope == undo.Skipping {
			members[i].pass(passedTurn{plan.Redo, h.place(plan.Message)})
		}
		all.Over = all.Over && e.Over && e.err == nil
		record = append(record, link.Stamp(name)+e.Counts())
		if e.err != nil {
			record[i] += "; " + e.err.Error()
		}
	}
	return all, h.group.opts.Session.Note(h.author, plan.Verb(), strings.Join(record, "\n"))
}

func add(all *undo.Reversal, name string, r undo.Reversal) {
	all.Count += max(r.Count, 0)
	all.Files, all.Left = append(all.Files, on(name, r.Files)...), append(all.Left, on(name, r.Left)...)
	for _, what := range r.Lasting {
		all.Lasting = append(all.Lasting, link.Stamp(name)+oneLine(what))
	}
}

func on(name string, files []undo.FileChange) (named []undo.FileChange) {
	for _, f := range files {
		named = append(named, undo.FileChange{Name: name + ":" + oneLine(f.Name), What: oneLine(f.What)})
	}
	return named
}

func oneLine(s string) string {
	return strings.ReplaceAll(strings.TrimSuffix(marked("", text.Shorten(s, 4096, "…")), "\n"), "\n", `\n`)
}

// Diff returns the session's net change, host by host. It names the hosts that do not answer.
func (h *History) Diff(ctx context.Context) (all undo.Changes, _ error) {
	for _, net := range each(h.group.worked(), func(m *member) undo.Changes {
		net, err := m.Diff(ctx, h.guest, h.author)
		if err != nil && !errors.Is(err, undo.ErrNothing) {
			return undo.Changes{Other: []undo.FileChange{{Name: m.Host(), What: "not known: " + err.Error()}}}
		}
		return undo.Changes{Diff: labelled(m.Host(), net.Diff), Other: on(m.Host(), net.Other)}
	}) {
		all.Diff, all.Other = all.Diff+net.Diff, append(all.Other, net.Other...)
	}
	return all, ctx.Err()
}
