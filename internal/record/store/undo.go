package store

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/undo/saved"
)

const insertUndo = "INSERT INTO undo (session, message, redo, content) VALUES (?, ?, ?, ?)"

// The kinds of row in the table undo, as its column redo has them. Only entries are still written.
const (
	oldUndoCopy = iota
	oldRedoCopy
	undoEntry
)

// An UndoEvent is the kind of an UndoEntry.
type UndoEvent string

// The events.
const (
	Worked    UndoEvent = "work"       // a call is about to change files, and saves their state in Part
	Lasted    UndoEvent = "lasting"    // a call did what Text says, which no undo takes back
	TookBack  UndoEvent = "taken back" // the parts of Call have cancelled each other, after a failed check
	Attempted UndoEvent = "attempt"    // an undo or redo is about to change files, and saves their state in Part
	Withdrawn UndoEvent = "withdrawn"  // the attempts so far have cancelled each other
	Reversed  UndoEvent = "reversed"   // the undo or redo is over
	Forked    UndoEvent = "forked"     // the entries so far are a copy; in place of a turn it has what Loans reads
)

// An UndoEntry is a line of a session's index of saved state. The index only grows, by a few entries for each call.
type UndoEntry struct {
	Turn   string     `json:"-"` // the id of the prompt
	Event  UndoEvent  `json:"event"`
	Time   time.Time  `json:"time"`
	Prompt string     `json:"prompt,omitempty"`
	Call   string     `json:"call,omitempty"`
	Part   *saved.Ref `json:"part,omitempty"`
	Text   string     `json:"text,omitempty"`
}

// AddUndoEntries adds to the index of a session, which must be saved already. They are on disk when it returns.
func (s *Store) AddUndoEntries(ctx context.Context, sessionID string, entries ...UndoEntry) error {
	return s.saveDurably(ctx, sessionID, func(ctx context.Context, s *Store) error {
		if err := s.touch(ctx, sessionID); err != nil {
			return err
		}
		return s.putUndoEntries(ctx, sessionID, entries)
	})
}

func (s *Store) putUndoEntries(ctx context.Context, sessionID string, entries []UndoEntry) error {
	for _, e := range entries {
		content, err := s.encode(e)
		if err == nil {
			err = s.exec(ctx, insertUndo, sessionID, e.Turn, undoEntry, content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// UndoEntries returns a session's index, oldest first.
func (s *Store) UndoEntries(ctx context.Context, sessionID string) ([]UndoEntry, error) {
	return readSession(ctx, s, sessionID, func(s *Store) ([]UndoEntry, error) { return s.undoEntries(ctx, sessionID) })
}

func (s *Store) undoEntries(ctx context.Context, sessionID string) ([]UndoEntry, error) {
	return collect(ctx, s, func(rows *sql.Rows) (e UndoEntry, err error) {
		var content sql.RawBytes
		if err = rows.Scan(&e.Turn, &content); err == nil {
			err = s.decode(content, &e)
		}
		return e, err
	}, "SELECT message, content FROM undo WHERE session = ? AND redo = ? ORDER BY seq", sessionID, undoEntry)
}

// A Loan says that a fork's index names the parts that another session had saved by some time.
type Loan struct {
	Fork, Lender string
	Until        time.Time
}

const loanFormat = "fork of %s %d"

// withLoan ends a copy of the lender's index.
func withLoan(entries []UndoEntry, lender string) []UndoEntry {
	if !slices.ContainsFunc(entries, func(e UndoEntry) bool { return e.Part != nil }) {
		return entries
	}
	now := time.Now()
	return append(entries, UndoEntry{Turn: fmt.Sprintf(loanFormat, lender, now.UnixNano()), Event: Forked, Time: now})
}

// InheritUndo is Fork's share of work on a host, which learns of a fork only later. The origins are as in
// transcript.Session. It copies from the last that has an index here the turns that began before that one was forked.
func (s *Store) InheritUndo(ctx context.Context, origins []string, fork string) error {
	child := fork
	for _, origin := range slices.Backward(origins) {
		entries, err := s.UndoEntries(ctx, origin)
		if err != nil {
			return err
		}
		if len(entries) > 0 {
			entries = slices.DeleteFunc(entries, func(e UndoEntry) bool {
				return e.Event != Forked && transcript.IDTime(e.Turn) > transcript.IDTime(child)
			})
			return s.AddUndoEntries(ctx, fork, withLoan(entries, origin)...)
		}
		child = origin
	}
	return nil
}

// Loans returns those of all stored forks. It needs no key.
func (s *Store) Loans(ctx context.Context) ([]Loan, error) {
	return readAll(ctx, s, func(s *Store) ([]Loan, error) {
		return collect(ctx, s, func(rows *sql.Rows) (l Loan, err error) {
			var text string
			var until int64
			if err = rows.Scan(&l.Fork, &text); err == nil {
				_, err = fmt.Sscanf(text, loanFormat, &l.Lender, &until)
			}
			l.Until = time.Unix(0, until)
			return l, err
		}, "SELECT session, message FROM undo WHERE message GLOB 'fork of *'")
	})
}

// A TurnState says whether a turn's changes stand.
type TurnState int

// The states.
const (
	Applied   TurnState = iota
	Undone              // and can be redone
	Abandoned           // neither undo nor redo will come to it again
)

// An OldTurn is a turn whose copies an earlier version of ambit put in the database itself.
type OldTurn struct {
	Message string    `json:"-"`
	State   TurnState `json:"-"`
	Prompt  string    `json:"prompt"`
	Changed []string  `json:"changed,omitempty"` // by commands, so there is no copy
}

const upsertTurn = `INSERT INTO turns (session, message, state, content) VALUES (?1, ?2, ?3, ?4)
	ON CONFLICT (session, message) DO UPDATE SET state = ?3, content = ?4`

// OldTurns returns a session's, oldest first.
func (s *Store) OldTurns(ctx context.Context, sessionID string) ([]OldTurn, error) {
	return readSession(ctx, s, sessionID, func(s *Store) ([]OldTurn, error) {
		return collect(ctx, s, func(rows *sql.Rows) (t OldTurn, err error) {
			var content sql.RawBytes
			if err = rows.Scan(&t.Message, &t.State, &content); err == nil {
				err = s.decode(content, &t)
			}
			return t, err
		}, "SELECT message, state, content FROM turns WHERE session = ? ORDER BY seq", sessionID)
	})
}

// OldCopies returns the edits of an OldTurn, or with redo those that its undos made, oldest first.
func (s *Store) OldCopies(ctx context.Context, sessionID, messageID string, redo bool) ([]saved.OldEdit, error) {
	kind := oldUndoCopy
	if redo {
		kind = oldRedoCopy
	}
	return readSession(ctx, s, sessionID, func(s *Store) ([]saved.OldEdit, error) {
		return collect(ctx, s, s.scanOldCopy,
			"SELECT content FROM undo WHERE session = ? AND message = ? AND redo = ? ORDER BY seq",
			sessionID, messageID, kind)
	})
}

// scanOldCopy reads a line of JSON, which the old content follows as it was.
func (s *Store) scanOldCopy(rows *sql.Rows) (saved.OldEdit, error) {
	content, err := scanOne[[]byte](rows)
	if err == nil {
		content, err = s.unseal(content)
	}
	if err != nil {
		return saved.OldEdit{}, err
	}
	line, old, _ := bytes.Cut(content, []byte("\n"))
	var header struct {
		Path, NewHash []byte
		Existed       bool
	}
	err = json.Unmarshal(line, &header)
	c := saved.OldEdit{Path: string(header.Path), Existed: header.Existed, Old: old}
	copy(c.NewHash[:], header.NewHash)
	return c, err
}
