package store

import (
	"cmp"
	"context"
	"database/sql"
	"strings"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/record/seal"
)

const upsertMessage = `INSERT INTO messages (session, id, summary, content) VALUES (?1, ?2, ?3, ?4)
	ON CONFLICT (session, id) DO UPDATE SET summary = ?3, content = ?4`

// SaveMessage adds a message to the end of a session, or replaces the one with its id where it stands.
func (s *Store) SaveMessage(ctx context.Context, sessionID string, m transcript.Message) error {
	return s.save(ctx, sessionID, func(ctx context.Context, s *Store) error {
		if err := s.touch(ctx, sessionID); err != nil {
			return err
		}
		return s.putMessage(ctx, sessionID, m)
	})
}

func (s *Store) touch(ctx context.Context, sessionID string) error {
	stmt, err := s.prepare(ctx, "UPDATE sessions SET updated = max(updated, ?) WHERE id = ?")
	if err != nil {
		return err
	}
	result, err := stmt.ExecContext(ctx, time.Now().UnixNano(), sessionID)
	if err != nil {
		return err
	}
	n, err := result.RowsAffected()
	if err == nil && n == 0 {
		return notFound(sessionID)
	}
	return err
}

func (s *Store) putMessage(ctx context.Context, sessionID string, m transcript.Message) error {
	content, err := s.encode(m)
	if err != nil {
		return err
	}
	return s.exec(ctx, upsertMessage, sessionID, m.ID, m.Summary, content)
}

// Messages returns a session's messages in the order in which they were first saved.
func (s *Store) Messages(ctx context.Context, sessionID string) ([]transcript.Message, error) {
	return readSession(ctx, s, sessionID, func(s *Store) ([]transcript.Message, error) {
		return s.messages(ctx, sessionID)
	})
}

func (s *Store) messages(ctx context.Context, sessionID string) ([]transcript.Message, error) {
	return collect(ctx, s, s.scanMessage, "SELECT content FROM messages WHERE session = ? ORDER BY seq", sessionID)
}

// Window is Messages from the last summary on: what the model still sees.
func (s *Store) Window(ctx context.Context, sessionID string) ([]transcript.Message, error) {
	return readSession(ctx, s, sessionID, func(s *Store) ([]transcript.Message, error) {
		return collect(ctx, s, s.scanMessage, `SELECT content FROM messages WHERE session = ?1 AND seq >= coalesce(
			(SELECT seq FROM messages WHERE session = ?1 AND summary ORDER BY seq DESC LIMIT 1), 0) ORDER BY seq`,
			sessionID)
	})
}

func (s *Store) scanMessage(rows *sql.Rows) (m transcript.Message, err error) {
	var content sql.RawBytes
	if err = rows.Scan(&content); err == nil {
		err = s.decode(content, &m)
	}
	return m, err
}

// copyMessages gives each message a new id. With keepTimes it has the old one's time, by which hosts know a turn.
func (s *Store) copyMessages(ctx context.Context, from, to string, keepTimes bool) error {
	messages, err := s.messages(ctx, from)
	if err != nil {
		return err
	}
	entries, err := s.undoEntries(ctx, from)
	if err != nil {
		return err
	}
	renamed := map[string]string{}
	for _, m := range messages {
		original := m.ID
		m.ID = transcript.NewID("msg")
		if keepTimes {
			m.ID = strings.Replace(m.ID, transcript.IDTime(m.ID), transcript.IDTime(original), 1)
		}
		renamed[original] = m.ID
		for i := range m.Parts {
			m.Parts[i].ID = transcript.NewID("prt")
		}
		if err := s.putMessage(ctx, to, m); err != nil {
			return err
		}
		err := s.copyContent(ctx, "undo", "redo", from, original, to, m.ID)
		if err == nil {
			err = s.copyContent(ctx, "turns", "state", from, original, to, m.ID)
		}
		if err != nil {
			return err
		}
	}
	for i, e := range entries {
		entries[i].Turn = cmp.Or(renamed[e.Turn], e.Turn)
	}
	return s.putUndoEntries(ctx, to, withLoan(entries, from))
}

// copyContent copies the rows of table that an earlier version stored for a message, and seals those that were written
// in the clear.
func (s *Store) copyContent(ctx context.Context, table, column, session, message, toSession, toMessage string) error {
	type row struct {
		value   int
		content []byte
	}
	found, err := collect(ctx, s, func(rows *sql.Rows) (r row, err error) {
		err = rows.Scan(&r.value, &r.content)
		return r, err
	}, "SELECT "+column+", content FROM "+table+" WHERE session = ? AND message = ? ORDER BY seq", session, message)
	if err != nil {
		return err
	}
	for _, r := range found {
		if table == "undo" && r.value == undoEntry {
			continue
		}
		if !seal.Sealed(r.content) {
			r.content = s.keys.Seal(r.content)
		}
		insert := "INSERT INTO " + table + " (session, message, " + column + ", content) VALUES (?, ?, ?, ?)"
		if err := s.exec(ctx, insert, toSession, toMessage, r.value, r.content); err != nil {
			return err
		}
	}
	return nil
}

// LastBefore returns the message that precedes another, or the zero Message.
func (s *Store) LastBefore(ctx context.Context, sessionID, messageID string) (transcript.Message, error) {
	found, err := readSession(ctx, s, sessionID, func(s *Store) ([]transcript.Message, error) {
		return collect(ctx, s, s.scanMessage, `SELECT content FROM messages WHERE session = ?1
			AND seq < (SELECT seq FROM messages WHERE session = ?1 AND id = ?2) ORDER BY seq DESC LIMIT 1`,
			sessionID, messageID)
	})
	if len(found) == 0 {
		return transcript.Message{}, err
	}
	return found[0], nil
}
