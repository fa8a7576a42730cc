package store

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"slices"

	"ambit/internal/agent/transcript"
)

const insertUndo = "INSERT INTO undo (session, message, redo, content) VALUES (?, ?, ?, ?)"

// An undoHeader is the first line of an undo copy. The old content follows it as it was.
type undoHeader struct {
	Path    []byte `json:"path"` // not a string, since a file's name need not be UTF-8
	Existed bool   `json:"existed"`
	NewHash []byte `json:"newHash"`
}

// SaveUndo keeps what is needed to take back an edit. It is on disk when SaveUndo returns.
// The session must be saved already; the message need not be.
func (s *Store) SaveUndo(ctx context.Context, sessionID, messageID string, c transcript.Change) error {
	return s.saveCopy(ctx, sessionID, messageID, false, c)
}

// SaveRedo is SaveUndo for a change that an undo makes.
func (s *Store) SaveRedo(ctx context.Context, sessionID, messageID string, c transcript.Change) error {
	return s.saveCopy(ctx, sessionID, messageID, true, c)
}

func (s *Store) saveCopy(ctx context.Context, sessionID, messageID string, redo bool, c transcript.Change) error {
	header, err := json.Marshal(undoHeader{Path: []byte(c.Path), Existed: c.Existed, NewHash: c.NewHash[:]})
	if err != nil {
		return err
	}
	return s.saveDurably(ctx, sessionID, func(ctx context.Context, s *Store) error {
		if err := s.touch(ctx, sessionID); err != nil {
			return err
		}
		content := s.keys.Seal(slices.Concat(header, []byte("\n"), c.Old))
		return s.exec(ctx, insertUndo, sessionID, messageID, redo, content)
	})
}

// Changes returns the edits that a message made, oldest first.
func (s *Store) Changes(ctx context.Context, sessionID, messageID string) ([]transcript.Change, error) {
	return s.copies(ctx, sessionID, messageID, false)
}

// RedoCopies returns what SaveRedo kept, oldest first.
func (s *Store) RedoCopies(ctx context.Context, sessionID, messageID string) ([]transcript.Change, error) {
	return s.copies(ctx, sessionID, messageID, true)
}

func (s *Store) copies(ctx context.Context, sessionID, messageID string, redo bool) ([]transcript.Change, error) {
	return readSession(ctx, s, sessionID, func(s *Store) ([]transcript.Change, error) {
		return collect(ctx, s, s.scanChange,
			"SELECT content FROM undo WHERE session = ? AND message = ? AND redo = ? ORDER BY seq",
			sessionID, messageID, redo)
	})
}

func (s *Store) scanChange(rows *sql.Rows) (transcript.Change, error) {
	content, err := scanOne[[]byte](rows)
	if err == nil {
		content, err = s.unseal(content)
	}
	if err != nil {
		return transcript.Change{}, err
	}
	line, old, _ := bytes.Cut(content, []byte("\n"))
	var header undoHeader
	if err := json.Unmarshal(line, &header); err != nil {
		return transcript.Change{}, err
	}
	c := transcript.Change{Path: string(header.Path), Existed: header.Existed}
	if len(old) > 0 {
		c.Old = old
	}
	copy(c.NewHash[:], header.NewHash)
	return c, nil
}
