// Package hub is the server that a fleet of hosts enrols with. It hands out signed policies, stores audit records and
// shares, and relays model requests.
//
// [Server.Routes] lists everything that it answers. Each route's credential, rate and size are checked in one place,
// before its handler runs.
//
// A [Server] keeps only rate limits and counters in memory. All else is in the database, so several replicas can run at
// once.
package hub

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"ambit/internal/hub/db"
	"ambit/internal/hub/gateway"
	"ambit/internal/hub/route"
	"ambit/internal/hub/web"
)

// Options are a server's settings.
type Options struct {
	DB          *db.DB
	Log         *slog.Logger
	TLS         *tls.Config   // nil for plain HTTP
	BehindProxy bool          // a proxy ends TLS, and appends the client's address to X-Forwarded-For
	Poll        time.Duration // if set, running hosts are asked to look for a new policy at least this often
	SilentAfter time.Duration // how long a host may go unheard before it is flagged
	Retention   time.Duration // if set, how long a record is kept
	Providers   gateway.Providers
}

// A Server is one replica.
type Server struct {
	Options
	site           *web.Site
	gateway        *gateway.Gateway
	metrics        metrics
	badCredentials *limiter            // of requests with a bad credential, by address
	downloads      *semaphore.Weighted // bytes of shares on their way to readers
}

// New makes a server.
func New(o Options) *Server {
	return &Server{
		Options:        o,
		site:           web.New(o.DB, o.Log, o.TLS != nil || o.BehindProxy),
		gateway:        gateway.New(o.Providers, o.DB, o.Log),
		badCredentials: newLimiter(route.Rate{PerSecond: 5, Burst: 200}),
		downloads:      semaphore.NewWeighted(downloadBudget),
	}
}

// Handler serves the routes.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	for _, r := range s.Routes() {
		mux.Handle(r.Pattern, s.guard(r))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy",
			"default-src 'none'; style-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// Serve answers on l until ctx ends, and then gives the requests in progress a while to finish.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	server := &http.Server{
		Handler: s.Handler(), TLSConfig: s.TLS, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
		ReadTimeout: 30 * time.Second, WriteTimeout: 30 * time.Second, // until a route sets its own
	}
	failed := make(chan error, 1)
	go func() {
		if s.TLS != nil {
			failed <- server.ServeTLS(l, "", "")
		} else {
			failed <- server.Serve(l)
		}
	}()
	sweeps := time.NewTicker(s.sweepInterval())
	defer sweeps.Stop()
	for {
		select {
		case err := <-failed:
			return err
		case <-sweeps.C:
			if err := s.sweep(ctx); err != nil && ctx.Err() == nil {
				s.Log.Error("cannot sweep the database", "error", err)
			}
		case <-ctx.Done():
			grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
			defer cancel()
			if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
				return err
			}
			return server.Close()
		}
	}
}

// sweep does the work that no request asks for.
func (s *Server) sweep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return errors.Join(s.DB.SweepShares(ctx), s.DB.Sweep(ctx, s.SilentAfter), s.prune(ctx))
}

// prune runs for at most half of the time between sweeps, so that hosts can still write. A backlog takes several
// sweeps.
func (s *Server) prune(ctx context.Context) error {
	if s.Retention == 0 {
		return nil
	}
	turn, cancel := context.WithTimeout(ctx, s.sweepInterval()/2)
	defer cancel()
	n, err := s.DB.Prune(turn, "", time.Now().Add(-s.Retention))
	s.metrics.pruned.Add(int64(n))
	if turn.Err() != nil {
		return nil
	}
	return err
}

// sweepInterval is how stale a host's last-seen time and its silent flag may be.
func (s *Server) sweepInterval() time.Duration { return min(s.SilentAfter/4, 30*time.Second) }
