// Package undo takes back what a session changed on a host, puts it back again, and shows it as a diff.
//
// The unit is a turn: all that was done for one prompt, by subagents too. While a turn runs, a [Journal] stores what
// each file held before an edit tool changed it. Of the files that commands changed it keeps only the names.
//
// A [History] works from those copies. It changes all of a turn's files or none, and never overwrites a later change.
// An undo is an edit like any other, so it passes the gate and is on record.
package undo

import (
	"context"
	"slices"
	"sync"

	"ambit/internal/agent/transcript"
	"ambit/internal/record/store"
)

const maxChangedKept = 200

// A Turn names the work on one prompt.
type Turn struct {
	Message string // the id of the prompt
	Prompt  string // its first words
	Resumed bool   // it was cut off, and now goes on
}

// A Journal files a session's changes under the turn that is running. It is safe for concurrent use.
type Journal struct {
	store   *store.Store
	session string

	mu    sync.Mutex
	turn  store.Turn // has no Message between turns
	saved bool
}

// NewJournal returns the journal of a session.
func NewJournal(in *store.Store, session string) *Journal {
	return &Journal{store: in, session: session}
}

// Begin opens a turn. It stores nothing until the turn changes a file.
func (j *Journal) Begin(ctx context.Context, t Turn) error {
	turn := store.Turn{Message: t.Message, Prompt: t.Prompt}
	if t.Resumed {
		turns, err := j.store.Turns(ctx, j.session)
		if err != nil {
			return err
		}
		if n := len(turns); n > 0 && turns[n-1].Message == turn.Message {
			turn = turns[n-1]
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.turn, j.saved = turn, false
	return nil
}

// End closes the turn.
func (j *Journal) End() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.turn = store.Turn{}
}

// NoteChanged adds files that a command has changed. Between turns it does nothing.
func (j *Journal) NoteChanged(ctx context.Context, names []string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.turn.Message == "" {
		return nil
	}
	known := len(j.turn.Changed)
	for _, name := range names {
		if len(j.turn.Changed) < maxChangedKept && !slices.Contains(j.turn.Changed, name) {
			j.turn.Changed = append(j.turn.Changed, name)
		}
	}
	if len(j.turn.Changed) == known {
		return nil
	}
	return j.store.SaveTurn(ctx, j.session, j.turn)
}

// Save stores what a file holds. The caller changes the file only if this succeeds.
func (j *Journal) Save(ctx context.Context, c transcript.Change) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.saved {
		if err := j.store.SaveTurn(ctx, j.session, j.turn); err != nil {
			return err
		}
		j.saved = true
	}
	return j.store.SaveUndo(ctx, j.session, j.turn.Message, c)
}
