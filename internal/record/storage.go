// Package record opens and clears what ambit leaves in its data folder.
//
// There are two records. The audit log (package audit) is a hash chain of what was proposed, decided and done. The
// store (package store) holds conversations and the index for undo. [Storage] opens both as the config has them
// written: in the clear, encrypted, or ephemeral, which keeps all content off the disk.
//
// A [Purger] removes content from both, and leaves the chain whole. Retention is a purge that runs by itself.
package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/private"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/undo/saved"
	"ambit/internal/record/audit"
	"ambit/internal/record/seal"
	"ambit/internal/record/store"
	"ambit/internal/text/hint"
)

// Options say how to open a Storage.
type Options struct {
	Getenv func(string) string
	// Identities open encrypted sessions. Their files are closed to the agent.
	Identities    seal.Identities
	IdentityFiles []string
	Others        []FrontEndData // what retention must reach too
	Elsewhere     Elsewhere      // and its way to what other users have saved
	// OutputInMemory keeps long output off the disk, so that none stays if the process is killed.
	OutputInMemory bool
	// Tell gets what happens in the background. It is called from any goroutine.
	Tell func(text string)
}

// Storage is the audit log and the store, as one process has them open.
type Storage struct {
	Log   *audit.Log
	Store *store.Store
	// Notices are for the operator of each session.
	Notices []string

	opts        Options
	places      config.Places
	settings    config.Storage
	keys        *seal.Keyring
	memory      private.Memory // for files that must not reach the disk in the clear, or find no room there
	unwatch     func()         // ends the process that would clear memory after a kill
	cleanups    sync.WaitGroup
	cleanupOnce sync.Once
	undoKey     []byte // encrypts saved state if that may not lie in the clear; only the index keeps it

	mu        sync.Mutex
	lastSpill string // the last warning about a spare folder
}

// Open opens the log and the store. It adds to cfg.Places the identity files and the folder for saved output,
// which the rules must know. The caller closes the result.
func Open(ctx context.Context, cfg *config.Config, opts Options) (_ *Storage, err error) {
	for _, file := range opts.IdentityFiles {
		cfg.Places.Identities = append(cfg.Places.Identities, fspath.Real(file))
	}
	s := &Storage{opts: opts, places: cfg.Places, settings: cfg.Storage}
	if s.keys, err = keyring(cfg, opts.Identities); err != nil {
		return nil, err
	}
	if s.Log, err = openLog(cfg, s.keys, opts.Getenv, s.warn, s.warnOnce); err != nil {
		return nil, err
	}
	if s.confidential() {
		s.undoKey = saved.NewKey()
	}
	s.rescueFolder().Check(s.warn)
	if s.Ephemeral() {
		s.Store, err = store.OpenInMemory(ctx)
	} else {
		s.Store, err = store.OpenSealed(ctx, s.places.Data, s.keys)
	}
	if err != nil {
		return nil, errors.Join(err, s.Log.Close())
	}
	s.Store.OnSpill(s.warnOnce)
	if s.Ephemeral() {
		s.notice("This session is ephemeral: it is not saved, and the audit log gets only its headers.")
	} else if asked := s.settings.Ephemeral.Withheld; asked.File != "" {
		s.notice("warning: this session is saved, though " + asked.String() + " asks for an ephemeral one: " +
			"that needs trust, as it empties the audit log. Add --ephemeral to keep it off the disk.")
	}
	if s.confidential() || opts.OutputInMemory || lacksRoom(s.places.Data) {
		s.useMemory()
		cfg.Places.Output = s.places.Output
	}
	return s, nil
}

// useMemory has saved output go to a memory file system, if the host has one.
func (s *Storage) useMemory() {
	s.memory = private.NewMemory(s.opts.Getenv)
	if s.memory.Dir == "" {
		if s.confidential() {
			s.notice("warning: this host has no memory file system, so long output is cut and not saved, " +
				"and the temporary files of commands are on disk while the session lasts.")
		}
		return
	}
	s.places.Output = s.memory.Dir + "/output"
	var err error
	if s.unwatch, err = sandbox.WatchMemory(s.memory.Dir); err != nil {
		s.warn("if ambit is killed, " + s.memory.Dir + " stays until your next run: " + err.Error())
	}
}

// Close makes the record durable. If StartCleanup was called, call AwaitCleanup first.
func (s *Storage) Close() error {
	s.dropEphemeralUndo()
	s.memory.Remove(s.warn)
	if s.unwatch != nil {
		s.unwatch()
	}
	err := errors.Join(s.Log.Close(), s.Store.Close())
	s.announceRecovery(s.places.Data)
	return err
}

func (s *Storage) notice(text string) { s.Notices = append(s.Notices, text) }

func (s *Storage) warn(text string) { s.opts.Tell("warning: " + text) }

// Ephemeral reports whether sessions end with the process.
func (s *Storage) Ephemeral() bool { return s.settings.Ephemeral.On }

// Encrypts reports whether what is stored is encrypted.
func (s *Storage) Encrypts() bool { return s.keys.Seals() }

// Keys open what is stored encrypted. They may be nil.
func (s *Storage) Keys() *seal.Keyring { return s.keys }

// Challenge seals secret for those who may read what this process can. It returns nil if that takes no key.
func (s *Storage) Challenge(secret []byte) ([]byte, error) { return s.keys.Challenge(secret) }

// confidential reports whether content must not reach the disk in the clear.
func (s *Storage) confidential() bool { return s.Ephemeral() || s.Encrypts() }

func (s *Storage) rescueFolder() safefile.Rescue { return safefile.Rescue(s.places.Data + "/rescue") }

// Rescue is where a file's old content waits while it is overwritten, or "" if that may not lie in the clear.
func (s *Storage) Rescue() safefile.Rescue {
	if s.Ephemeral() || len(s.settings.Recipients) > 0 {
		return ""
	}
	return s.rescueFolder()
}

// OutputDir returns the folder for a session's long output, or "" if that output must not be saved.
func (s *Storage) OutputDir(id string) string {
	switch {
	case s.places.Output != "":
		return s.places.Output + "/" + id
	case s.confidential():
		return ""
	}
	return s.places.Data + "/output/" + id
}

// DropOutput removes a closed session's output from the memory file system, because deleting the session does not reach
// it there.
func (s *Storage) DropOutput(id string) {
	if s.places.Output != "" {
		_ = os.RemoveAll(s.OutputDir(id)) // Close tries again
	}
}

// TemporaryRoot is where commands must keep their temporary files, or "" for the usual place.
func (s *Storage) TemporaryRoot() string {
	if !s.confidential() {
		return ""
	}
	return s.memory.Dir
}

// FindSession finds the session with that id, or else the start folder's latest, for going on with it.
func (s *Storage) FindSession(ctx context.Context, id string) (info transcript.Session, err error) {
	lookUp := func(in *store.Store) (transcript.Session, error) {
		if id == "" {
			return in.Latest(ctx, s.places.Dir)
		}
		return in.Session(ctx, id)
	}
	info, err = lookUp(s.Store)
	if s.Ephemeral() {
		if errors.Is(err, store.ErrNotFound) && store.Exists(s.places.Data) {
			return s.copyIntoMemory(ctx, lookUp)
		}
		return info, err
	}
	if err != nil || s.Encrypts() {
		return info, err
	}
	sealed, err := s.Store.Sealed(ctx, info.ID)
	if sealed {
		err = fmt.Errorf("session %s is encrypted, and with no storage.recipients it would go on in the clear", info.ID)
		err = hint.Usage(hint.With(err, "Set storage.recipients, or add --ephemeral to go on without saving."))
	}
	return info, err
}

// copyIntoMemory copies a saved conversation into memory, and leaves the saved one as it is.
func (s *Storage) copyIntoMemory(
	ctx context.Context, lookUp func(*store.Store) (transcript.Session, error),
) (info transcript.Session, err error) {
	disk, err := store.OpenSealed(ctx, s.places.Data, s.keys)
	if err != nil {
		return info, err
	}
	defer func() { err = cmp.Or(err, disk.Close()) }()
	if info, err = lookUp(disk); err != nil {
		return info, err
	}
	messages, err := disk.Messages(ctx, info.ID)
	if err == nil {
		err = s.Store.SaveSession(ctx, info)
	}
	for _, m := range messages {
		if err == nil {
			err = s.Store.SaveMessage(ctx, info.ID, m)
		}
	}
	return info, err
}
