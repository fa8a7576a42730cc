package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/signal"
	"path/filepath"

	"golang.org/x/term"

	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/files/private"
	"ambit/internal/host/files/textfile"
	"ambit/internal/record"
	"ambit/internal/record/audit"
	"ambit/internal/record/seal"
	"ambit/internal/record/store"
	"ambit/internal/session/conversation"
	"ambit/internal/text/printable"
)

// identityFiles are those of --identity, or else that of AMBIT_IDENTITY.
func (c *cli) identityFiles() []string {
	if file := c.getenv("AMBIT_IDENTITY"); len(c.identity) == 0 && file != "" {
		return []string{file}
	}
	return c.identity
}

// identities reads the private keys, once.
func (c *cli) identities() (seal.Identities, error) {
	if c.unlocked != nil {
		return c.unlocked, nil
	}
	var all seal.Identities
	for i, file := range c.identityFiles() {
		ids, err := c.readIdentity(i, file)
		if err != nil {
			return nil, usagef("Give --identity an age identity file or an SSH private key.", "identity %s: %w",
				file, err)
		}
		all = append(all, ids...)
	}
	c.unlocked = all
	return all, nil
}

// readIdentity parses the identity file with that index. A session's process has been sent its content.
func (c *cli) readIdentity(index int, file string) (seal.Identities, error) {
	if index == len(c.keys) {
		key, err := unlockIdentity(file)
		if err != nil {
			return nil, err
		}
		c.keys = append(c.keys, key)
	}
	return seal.ParseIdentities(c.keys[index], func() ([]byte, error) { return nil, errors.New("it is locked twice") })
}

func unlockIdentity(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(f), 1<<20))
	if err != nil {
		return nil, err
	}
	return seal.Unlock(data, func() ([]byte, error) { return askPassphrase(file) })
}

func askPassphrase(file string) ([]byte, error) {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil, errors.New("it has a passphrase, and there is no terminal to ask on")
	}
	defer tty.Close()
	fd := int(tty.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	fmt.Fprintf(tty, "Passphrase for %s: ", printable.Line(file))
	defer fmt.Fprintln(tty)
	var phrase []byte
	done := make(chan error, 1)
	go func() {
		var err error
		phrase, err = term.ReadPassword(fd)
		done <- err
	}()
	select {
	case err := <-done:
		return phrase, err
	case <-ctx.Done():
		return nil, errors.Join(ctx.Err(), term.Restore(fd, state)) // or echo would stay off
	}
}

func (c *cli) appOptions(frontEnd string) (opts conversation.Options, err error) {
	opts.Options = host.Options{
		FrontEnd: frontEnd, Getenv: c.getenv, Environ: os.Environ(), AlsoPurge: frontEndData(), Warn: c.warn,
	}
	for _, file := range c.identityFiles() {
		if path, err := filepath.Abs(file); err == nil {
			opts.IdentityFiles = append(opts.IdentityFiles, path)
		}
	}
	if frontEnd != "exec" { // `ambit exec` reads no session, so it needs no key.
		opts.Identities, err = c.identities()
	}
	return opts, err
}

// keyring opens what --identity can. It seals nothing.
func (c *cli) keyring() (*seal.Keyring, error) {
	ids, err := c.identities()
	if err != nil {
		return nil, err
	}
	return seal.New(nil, ids)
}

// openStore opens the sessions for reading, and loads no config. The caller closes the store.
// A command that adds content must use record.OpenStore, which obeys the storage settings.
func (c *cli) openStore(ctx context.Context) (*store.Store, error) {
	places, err := c.places()
	if err != nil {
		return nil, err
	}
	keys, err := c.keyring()
	if err != nil {
		return nil, err
	}
	return store.OpenBriefly(ctx, places.Data, keys)
}

// records is audit.Records with the bodies that --identity opens. The others say why in Withheld.
func (c *cli) records() iter.Seq2[audit.Record, error] { return c.readLog(audit.Records) }

func (c *cli) readLog(
	read func(dataDir string, keys *seal.Keyring) iter.Seq2[audit.Record, error],
) iter.Seq2[audit.Record, error] {
	return func(yield func(audit.Record, error) bool) {
		places, err := c.places()
		var keys *seal.Keyring
		if err == nil {
			keys, err = c.keyring()
		}
		if err != nil {
			yield(audit.Record{}, err)
			return
		}
		c.mergeSpareRecords(places.Data)
		for _, records := range []iter.Seq2[audit.Record, error]{
			read(places.Data, keys), audit.Waiting(places.Data, keys),
		} {
			for r, err := range records {
				if !yield(r, err) {
					return
				}
			}
		}
	}
}

// mergeSpareRecords moves what waits in spare folders into the data folder, if it can.
// Readers find the rest where it is.
func (c *cli) mergeSpareRecords(data string) {
	if len(private.Spares(data)) == 0 {
		return
	}
	o, err := c.options()
	if err != nil {
		return
	}
	if cfg, err := config.LoadStorage(o); err == nil { // it says where to forward the records
		if err := record.MergeSpares(context.Background(), cfg, c.warn); err != nil {
			c.warn(err.Error())
		}
	}
}
