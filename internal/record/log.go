package record

import (
	"context"
	"errors"
	"net"
	"os"
	"os/user"
	"runtime"
	"strconv"

	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/egress"
	"ambit/internal/record/audit"
	"ambit/internal/record/seal"
	"ambit/internal/record/store"
	"ambit/internal/redact/configured"
	"ambit/internal/text/hint"
)

// UserName is the account that ambit runs as, as records name it.
func UserName() string {
	if account, err := user.Current(); err == nil && account.Username != "" {
		return account.Username
	}
	return "uid " + strconv.Itoa(os.Getuid())
}

func keyring(cfg *config.Config, ids seal.Identities) (*seal.Keyring, error) {
	keys, err := seal.New(cfg.Storage.Recipients, ids)
	if err != nil {
		return nil, hint.Usage(hint.With(err,
			"Correct storage.recipients. Post-quantum keys cannot be mixed with others."))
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
	secrets, err := configured.LogRedactor(cfg, getenv)
	if err != nil {
		return nil, hint.Usage(err)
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

// Event puts something that the user did outside a session on the audit log, durably.
func Event(o config.Options, what, detail string, warn func(string)) error {
	cfg, err := config.LoadStorage(o)
	if err != nil {
		return hint.Usage(err)
	}
	log, err := OpenLog(cfg, warn)
	if err != nil {
		return err
	}
	event := &audit.Event{What: what, Detail: detail, Person: UserName()}
	return errors.Join(log.Append(audit.Entry{Event: event}), log.Close())
}

// OpenStore opens the saved sessions for a command that adds to them.
func OpenStore(ctx context.Context, cfg *config.Config, ids seal.Identities) (*store.Store, error) {
	if cfg.Storage.Ephemeral.On {
		err := errors.New("no session can be saved, as sessions are ephemeral here")
		return nil, hint.Usage(hint.With(err, "See --ephemeral and storage.ephemeral."))
	}
	keys, err := keyring(cfg, ids)
	if err != nil {
		return nil, err
	}
	return store.OpenSealed(ctx, cfg.Places.Data, keys)
}
