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
	"ambit/internal/record/sqlite"
)

// If the data folder cannot be written, a session is copied to a database in a spare folder and continues there. Every
// process uses that copy until one of them has moved it back and removed it, so an interrupted move can be repeated. A
// spare database is open only while its folder is locked. Shares stay in the data folder.

// moveBackPause follows a move back that failed though there seemed to be room.
const moveBackPause = 2 * time.Second

// OnSpill has warn told when sessions begin to go to a spare folder. It must not block.
func (s *Store) OnSpill(warn func(text string)) { s.warn = warn }

// isDiskFault reports whether err comes from the state of the disk.
func (s *Store) isDiskFault(err error) bool {
	return NoRoom(err) || private.Unwritable(err) ||
		sqlite.Refused(err) && private.Unwritable(private.CheckSpace(s.dir))
}

func openSpare(ctx context.Context, dir string, like *Store) (*Store, error) {
	spare := &Store{dir: dir, keys: like.keys, prepared: map[string]*sql.Stmt{}}
	// With a rollback journal, as on a network, opening and closing are cheap.
	if err := spare.connect(ctx, true); err != nil {
		_ = spare.disconnect()
		return nil, spare.explain(err)
	}
	return spare, nil
}

func hasDatabase(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, fileName))
	return !errors.Is(err, fs.ErrNotExist)
}

// inSpares runs use on the databases of dirs, which are locked. It makes the one in target, unless that is "".
func (s *Store) inSpares(ctx context.Context, dirs []string, target string, use func([]*Store) error) error {
	var spares []*Store
	for _, dir := range dirs {
		if dir != target && !hasDatabase(dir) {
			continue
		}
		spare, err := openSpare(context.WithoutCancel(ctx), dir, s)
		if err != nil {
			return err
		}
		defer spare.closeSpare(ctx)
		spares = append(spares, spare)
	}
	return use(spares)
}

// closeSpare removes a database that holds nothing.
func (s *Store) closeSpare(ctx context.Context) {
	ids, err := s.held(context.WithoutCancel(ctx))
	_ = s.disconnect()
	if err == nil && len(ids) == 0 {
		_ = os.Remove(s.path())
	}
	_ = os.Remove(filepath.Join(s.dir, lockName))
}

// held lists the sessions of which s has anything.
func (s *Store) held(ctx context.Context) ([]string, error) {
	return read(s, func() ([]string, error) {
		return collect(ctx, s, scanOne[string], "SELECT id FROM sessions UNION SELECT session FROM inputs")
	})
}

// withSpares runs use on the spare databases, of which there are usually none. It needs s.routing.
func (s *Store) withSpares(ctx context.Context, use func([]*Store) error) error {
	if s.inMemory() {
		return use(nil)
	}
	return private.WithSpares(s.dir, func(dirs []string) error { return s.inSpares(ctx, dirs, "", use) })
}

// holder returns the database with the true copy of a session.
func (s *Store) holder(ctx context.Context, spares []*Store, id string) (*Store, error) {
	holder, newest := s, int64(0)
	for _, spare := range spares {
		times, err := read(spare, func() ([]int64, error) {
			return collect(context.WithoutCancel(ctx), spare, scanOne[int64],
				`SELECT updated FROM sessions WHERE id = ?1
				UNION SELECT 0 FROM inputs WHERE session = ?1`, id)
		})
		if err != nil {
			return nil, err
		}
		if len(times) > 0 && (holder == s || slices.Max(times) > newest) {
			holder, newest = spare, slices.Max(times)
		}
	}
	return holder, nil
}

// readSession is read, in the database that holds a session.
func readSession[T any](ctx context.Context, s *Store, id string, queries func(*Store) (T, error)) (v T, err error) {
	s.routing.Lock()
	defer s.routing.Unlock()
	err = s.withSpares(ctx, func(spares []*Store) error {
		holder, err := s.holder(ctx, spares, id)
		if err == nil {
			v, err = read(holder, func() (T, error) { return queries(holder) })
		}
		return err
	})
	return v, err
}

// readAll joins what queries find in the data folder and then in each spare one. A session may be in several.
func readAll[T any](ctx context.Context, s *Store, queries func(*Store) ([]T, error)) (all []T, err error) {
	s.routing.Lock()
	defer s.routing.Unlock()
	err = s.withSpares(ctx, func(spares []*Store) error {
		for _, one := range append([]*Store{s}, spares...) {
			found, err := read(one, func() ([]T, error) { return queries(one) })
			if err != nil {
				return err
			}
			all = append(all, found...)
		}
		return nil
	})
	return all, err
}

// firstOfEach drops the items whose key an earlier one has.
func firstOfEach[T any](items []T, key func(T) string) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		repeated := seen[key(item)]
		seen[key(item)] = true
		return repeated
	})
}

// change runs write on the database that holds a session. If that disk is full or read-only, the session moves to a
// spare folder. The parent, if one is given, moves too.
func (s *Store) change(ctx context.Context, id, parent string, write func(*Store) error) error {
	ctx = context.WithoutCancel(ctx)
	s.routing.Lock()
	defer s.routing.Unlock()
	var holder *Store
	err := s.withSpares(ctx, func(spares []*Store) (err error) {
		if time.Now().After(s.moveBackAt) {
			s.moveBack(ctx, spares)
		}
		if holder, err = s.holder(ctx, spares, id); err != nil {
			return err
		}
		return write(holder)
	})
	if err == nil && holder != s {
		s.warnOfSpare(holder.dir, errors.New("it has too little room"))
	}
	if err == nil || s.inMemory() || !s.isDiskFault(err) {
		return err
	}
	if holder == s {
		s.setWriteErr(err)
	}
	dir, failure := private.Spill(s.dir, func(dirs []string, dir string) error {
		return s.inSpares(ctx, dirs, dir, func(spares []*Store) error {
			target := spares[slices.IndexFunc(spares, func(spare *Store) bool { return spare.dir == dir })]
			for _, id := range []string{parent, id} {
				if err := s.moveTo(ctx, spares, target, id); err != nil {
					return err
				}
			}
			return write(target)
		})
	})
	if failure != nil {
		return fmt.Errorf("%w, and %w", err, failure)
	}
	s.warnOfSpare(dir, err)
	return nil
}

// save is change for one transaction.
func (s *Store) save(ctx context.Context, id string, changes func(context.Context, *Store) error) error {
	return s.change(ctx, id, "", func(s *Store) error {
		return s.write(ctx, func(ctx context.Context) error { return changes(ctx, s) })
	})
}

// saveDurably is save for changes that must outlast a power cut.
func (s *Store) saveDurably(ctx context.Context, id string, changes func(context.Context, *Store) error) error {
	return s.change(ctx, id, "", func(s *Store) error {
		return s.writeDurably(ctx, func(ctx context.Context) error { return changes(ctx, s) })
	})
}

func (s *Store) warnOfSpare(spare string, cause error) {
	if s.warn != nil && spare != s.spare {
		s.spare = spare
		s.warn(private.SpillNotice(s.dir, spare, cause))
	}
}

func (s *Store) setWriteErr(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeErr = err
}

// moveTo makes target the holder of a session.
func (s *Store) moveTo(ctx context.Context, spares []*Store, target *Store, id string) error {
	from, err := s.holder(ctx, spares, id)
	if err != nil || from == target || id == "" {
		return err
	}
	if err := copySession(ctx, from, target, id); err != nil {
		return err
	}
	for _, spare := range spares {
		if spare != target {
			_ = spare.eraseRows(ctx, id) // a full one may refuse, but its copy is the older
		}
	}
	return nil
}

// moveBackNow is moveBack for a store that is being opened or closed.
func (s *Store) moveBackNow(ctx context.Context) {
	s.routing.Lock()
	defer s.routing.Unlock()
	if s.inMemory() {
		return
	}
	// What cannot move now stays where it is, and whoever needs it gets the error.
	_ = private.WithSpares(s.dir, func(dirs []string) error {
		dropStaleClaims(dirs)
		return s.inSpares(ctx, dirs, "", func(spares []*Store) error {
			if len(spares) > 0 {
				s.moveBack(ctx, spares)
			}
			return nil
		})
	})
}

// moveBack returns to the data folder if it has room, and takes the sessions of spares along.
func (s *Store) moveBack(ctx context.Context, spares []*Store) {
	if len(spares) == 0 && s.writeErr == nil || s.wiped || private.CheckSpace(s.dir) != nil {
		return
	}
	err := s.reconnect(ctx)
	for _, spare := range spares {
		if err == nil {
			err = s.takeBack(ctx, spares, spare)
		}
	}
	if err != nil {
		s.moveBackAt = time.Now().Add(moveBackPause)
	}
}

func (s *Store) takeBack(ctx context.Context, spares []*Store, from *Store) error {
	ids, err := from.held(ctx)
	if err != nil {
		return err
	}
	for _, id := range ids {
		holder, err := s.holder(ctx, spares, id)
		if err == nil {
			err = copySession(ctx, holder, s, id)
		}
		for _, spare := range spares { // the true copy goes last
			if err == nil && spare != holder {
				err = spare.eraseRows(ctx, id)
			}
		}
		if err == nil {
			err = holder.eraseRows(ctx, id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// EraseSpare removes what the spare folders hold of sessions that the caller has claimed.
func (s *Store) EraseSpare(ctx context.Context, ids []string) error {
	s.routing.Lock()
	defer s.routing.Unlock()
	return s.withSpares(ctx, func(spares []*Store) error {
		for _, spare := range spares {
			for _, id := range slices.Backward(ids) {
				if err := spare.eraseRows(ctx, id); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
