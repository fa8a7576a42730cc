// Package undo takes back what a session changed on a host, puts it back again, and shows it as a diff.
//
// The unit is a turn: all that was done for one prompt, by subagents too, or one `ambit exec`. Whoever changes a file
// first saves its old state in a part (package saved). A [Journal] lists each part under its turn, in an index in the
// session store that only grows.
//
// A [History] replays that index. It has package restore do the work: in this process, or through sudo for the parts
// of other users. An undo passes the gate like any other change, and is saved like any other, so a redo is the undo of
// an undo. A [Plan] and a [Reversal] are plain data.
package undo

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/gate"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/undo/saved"
	"ambit/internal/record"
	"ambit/internal/record/store"
	"ambit/internal/text"
)

const maxLasting = 20

// A Turn names the work on one prompt.
type Turn struct {
	Message string // the id of the prompt
	Prompt  string // its first words
}

// A Journal files a session's changes under their turns. It is safe for concurrent use.
type Journal struct {
	storage *record.Storage
	session string
	ensure  func() error

	mu   sync.Mutex
	turn *openTurn // nil between turns
}

// An openTurn stores nothing until it changes a file.
type openTurn struct {
	Turn
	mu      sync.Mutex
	stored  bool
	lasting []string
}

// NewJournal returns the journal of a session. If ensure is set, it is called before each entry, to store the session.
func NewJournal(in *record.Storage, session string, ensure func() error) *Journal {
	return &Journal{storage: in, session: session, ensure: ensure}
}

// Begin opens a turn, or goes on with one that was cut off.
func (j *Journal) Begin(t Turn) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.turn = &openTurn{Turn: t}
}

// End closes the turn. Its background jobs still file their changes under it.
func (j *Journal) End() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.turn = nil
}

func (j *Journal) add(entries ...store.UndoEntry) error {
	if j.ensure != nil {
		if err := j.ensure(); err != nil {
			return err
		}
	}
	for i, e := range entries {
		if entries[i].Time = time.Now(); e.Part != nil {
			j.storage.NotePart(*e.Part)
		}
	}
	return j.storage.Store.AddUndoEntries(context.Background(), j.session, entries...)
}

// A Call is one tool call's place in the journal. It implements gate.Undo.
type Call struct {
	journal *Journal
	turn    *openTurn
	id      string
	parts   []saved.Ref // under turn.mu
}

// Call begins a call in the open turn. Between turns it is a turn of its own, with that title.
func (j *Journal) Call(title string) *Call {
	j.mu.Lock()
	defer j.mu.Unlock()
	id := transcript.NewID("call") // A model may use an id of its own twice.
	turn := j.turn
	if turn == nil {
		turn = &openTurn{Turn: Turn{Message: id, Prompt: text.Clip(title, 70)}}
	}
	return &Call{journal: j, turn: turn, id: id}
}

// Place implements gate.Undo.
func (c *Call) Place() sandbox.UndoPlace { return c.journal.storage.UndoPlace(c.journal.session) }

// Begin implements gate.Undo.
func (c *Call) Begin(part saved.Ref) error {
	t := c.turn
	t.mu.Lock()
	defer t.mu.Unlock()
	entries := []store.UndoEntry{{Turn: t.Message, Event: store.Worked, Prompt: t.Prompt, Call: c.id, Part: &part}}
	for i := 0; !t.stored && i < len(t.lasting); i++ {
		entries = append(entries, store.UndoEntry{Turn: t.Message, Event: store.Lasted, Text: t.lasting[i]})
	}
	if err := c.journal.add(entries...); err != nil {
		return err
	}
	t.stored, c.parts = true, append(c.parts, part)
	return nil
}

// Lasts implements gate.Undo.
func (c *Call) Lasts(l gate.Lasting) {
	words := cmp.Or(map[gate.LastingKind]string{
		gate.Signalled: "a signal to", gate.Connected: "a connection to", gate.Service: "a request to a service:",
		gate.Unconfined: "whatever ran outside the sandbox:", gate.Kernel: "a write to",
	}[l.Kind], string(l.Kind)) + " " + text.Clip(l.What, 200)
	t := c.turn
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.lasting) == maxLasting {
		words = "more of the kind; the audit log has it all"
	}
	if len(t.lasting) > maxLasting || slices.Contains(t.lasting, words) {
		return
	}
	if t.lasting = append(t.lasting, words); t.stored {
		// It is only a reminder, and the audit log has it too.
		_ = c.journal.add(store.UndoEntry{Turn: t.Message, Event: store.Lasted, Text: words})
	}
}

func (c *Call) partsSoFar() []saved.Ref {
	c.turn.mu.Lock()
	defer c.turn.mu.Unlock()
	return slices.Clone(c.parts)
}
