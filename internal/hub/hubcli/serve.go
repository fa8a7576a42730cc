package hubcli

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"ambit/internal/hub"
	"ambit/internal/hub/db"
	"ambit/internal/hub/gateway"
	"ambit/internal/text/hint"
)

type serveFlags struct {
	hub.Options
	listen, cert, key string
	providers         string
}

func (c *cli) serveCommand() *cobra.Command {
	f := serveFlags{Options: hub.Options{SilentAfter: 24 * time.Hour}}
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the hub", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.serve(cmd.Context(), f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:7447", "the `address` to listen on")
	flags.StringVar(&f.cert, "tls-cert", "", "serve TLS with the certificates in this PEM `file`")
	flags.StringVar(&f.key, "tls-key", "", "the PEM `file` of its private key")
	flags.BoolVar(&f.BehindProxy, "behind-proxy", false,
		"a reverse proxy ends TLS and sets X-Forwarded-For, and nothing else can connect")
	flags.DurationVar(&f.Poll, "poll", 0,
		"ask running hosts to look for a new policy this often, if that is sooner than their own 20s")
	flags.Var((*span)(&f.SilentAfter), "silent-after", "flag a host that is not heard from for this long")
	flags.Var(age{(*span)(&f.Retention)}, "retention",
		"remove audit records after this `age`, such as 90d (default: never)")
	flags.StringVar(&f.providers, "providers", "",
		"a config `file` with the gateway's model providers, in opencode's format")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

func (c *cli) serve(ctx context.Context, f serveFlags) error {
	f.Log = slog.New(slog.NewTextHandler(c.stderr, nil))
	if f.SilentAfter < time.Second || f.Poll != 0 && f.Poll < time.Second {
		return usagef("Give a time such as 5s or 24h.", "--silent-after and --poll take a second or more")
	}
	address, err := net.ResolveTCPAddr("tcp", f.listen)
	if err != nil {
		return usagef("Give an address such as 127.0.0.1:7447 or :443.", "--listen: %w", err)
	}
	if f.Providers, err = gateway.LoadProviders(f.providers, os.Getenv, f.Log); err != nil {
		return usagef("Correct the file that --providers names.", "cannot load the gateway's providers: %w", err)
	}
	scheme := "http"
	if f.cert != "" {
		pair := &keyPair{cert: f.cert, key: f.key, log: f.Log}
		if _, err := pair.get(nil); err != nil {
			return usagef("Give a PEM certificate and the key that belongs to it.",
				"cannot use %s and %s: %w", f.cert, f.key, err)
		}
		scheme, f.TLS = "https", &tls.Config{GetCertificate: pair.get, MinVersion: tls.VersionTLS12}
	} else if !f.BehindProxy && !address.IP.IsLoopback() {
		return usagef("Give --tls-cert and --tls-key, or --behind-proxy if a reverse proxy ends TLS.",
			"plain HTTP is served on loopback only, and %q is not loopback", f.listen)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return hint.With(err, "Choose another address with --listen.")
	}
	defer listener.Close()
	location, err := c.location()
	if err != nil {
		return err
	}
	if f.DB, err = db.Open(ctx, location, f.Log); err != nil {
		return err
	}
	defer f.DB.Close()
	password, err := f.DB.FirstUser(ctx, "admin")
	if err != nil {
		return err
	}
	if password != "" {
		fmt.Fprintf(c.stdout,
			"Log in as admin with the password %s\nIt is shown only this once. "+
				"`ambit-hub user set admin` makes a new one.\n", password)
	}
	if db.IsURL(location) {
		location = "PostgreSQL" // the URL may hold a password
	}
	fmt.Fprintf(c.stdout, "ambit-hub is listening on %s://%s with its data in %s\n", scheme, listener.Addr(), location)
	return hub.New(f.Options).Serve(ctx, listener)
}

// A keyPair reads its files again each minute, so that a renewed certificate needs no restart.
type keyPair struct {
	cert, key string
	log       *slog.Logger

	mu     sync.Mutex
	loaded *tls.Certificate
	read   time.Time
}

func (p *keyPair) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.read) < time.Minute {
		return p.loaded, nil
	}
	pair, err := tls.LoadX509KeyPair(p.cert, p.key)
	switch {
	case err == nil:
		p.loaded = &pair
	case p.loaded == nil:
		return nil, err
	default:
		p.log.Warn("keeping the old certificate", "error", err)
	}
	p.read = time.Now()
	return p.loaded, nil
}
