package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/record/seal"
	"ambit/internal/text/hint"
)

// ErrNotFound means that there is no such session.
var ErrNotFound = errors.New("no such session")

const listHint = "Run `ambit session list` to see the saved sessions."

func notFound(id string) error { return hint.With(fmt.Errorf("%w: %q", ErrNotFound, id), listHint) }

// sealedDirectory stands for the folder of a sealed session, whose hash would confirm a guess.
const sealedDirectory = "sealed"

// directoryKey finds a folder's sessions without naming the folder outside their content.
func directoryKey(directory string) []byte {
	sum := sha256.Sum256([]byte(string([]rune(directory)))) // invalid bytes as JSON will have them
	return sum[:]
}

// SaveSession adds or replaces a session. Times that are zero become now, and Updated never goes back.
func (s *Store) SaveSession(ctx context.Context, session transcript.Session) error {
	if !validID(session.ID) {
		return fmt.Errorf("%q is not a valid session id", session.ID)
	}
	return s.change(ctx, session.ID, session.Parent, func(s *Store) error {
		return s.write(ctx, func(ctx context.Context) error { return s.putSession(ctx, session) })
	})
}

const upsertSession = `INSERT INTO sessions (id, parent, directory, updated, content) VALUES (?1, ?2, ?3, ?4, ?5)
	ON CONFLICT (id) DO UPDATE SET parent = ?2, directory = ?3, updated = max(updated, ?4), content = ?5`

func (s *Store) putSession(ctx context.Context, session transcript.Session) error {
	if session.Updated.IsZero() {
		session.Updated = time.Now()
	}
	if session.Created.IsZero() {
		session.Created = session.Updated
	}
	content, err := s.encode(session)
	if err != nil {
		return err
	}
	directory := directoryKey(session.Directory)
	if s.keys.Seals() {
		directory = []byte(sealedDirectory)
	}
	return s.exec(ctx, upsertSession, session.ID, session.Parent, directory, session.Updated.UnixNano(), content)
}

// Session returns the session with that id, or ErrNotFound.
func (s *Store) Session(ctx context.Context, id string) (transcript.Session, error) {
	return readSession(ctx, s, id, func(s *Store) (transcript.Session, error) { return s.session(ctx, id) })
}

func (s *Store) session(ctx context.Context, id string) (transcript.Session, error) {
	found, err := s.sessions(ctx, "id = ?", id)
	if err != nil {
		return transcript.Session{}, err
	}
	if len(found) == 0 {
		return transcript.Session{}, notFound(id)
	}
	return found[0].Session, found[0].locked
}

// Sealed reports whether a session is stored encrypted.
func (s *Store) Sealed(ctx context.Context, id string) (bool, error) {
	found, err := readSession(ctx, s, id, func(s *Store) ([]string, error) {
		return collect(ctx, s, scanOne[string],
			"SELECT id FROM sessions WHERE id = ? AND directory = ?", id, []byte(sealedDirectory))
	})
	return len(found) > 0, err
}

// Latest returns the top-level session of directory that was last updated, or ErrNotFound.
// A later session that the keys do not open may be that one, and is an error.
func (s *Store) Latest(ctx context.Context, directory string) (transcript.Session, error) {
	found, err := readAll(ctx, s, func(s *Store) ([]sessionRow, error) {
		key := directoryKey(directory)
		ids, err := collect(ctx, s, scanOne[string],
			`SELECT id FROM sessions WHERE parent = '' AND directory IN (?1, ?2) AND updated >= coalesce(
			(SELECT updated FROM sessions WHERE parent = '' AND directory = ?1 `+
				`ORDER BY updated DESC LIMIT 1), -1 << 63) ORDER BY updated DESC`,
			key, []byte(sealedDirectory))
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			rows, err := s.sessions(ctx, "id = ?", id)
			if err != nil {
				return nil, err
			}
			if len(rows) > 0 && (rows[0].locked != nil || bytes.Equal(directoryKey(rows[0].Directory), key)) {
				return rows, nil //nolint:nilerr // The row carries its error, which counts only if it is the newest.
			}
		}
		return nil, nil
	})
	if err != nil {
		return transcript.Session{}, err
	}
	if found = newestFirst(found); len(found) > 0 {
		return found[0].Session, found[0].locked
	}
	return transcript.Session{}, hint.With(fmt.Errorf("%w: none was started in %s", ErrNotFound, directory), listHint)
}

// newestFirst sorts what readAll found, and keeps the newest copy of each session.
func newestFirst(rows []sessionRow) []sessionRow {
	slices.SortStableFunc(rows, func(a, b sessionRow) int { return b.Updated.Compare(a.Updated) })
	return firstOfEach(rows, func(row sessionRow) string { return row.ID })
}

// List returns up to limit top-level sessions, the last updated first. A limit below 1 means all.
// One that the keys do not open has only its id and time, and the title "(encrypted)".
func (s *Store) List(ctx context.Context, limit int) ([]transcript.Session, error) {
	if limit < 1 {
		limit = -1
	}
	found, err := readAll(ctx, s, func(s *Store) ([]sessionRow, error) {
		return s.sessions(ctx, "parent = '' ORDER BY updated DESC LIMIT ?", limit)
	})
	var list []transcript.Session
	for _, row := range newestFirst(found) {
		if len(list) != limit {
			list = append(list, row.Session)
		}
	}
	return list, err
}

type sessionRow struct {
	transcript.Session
	locked error // why the content could not be opened
}

func (s *Store) sessions(ctx context.Context, where string, args ...any) ([]sessionRow, error) {
	return collect(ctx, s, func(rows *sql.Rows) (row sessionRow, err error) {
		var updated int64
		var content sql.RawBytes
		if err := rows.Scan(&row.ID, &updated, &content); err != nil {
			return row, err
		}
		if err = s.decode(content, &row.Session); errors.Is(err, seal.ErrLocked) {
			row.Title, row.Created, row.locked, err = "(encrypted)", time.Unix(0, updated), err, nil
		}
		row.Updated = time.Unix(0, updated)
		return row, err
	}, "SELECT id, updated, content FROM sessions WHERE "+where, args...)
}

// Fork copies a session with its messages under new ids, and its index for undo, whose saved state the two share.
// It keeps the Rules but not the Grants, which a person gave to that session only.
func (s *Store) Fork(ctx context.Context, id string) (transcript.Session, error) {
	var fork transcript.Session
	err := s.save(ctx, id, func(ctx context.Context, s *Store) (err error) {
		if fork, err = s.session(ctx, id); err != nil {
			return err
		}
		now := time.Now()
		fork.ID, fork.Grants, fork.Created, fork.Updated = transcript.NewID("ses"), nil, now, now
		if len(fork.Hosts) > 0 {
			fork.Origins = append(fork.Origins, id)
		}
		if fork.Title != "" {
			fork.Title += " (fork)"
		}
		if err := s.putSession(ctx, fork); err != nil {
			return err
		}
		return s.copyMessages(ctx, id, fork.ID, len(fork.Hosts) > 0)
	})
	if err != nil {
		return transcript.Session{}, err
	}
	return fork, nil
}
