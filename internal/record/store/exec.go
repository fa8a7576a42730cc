package store

import (
	"bytes"
	"context"
	"errors"
	"iter"

	"ambit/internal/agent/transcript"
)

// ExecParent is the Parent of the entry that an `ambit exec` gets once it changes a file. So it is in no list of
// sessions, but is deleted as they are.
const ExecParent = "exec"

// recentExecs is how far back undo finds an exec by its folder.
const recentExecs = 200

// LastAndExecs yields a folder's last session and its recent execs, the last updated first. One that the keys do not
// open may be the folder's, and comes with its time and an error.
func (s *Store) LastAndExecs(ctx context.Context, directory string) iter.Seq2[transcript.Session, error] {
	return func(yield func(transcript.Session, error) bool) {
		key := directoryKey(directory)
		rows, err := readAll(ctx, s, func(s *Store) ([]sessionRow, error) {
			return s.sessions(ctx, "parent = ? AND directory IN (?, ?) ORDER BY updated DESC LIMIT ?",
				ExecParent, key, []byte(sealedDirectory), recentExecs)
		})
		if err != nil {
			yield(transcript.Session{}, err)
			return
		}
		if last, err := s.Latest(ctx, directory); last.ID != "" {
			rows = append(rows, sessionRow{last, err})
		} else if !errors.Is(err, ErrNotFound) {
			yield(last, err)
			return
		}
		for _, row := range newestFirst(rows) {
			if (row.locked != nil || bytes.Equal(directoryKey(row.Directory), key)) && !yield(row.Session, row.locked) {
				return
			}
		}
	}
}
