// Package store keeps sessions, their messages and the index for undo in one SQLite file that many processes share.
//
// Whatever a person or a model wrote is in a content column, which can be sealed and is wiped when its row is deleted.
// While the data folder's disk is full or read-only, sessions go to a store in a spare folder, and are copied back
// once it can be written again.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/private"
	"ambit/internal/record/seal"
	"ambit/internal/record/sqlite"
	"ambit/internal/text/hint"
)

const (
	fileName = "sessions.db"
	lockName = "sessions.lock"

	// The first process to open the store reads the whole write-ahead log, so it is kept short.
	walPages = 128
	walBytes = 256 << 10
)

// A Store is safe for concurrent use. Its writes outlast a cancelled
// context, because an interrupted turn is still to be saved.
type Store struct {
	dir       string
	wal       bool
	exclusive bool // it keeps other processes out, and so needs no file of shared memory
	db        *sql.DB
	keys      *seal.Keyring

	routing    sync.Mutex // held while a session's place is found and used; it comes before mu
	moveBackAt time.Time  // when to try again to leave the spare folders
	spare      string     // the spare folder that warn was last told of
	warn       func(text string)
	wiped      bool

	mu       sync.Mutex
	writeErr error // why the database is not written for now; it is set under both locks
	// conn is the only connection, so that its pragmas hold. It may be nil while writeErr is set.
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
}

// Open opens the store in dataDir, and creates or upgrades it if need be.
// On a disk that is full or read-only, sessions go to a spare folder.
func Open(ctx context.Context, dataDir string) (*Store, error) {
	return open(ctx, dataDir, onNetwork)
}

// OpenSealed is Open with keys, which seal all content that is written if they have recipients.
// Reading content that they cannot open fails with seal.ErrLocked.
func OpenSealed(ctx context.Context, dataDir string, keys *seal.Keyring) (*Store, error) {
	s, err := Open(ctx, dataDir)
	if err == nil {
		s.keys = keys
	}
	return s, err
}

// OpenBriefly is OpenSealed for a command that soon ends, and works on a full disk too.
// There it keeps other processes waiting until it is closed.
func OpenBriefly(ctx context.Context, dataDir string, keys *seal.Keyring) (*Store, error) {
	s, err := OpenSealed(ctx, dataDir, keys)
	if err != nil || !NoRoom(s.writeErr) {
		return s, err
	}
	s.exclusive = true
	s.exclusive = s.reconnect(ctx) == nil
	return s, nil
}

func open(ctx context.Context, dataDir string, networked func(dir string) bool) (*Store, error) {
	dir, err := filepath.Abs(dataDir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, prepared: map[string]*sql.Stmt{}}
	if s.writeErr = s.connectToFolder(ctx, networked); s.writeErr != nil && !s.isDiskFault(s.writeErr) {
		return nil, s.writeErr
	}
	if err := unix.Access(dir, unix.W_OK); s.writeErr == nil && private.Unwritable(err) {
		s.writeErr = err // SQLite has opened it for reading only
	}
	s.moveBackNow(ctx)
	return s, nil
}

func (s *Store) connectToFolder(ctx context.Context, networked func(dir string) bool) error {
	if err := private.Mkdir(s.dir); err != nil {
		err = fmt.Errorf("create the data folder: %w", err)
		return hint.With(err, "Set AMBIT_DATA_DIR to a folder that you can write to.")
	}
	err := s.connect(ctx, networked(s.dir))
	if err != nil {
		_ = s.disconnect()
	}
	return s.explain(err)
}

func (s *Store) path() string { return filepath.Join(s.dir, fileName) }

func (s *Store) connect(ctx context.Context, networked bool) error {
	// Only SQLite may open the file: closing any descriptor of it drops the process's locks.
	info, err := os.Stat(s.path())
	if errors.Is(err, fs.ErrNotExist) {
		err = s.exclusively(func() error { return create(ctx, s.path(), !networked) })
	} else if err == nil && info.Mode().IsRegular() && info.Mode().Perm()&0o077 != 0 {
		err = os.Chmod(s.path(), 0o600)
	}
	if err != nil {
		return err
	}
	if s.db, err = sqlite.Open(s.path(), private.LockTimeout, sqlite.ReadWrite); err != nil {
		return err
	}
	if s.conn, err = s.db.Conn(ctx); err != nil {
		return err
	}
	if s.exclusive {
		if err := s.script(ctx, "PRAGMA locking_mode = EXCLUSIVE"); err != nil {
			return err
		}
	}
	if networked {
		// WAL needs memory that all users of the file share. The change is never
		// undone, as the file server itself sees the same folder as local.
		if err := s.exclusively(func() error { return s.script(ctx, "PRAGMA journal_mode = DELETE") }); err != nil {
			return err
		}
	}
	var journal string
	if err := s.conn.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(&journal); err != nil {
		return err
	}
	if journal != "wal" && !networked {
		if err := s.exclusively(func() error { return s.initEmptied(ctx, &journal) }); err != nil {
			return err
		}
	}
	s.wal = journal == "wal"
	err = s.script(ctx, fmt.Sprintf(`PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
		PRAGMA wal_autocheckpoint = %d; PRAGMA journal_size_limit = %d; %s`, walPages, walBytes, s.usualSync()))
	if err != nil {
		return err
	}
	return s.migrate(ctx, migrations())
}

// initEmptied gives a database that Wipe has emptied the settings of a new one.
func (s *Store) initEmptied(ctx context.Context, journal *string) error {
	var pages int
	if err := s.conn.QueryRowContext(ctx, "PRAGMA page_count").Scan(&pages); err != nil {
		return err
	}
	if pages == 0 {
		if err := s.script(ctx, pageSize+"PRAGMA journal_mode = WAL"); err != nil {
			return err
		}
	}
	return s.conn.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(journal)
}

// usualSync is the least syncing with which a power cut cannot corrupt the file.
func (s *Store) usualSync() string {
	if s.wal {
		return "PRAGMA synchronous = NORMAL"
	}
	return "PRAGMA synchronous = FULL"
}

// exclusively runs a step under the store's lock file. For these steps SQLite's own locks would fail a racing process
// instead of making it wait.
func (s *Store) exclusively(step func() error) error {
	lock, err := private.Exclusive(filepath.Join(s.dir, lockName), private.LockTimeout)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	return step()
}

// Close closes the store.
func (s *Store) Close() error {
	s.moveBackNow(context.Background())
	s.routing.Lock()
	defer s.routing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeErr = nil // so that nothing connects again
	info, err := os.Stat(s.path() + "-wal")
	if err == nil && !s.inMemory() && !s.exclusive && info.Size() > 0 && info.Size() <= walBytes {
		// The last connection to close checkpoints and syncs, unless it is read-only. So a read-only one is opened and
		// closed last. If that fails, closing is only slower.
		if last, err := sqlite.Open(s.path(), 0, sqlite.ReadOnly); err == nil {
			defer last.Close()
			_, _ = last.Exec("PRAGMA user_version")
		}
	}
	return s.disconnect()
}

func (s *Store) disconnect() error {
	for _, stmt := range s.prepared {
		stmt.Close()
	}
	clear(s.prepared)
	if s.conn != nil {
		s.conn.Close()
	}
	db := s.db
	if s.conn, s.db = nil, nil; db == nil {
		return nil
	}
	return db.Close()
}

// NoRoom reports whether err may be for want of disk space.
func NoRoom(err error) bool { return sqlite.NoRoom(err) }

// explain names the file in an error of the database's, and adds the next step.
func (s *Store) explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || hint.Of(err) != "" {
		return err
	}
	err = fmt.Errorf("session store %s: %w", s.path(), err)
	_, file := errors.AsType[*fs.PathError](err)
	switch {
	case sqlite.Damaged(err):
		return hint.Withf(err,
			"The file is damaged. Restore it, or move %s* aside to start with no sessions.", s.path())
	case sqlite.Busy(err), errors.Is(err, private.ErrLocked):
		return hint.With(err, "Another process is holding it, perhaps a suspended ambit. Resume or end that process.")
	case sqlite.NoRoom(err), sqlite.Refused(err), file:
		return hint.Withf(err,
			"Check that %s has free space and that you may write there, or set AMBIT_DATA_DIR to another folder.",
			s.dir)
	}
	return err
}
