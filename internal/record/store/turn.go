package store

import (
	"context"
	"database/sql"
)

// A TurnState says whether a turn's edits stand.
type TurnState int

// The states.
const (
	Applied   TurnState = iota
	Undone              // and can be redone
	Abandoned           // undone, and then a later turn changed files
)

// A Turn is the work on one prompt that changed files. Its undo copies are filed under Message.
type Turn struct {
	Message string    `json:"-"`
	State   TurnState `json:"-"`
	Prompt  string    `json:"prompt"`
	Changed []string  `json:"changed,omitempty"` // by commands, so there is no copy
}

const upsertTurn = `INSERT INTO turns (session, message, state, content) VALUES (?1, ?2, ?3, ?4)
	ON CONFLICT (session, message) DO UPDATE SET state = ?3, content = ?4`

// SaveTurn adds a turn whose edits stand, or replaces it. The session's undone turns can no longer be redone.
func (s *Store) SaveTurn(ctx context.Context, sessionID string, t Turn) error {
	content, err := s.encode(t)
	if err != nil {
		return err
	}
	return s.save(ctx, sessionID, func(ctx context.Context, s *Store) error {
		err := s.exec(ctx, "UPDATE turns SET state = ? WHERE session = ? AND state = ?", Abandoned, sessionID, Undone)
		if err != nil {
			return err
		}
		return s.exec(ctx, upsertTurn, sessionID, t.Message, Applied, content)
	})
}

// MarkTurn changes a turn's state.
func (s *Store) MarkTurn(ctx context.Context, sessionID, messageID string, state TurnState) error {
	return s.saveDurably(ctx, sessionID, func(ctx context.Context, s *Store) error {
		return s.exec(ctx, "UPDATE turns SET state = ? WHERE session = ? AND message = ?", state, sessionID, messageID)
	})
}

// Turns returns a session's turns that changed files, oldest first.
func (s *Store) Turns(ctx context.Context, sessionID string) ([]Turn, error) {
	return readSession(ctx, s, sessionID, func(s *Store) ([]Turn, error) {
		return collect(ctx, s, func(rows *sql.Rows) (t Turn, err error) {
			var content sql.RawBytes
			if err = rows.Scan(&t.Message, &t.State, &content); err == nil {
				err = s.decode(content, &t)
			}
			return t, err
		}, "SELECT message, state, content FROM turns WHERE session = ? ORDER BY seq", sessionID)
	})
}
