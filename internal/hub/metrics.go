package hub

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/hub/chain"
	"ambit/internal/hub/route"
)

// metrics are one replica's counters. They are public, so no label may name a host, a group or a person.
type metrics struct {
	stored, known, pruned atomic.Int64

	mu                sync.Mutex
	requests, seconds series
}

// A series is a metric's values, by their labels.
type series map[string]float64

func (m *metrics) request(pattern string, status int, took time.Duration) {
	labels := fmt.Sprintf(`{route=%q,status="%d"}`, pattern, status)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.requests == nil {
		m.requests, m.seconds = series{}, series{}
	}
	m.requests[labels]++
	m.seconds[labels] += took.Seconds()
}

func (s series) write(to *bytes.Buffer, name, kind, help string) {
	fmt.Fprintf(to, "# HELP ambit_hub_%[1]s %[3]s\n# TYPE ambit_hub_%[1]s %[2]s\n", name, kind, help)
	for _, labels := range slices.Sorted(maps.Keys(s)) {
		fmt.Fprintf(to, "ambit_hub_%s%s %v\n", name, labels, s[labels])
	}
}

func (s *Server) serveMetrics(w http.ResponseWriter, r *route.Request) error {
	var out bytes.Buffer
	up := series{"": 1}
	if err := s.fleetMetrics(r.Context(), &out); err != nil { // the counters matter most in an outage
		s.Log.Error("cannot read the fleet's metrics", "error", err)
		up[""] = 0
	}
	up.write(&out, "database_up", "gauge", "Whether the database answers.")
	series{
		`{result="stored"}`: float64(s.metrics.stored.Load()),
		`{result="known"}`:  float64(s.metrics.known.Load()),
	}.write(&out, "records_total", "counter", "Audit lines that this replica received.")
	pruned := series{"": float64(s.metrics.pruned.Load())}
	pruned.write(&out, "records_pruned_total", "counter", "Old records that this replica removed.")
	calls := &s.gateway.Counts
	series{
		`{decision="relayed"}`:  float64(calls.Relayed.Load()),
		`{decision="denied"}`:   float64(calls.Denied.Load()),
		`{decision="unjudged"}`: float64(calls.Unjudged.Load()),
	}.write(&out, "gateway_calls_total", "counter", "Tool calls in the replies of models.")
	redactions := series{"": float64(calls.Redactions.Load())}
	redactions.write(&out, "gateway_redactions_total", "counter", "Secrets replaced in requests to models.")
	s.metrics.mu.Lock()
	s.metrics.requests.write(&out, "requests_total", "counter", "Requests that this replica answered.")
	s.metrics.seconds.write(&out, "request_seconds_total", "counter", "Time spent on those requests.")
	s.metrics.mu.Unlock()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, err := out.WriteTo(w)
	return err
}

func (s *Server) fleetMetrics(ctx context.Context, out *bytes.Buffer) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	fleet, err := s.DB.Fleet(ctx)
	if err != nil {
		return err
	}
	const active, revoked = `{state="active"}`, `{state="revoked"}`
	hosts, behind, flags := series{active: 0, revoked: 0}, series{"": 0}, series{}
	expiry := series{"": math.Inf(1)}
	label := func(f chain.Fault) string { return fmt.Sprintf("{fault=%q}", f) }
	for _, f := range chain.Faults() {
		flags[label(f)] = 0
	}
	for _, m := range fleet {
		if m.Revoked.IsZero() {
			hosts[active]++
			if !m.Expires.IsZero() {
				expiry[""] = min(expiry[""], time.Until(m.Expires).Round(time.Second).Seconds())
			}
		} else {
			hosts[revoked]++
		}
		if m.Behind() {
			behind[""]++
		}
		for _, t := range m.Flags {
			flags[label(t.Fault)] += float64(t.Count)
		}
	}
	hosts.write(out, "hosts", "gauge", "Enrolled hosts.")
	behind.write(out, "hosts_behind", "gauge", "Hosts that report an older policy than their group's.")
	expiry.write(out, "policy_expiry_seconds", "gauge", "Time until the first policy that a host needs expires.")
	flags.write(out, "open_flags", "gauge", "Flags that have not been cleared.")
	return nil
}

func (s *Server) health(w http.ResponseWriter, r *route.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
	defer cancel()
	if err := s.DB.Ping(ctx); err != nil {
		return err
	}
	_, err := io.WriteString(w, "ok\n")
	return err
}
