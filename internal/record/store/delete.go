package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ambit/internal/host/files/private"
)

// A Stub is what is known of a session without a key.
type Stub struct {
	ID, Parent string
	Updated    time.Time
}

// Stubs lists all sessions, subagents' too, the oldest first.
func (s *Store) Stubs(ctx context.Context) ([]Stub, error) {
	stubs, err := readAll(ctx, s, func(s *Store) ([]Stub, error) {
		return collect(ctx, s, func(rows *sql.Rows) (stub Stub, err error) {
			var updated int64
			err = rows.Scan(&stub.ID, &stub.Parent, &updated)
			stub.Updated = time.Unix(0, updated)
			return stub, err
		}, "SELECT id, parent, updated FROM sessions ORDER BY updated DESC")
	})
	slices.SortStableFunc(stubs, func(a, b Stub) int { return b.Updated.Compare(a.Updated) })
	stubs = firstOfEach(stubs, func(stub Stub) string { return stub.ID })
	slices.Reverse(stubs)
	return stubs, err
}

// Delete removes a session and its subagents' sessions, with their undo copies, inputs and saved
// output. It returns a *BusyError if one of them, or a session above them, is claimed.
func (s *Store) Delete(ctx context.Context, id string) error {
	family, release, err := s.ClaimFamily(ctx, id)
	if err != nil {
		return err
	}
	defer release()
	return s.Erase(ctx, family)
}

// ClaimFamily claims a session with those above and below it, and returns it with those below.
func (s *Store) ClaimFamily(ctx context.Context, id string) (family []string, release func(), err error) {
	const (
		below = `WITH RECURSIVE tree (id) AS (SELECT id FROM sessions WHERE id = ?
			UNION SELECT s.id FROM sessions s JOIN tree ON s.parent = tree.id) SELECT id FROM tree`
		above = `WITH RECURSIVE line (id) AS (SELECT parent FROM sessions WHERE id = ?
			UNION SELECT parent FROM sessions JOIN line USING (id)) SELECT id FROM line WHERE id NOT IN ('', 'exec')`
	)
	var releases []func()
	release = func() {
		for _, release := range releases {
			release()
		}
	}
	// The owner of a session above is the only one who adds to the family, so those come first.
	for _, query := range []string{above, below} {
		family, err = readAll(ctx, s, func(s *Store) ([]string, error) {
			return collect(ctx, s, scanOne[string], query, id)
		})
		family = firstOfEach(family, func(id string) string { return id })
		for i := 0; err == nil && i < len(family); i++ {
			var one func()
			if one, err = s.Claim(family[i]); err == nil {
				releases = append(releases, one)
			}
		}
		if err == nil && query == below && len(family) == 0 {
			err = notFound(id)
		}
		if err != nil {
			release()
			return nil, nil, err
		}
	}
	return family, release, nil
}

// EraseOutput removes the saved output of sessions that the caller has claimed. It needs no free space.
func (s *Store) EraseOutput(ids []string) error {
	for _, id := range ids {
		if !validID(id) {
			return notFound(id)
		}
		if err := os.RemoveAll(filepath.Join(s.dir, "output", id)); err != nil {
			return s.explain(err)
		}
	}
	return nil
}

// Erase removes all content of sessions that the caller has claimed, from free pages and the
// write-ahead log too. The ids list each session before its subagents.
func (s *Store) Erase(ctx context.Context, ids []string) error {
	// Files go first and parents last: while a row remains, an erase that failed can be repeated.
	ctx = context.WithoutCancel(ctx)
	if err := s.EraseSpare(ctx, ids); err != nil {
		return err
	}
	if s.unwritable() { // sessions that never reached the data folder need no write there
		held, err := s.held(ctx)
		if err != nil || !slices.ContainsFunc(held, func(id string) bool { return slices.Contains(ids, id) }) {
			return err
		}
	}
	if err := s.EraseOutput(ids); err != nil {
		return err
	}
	for _, id := range slices.Backward(ids) {
		if err := s.eraseRows(ctx, id); err != nil {
			return err
		}
	}
	return s.emptyLog(ctx) // which syncs
}

// eraseRows deletes a session in one step if the disk has room for the journal of that, and otherwise row by row.
func (s *Store) eraseRows(ctx context.Context, id string) error {
	whole := func() error {
		return s.write(ctx, func(ctx context.Context) error {
			if err := s.exec(ctx, "DELETE FROM inputs WHERE session = ?", id); err != nil {
				return err
			}
			return s.exec(ctx, "DELETE FROM sessions WHERE id = ?", id)
		})
	}
	if err := whole(); !NoRoom(err) {
		return err
	}
	for _, table := range []string{"undo", "turns", "messages", "inputs"} {
		rows, err := read(s, func() ([]int64, error) {
			return collect(ctx, s, scanOne[int64], "SELECT seq FROM "+table+" WHERE session = ?", id)
		})
		for i := 0; err == nil && i < len(rows); i++ {
			if err = s.emptyLog(ctx); err == nil {
				err = s.write(ctx, func(ctx context.Context) error {
					return s.exec(ctx, "DELETE FROM "+table+" WHERE seq = ?", rows[i])
				})
			}
		}
		if err != nil {
			return err
		}
	}
	return whole()
}

const orphanInputs = "FROM inputs WHERE session NOT IN (SELECT id FROM sessions)"

// EraseOrphans removes the history of sessions that were never saved, and saved output that
// belongs to no session and is older than before.
func (s *Store) EraseOrphans(ctx context.Context, before time.Time) error {
	entries, err := os.ReadDir(filepath.Join(s.dir, "output"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s.explain(err)
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || !info.ModTime().Before(before) || !validID(entry.Name()) {
			continue
		}
		if _, err := s.Session(ctx, entry.Name()); errors.Is(err, ErrNotFound) {
			if err := s.EraseOutput([]string{entry.Name()}); err != nil {
				return err
			}
		}
	}
	orphans, err := readAll(ctx, s, func(s *Store) ([]string, error) {
		return collect(ctx, s, scanOne[string], "SELECT DISTINCT session "+orphanInputs)
	})
	if err != nil || len(orphans) == 0 && s.unwritable() {
		return err
	}
	s.routing.Lock()
	defer s.routing.Unlock()
	err = s.withSpares(ctx, func(spares []*Store) (err error) {
		for _, one := range append(spares, s) {
			erase := func(ctx context.Context) error { return one.exec(ctx, "DELETE "+orphanInputs) }
			err = errors.Join(err, one.write(ctx, erase))
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.emptyLog(context.WithoutCancel(ctx))
}

// ErrCannotWipe is Wipe's refusal.
var ErrCannotWipe = errors.New("the database holds sessions or shares that must stay")

// Wipe empties the database's files, which needs no free space. From then on s saves nothing. It refuses unless
// toDelete lists every top-level session as it is now, and none is shared. It waits for all other processes to close
// the store.
func (s *Store) Wipe(ctx context.Context, toDelete []Stub) error {
	if !s.wal || s.unwritable() { // only there does a lock show who has the file open
		return ErrCannotWipe
	}
	if err := s.holdsOnly(ctx, toDelete); err != nil {
		return err
	}
	_, err := read(s, func() (bool, error) {
		_ = s.disconnect() // its last checkpoint may find no room
		s.exclusive = true
		return true, s.connect(ctx, false)
	})
	if err != nil {
		return err
	}
	if err := s.holdsOnly(ctx, toDelete); err != nil { // now that nobody can add to it
		return err
	}
	_, err = read(s, func() (bool, error) {
		// The file stays, as a process may be waiting for its lock. SQLite drops the log of an empty database.
		for _, suffix := range []string{"", "-wal", "-shm"} {
			if err := os.Truncate(s.path()+suffix, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return false, err
			}
		}
		_ = s.disconnect()
		s.wiped = true
		return true, s.connectToMemory(ctx)
	})
	return err
}

func (s *Store) holdsOnly(ctx context.Context, toDelete []Stub) error {
	stubs, err := s.Stubs(ctx)
	shares, failure := s.Shares(ctx)
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	mustStay := func(stub Stub) bool {
		return (stub.Parent == "" || stub.Parent == ExecParent) && !slices.Contains(toDelete, stub)
	}
	if len(shares) > 0 || slices.ContainsFunc(stubs, mustStay) {
		return ErrCannotWipe
	}
	return nil
}

// Shrink gives the room of deleted content back to the file system. It holds the rest in memory meanwhile.
func (s *Store) Shrink(ctx context.Context) error {
	if s.unwritable() { // nothing was deleted from it
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	_, err := read(s, func() (bool, error) { return true, s.script(ctx, "VACUUM") })
	return errors.Join(err, s.emptyLog(ctx))
}

// emptyLog drops the earlier versions of pages that the write-ahead log still holds.
func (s *Store) emptyLog(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.writable(); err != nil {
		return err
	}
	// A checkpoint does not wait for another process's checkpoint to end.
	for deadline := time.Now().Add(private.LockTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		var busy, pages, moved int
		err := s.conn.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &pages, &moved)
		if err != nil || busy == 0 {
			return s.explain(err)
		}
	}
	return s.explain(fmt.Errorf("the session is deleted, but the write-ahead log still holds its content: %w",
		private.ErrLocked))
}
