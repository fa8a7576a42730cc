package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/egress"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/private"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/sandbox"
	"ambit/internal/record/audit"
	"ambit/internal/record/seal"
	"ambit/internal/record/store"
	"ambit/internal/text/hint"
)

// storage is an App's hold on what stays behind.
type storage struct {
	keys    *seal.Keyring
	memory  private.Memory // for files that must not reach the disk in the clear, or find no room there
	unwatch func()         // ends the process that would clear memory after a kill
	tidying sync.WaitGroup
	tidied  sync.Once

	mu        sync.Mutex
	warnings  []string // from the background, not yet told
	lastSpill string   // the last warning about a spare folder
}

func keyring(cfg *config.Config, ids seal.Identities) (*seal.Keyring, error) {
	keys, err := seal.New(cfg.Storage.Recipients, ids)
	if err != nil {
		return nil, &hint.UsageError{Err: hint.With(err, "Correct storage.recipients. Post-quantum keys cannot be mixed with others.")}
	}
	return keys, nil
}

// OpenLog opens the audit log as cfg has it written. It calls warn if records cannot be forwarded,
// or have to wait in a spare folder.
func OpenLog(cfg *config.Config, warn func(string)) (*audit.Log, error) {
	keys, err := keyring(cfg, nil)
	if err != nil {
		return nil, err
	}
	return openLog(cfg, keys, os.Getenv, warn, warn)
}

func openLog(
	cfg *config.Config, keys *seal.Keyring, getenv func(string) string, warn, spilled func(string),
) (*audit.Log, error) {
	secrets, err := newRedactor(cfg, getenv, config.Redact{Patterns: cfg.Redact.Trusted})
	if err != nil {
		return nil, &hint.UsageError{Err: err}
	}
	enrolled := cfg.Places.Enrolled()
	_ = edit.PostEnrolment(cfg.Places) // `hub enrol` reports a home that cannot be written
	opts := audit.Options{Keys: keys, Ephemeral: cfg.Storage.Ephemeral.On, Secrets: secrets, Redact: enrolled}
	opts.Warn = spilled
	if socket := AuditSocket(cfg); socket != "" {
		opts.Forward = &audit.Forwarder{
			Journald: cfg.Audit.Forward == "journald", Bodies: cfg.Audit.Bodies,
			Dial: func() (net.Conn, error) { return egress.SystemLog(socket) },
			Failed: func(err error) {
				warn(err.Error() + ". They are in the local log. Check audit.forward and the daemon.")
			},
		}
	}
	return audit.Open(cfg.Places.Data, opts)
}

// AuditSocket is where audit records are forwarded, or "".
func AuditSocket(cfg *config.Config) string {
	switch {
	case cfg.Audit.Forward == "" || cfg.Audit.Socket != "":
		return cfg.Audit.Socket
	case cfg.Audit.Forward == "journald":
		return "/run/systemd/journal/socket"
	case runtime.GOOS == "darwin":
		return "/var/run/syslog"
	}
	return "/dev/log"
}

// RecordEvent puts something that the user did outside a session on the audit log, durably.
func RecordEvent(o config.Options, what, detail string, warn func(string)) error {
	cfg, err := config.LoadStorage(o)
	if err != nil {
		return &hint.UsageError{Err: err}
	}
	log, err := OpenLog(cfg, warn)
	if err != nil {
		return err
	}
	return errors.Join(log.Append(audit.Entry{Event: &audit.Event{What: what, Detail: detail, Person: UserName()}}), log.Close())
}

// OpenStore opens the saved sessions for a command that adds to them.
func OpenStore(ctx context.Context, cfg *config.Config, ids seal.Identities) (*store.Store, error) {
	if cfg.Storage.Ephemeral.On {
		return nil, &hint.UsageError{Err: hint.With(errors.New("no session can be saved, as sessions are ephemeral here"), "See --ephemeral and storage.ephemeral.")}
	}
	keys, err := keyring(cfg, ids)
	if err != nil {
		return nil, err
	}
	return store.OpenSealed(ctx, cfg.Places.Data, keys)
}

func rescueIn(cfg *config.Config) safefile.Rescue {
	return safefile.Rescue(cfg.Places.Data + "/rescue")
}

// rescue is "" where the data folder may hold no file's content in the clear.
func (a *App) rescue() safefile.Rescue {
	if a.Ephemeral() || len(a.Config.Storage.Recipients) > 0 {
		return ""
	}
	return rescueIn(a.Config)
}

// openStorage opens the log and the store, and settles where saved output goes.
func (a *App) openStorage(ctx context.Context) (err error) {
	cfg, s := a.Config, &a.storage
	for _, file := range a.opts.IdentityFiles {
		cfg.Places.Identities = append(cfg.Places.Identities, fspath.Real(file))
	}
	if s.keys, err = keyring(cfg, a.opts.Identities); err != nil {
		return err
	}
	if a.Log, err = openLog(cfg, s.keys, a.opts.Getenv, s.warn, s.warnOnce); err != nil {
		return err
	}
	rescueIn(cfg).Check(s.warn)
	if a.Ephemeral() {
		a.Store, err = store.OpenInMemory(ctx)
	} else {
		a.Store, err = store.OpenSealed(ctx, cfg.Places.Data, s.keys)
	}
	if err != nil {
		return errors.Join(err, a.Log.Close())
	}
	a.Store.OnSpill(s.warnOnce)
	if asked := cfg.Storage.Ephemeral.Withheld; asked.File != "" && !a.Ephemeral() {
		a.notices = append(a.notices, "warning: this session is saved, though "+asked.String()+" asks for an ephemeral one: "+
			"that needs trust, as it empties the audit log. Add --ephemeral to keep it off the disk.")
	}
	if !a.secretive() && !lacksRoom(cfg.Places.Data) {
		return nil
	}
	if a.Ephemeral() {
		a.notices = append(a.notices, "This session is ephemeral: it is not saved, and the audit log gets only its headers.")
	}
	if s.memory = private.NewMemory(a.opts.Getenv); s.memory.Dir != "" {
		cfg.Places.Output = s.memory.Dir + "/output"
		if s.unwatch, err = sandbox.WatchMemory(s.memory.Dir); err != nil {
			s.warn("if ambit is killed, " + s.memory.Dir + " stays until your next run: " + err.Error())
		}
	} else if a.secretive() {
		a.notices = append(a.notices, "warning: this host has no memory file system, so long output is cut and not saved, "+
			"and the temporary files of commands are on disk while the session lasts.")
	}
	return nil
}

func (a *App) closeStorage() error {
	a.tidy()
	a.storage.tidying.Wait()
	a.mandate.watcher.Close()
	a.storage.memory.Remove(a.storage.warn)
	if a.storage.unwatch != nil {
		a.storage.unwatch()
	}
	err := errors.Join(a.Log.Close(), a.Store.Close())
	a.storage.tellOfReturn(a.Config.Places.Data)
	for _, text := range a.storage.untold() {
		if a.opts.Warn != nil {
			a.opts.Warn(text)
		}
	}
	return err
}

// Ephemeral reports whether sessions end with the process.
func (a *App) Ephemeral() bool { return a.Config.Storage.Ephemeral.On }

// secretive reports whether content must not reach the disk in the clear.
func (a *App) secretive() bool { return a.Ephemeral() || a.storage.keys.Seals() }

// Resumable reports whether a later ambit can open the session.
func (s *Session) Resumable() bool { return s.Stored() && !s.app.Ephemeral() }

// outputDir is where a session's long output goes, or "" if there is no place that it may.
func (a *App) outputDir(id string) string {
	switch {
	case a.Config.Places.Output != "":
		return a.Config.Places.Output + "/" + id
	case a.secretive():
		return ""
	}
	return a.Config.Places.Data + "/output/" + id
}

// dropOutput removes what a closed session has in memory, where deleting it would not reach.
func (a *App) dropOutput(id string) {
	if a.Config.Places.Output != "" {
		_ = os.RemoveAll(a.outputDir(id)) // Close tries again
	}
}

// temporaryRoot is where commands must keep their temporary files, or "" for the usual place.
func (a *App) temporaryRoot() string {
	if !a.secretive() {
		return ""
	}
	return a.storage.memory.Dir
}

// saved finds the session with that id, or else the start folder's latest, for going on with it.
func (a *App) saved(ctx context.Context, id string) (info transcript.Session, err error) {
	lookUp := func(in *store.Store) (transcript.Session, error) {
		if id == "" {
			return in.Latest(ctx, a.Config.Places.Dir)
		}
		return in.Session(ctx, id)
	}
	info, err = lookUp(a.Store)
	if a.Ephemeral() {
		if errors.Is(err, store.ErrNotFound) && store.Exists(a.Config.Places.Data) {
			return a.borrow(ctx, lookUp)
		}
		return info, err
	}
	if err != nil || a.storage.keys.Seals() {
		return info, err
	}
	sealed, err := a.Store.Sealed(ctx, info.ID)
	if sealed {
		err = &hint.UsageError{Err: hint.With(fmt.Errorf("session %s is encrypted, and with no storage.recipients it would go on in the clear", info.ID),
			"Set storage.recipients, or add --ephemeral to go on without saving.")}
	}
	return info, err
}

// borrow copies a saved conversation into memory, and leaves the saved one as it is.
func (a *App) borrow(ctx context.Context, lookUp func(*store.Store) (transcript.Session, error)) (info transcript.Session, err error) {
	disk, err := store.OpenSealed(ctx, a.Config.Places.Data, a.storage.keys)
	if err != nil {
		return info, err
	}
	defer func() { err = cmp.Or(err, disk.Close()) }()
	if info, err = lookUp(disk); err != nil {
		return info, err
	}
	messages, err := disk.Messages(ctx, info.ID)
	if err == nil {
		err = a.Store.SaveSession(ctx, info)
	}
	for _, m := range messages {
		if err == nil {
			err = a.Store.SaveMessage(ctx, info.ID, m)
		}
	}
	return info, err
}

// tidy starts the housekeeping, once. It is called after the first answer, so that it delays no start.
func (a *App) tidy() {
	a.storage.tidied.Do(func() {
		a.storage.tidying.Go(func() {
			private.SweepMemory(a.opts.Getenv, a.storage.warn)
			if err := a.expire(context.Background()); err != nil {
				a.storage.warn("storage.retention was not applied: " + err.Error())
			}
		})
	})
}

func (s *storage) warn(text string) { s.tell("warning: " + text) }

func (s *storage) tell(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.warnings = append(s.warnings, text)
}

func (s *storage) untold() (warnings []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	warnings, s.warnings = s.warnings, nil
	return warnings
}
