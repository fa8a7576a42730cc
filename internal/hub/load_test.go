package hub_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/hubtest"
	"ambit/internal/testkit"
)

// A balancer sends each request to one of the replicas, and to the next if that one does not answer.
type balancer struct {
	urls          []string
	client        http.Client
	turn, retries atomic.Int64
}

func (b *balancer) post(ctx context.Context, host int, path, credential string, body []byte) error {
	for turn := int(b.turn.Add(1)); ctx.Err() == nil; turn++ {
		request, err := http.NewRequestWithContext(ctx, "POST", b.urls[turn%len(b.urls)]+path, bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+credential)
		request.Header.Set("X-Forwarded-For", fmt.Sprintf("10.0.%d.%d", host/256, host%256))
		reply, err := b.client.Do(request)
		if err != nil {
			b.retries.Add(1)
			continue
		}
		said, _ := io.ReadAll(reply.Body)
		if reply.Body.Close(); reply.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", reply.Status, said)
		}
		return nil
	}
	return ctx.Err()
}

func TestAFleetShipsThroughACrash(t *testing.T) {
	if testing.Short() {
		t.Skip("a load test")
	}
	const hosts, each, batch, atOnce = 1000, 100, 25, 200
	database := testkit.Postgres(t)
	toKill := testkit.NewHubOn(t, database, nil, "--behind-proxy")
	survivor := testkit.NewHubOn(t, database, nil, "--behind-proxy")
	b := &balancer{
		urls:   []string{toKill.URL, survivor.URL},
		client: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: atOnce}},
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	fleet := func(do func(host int) error) {
		var all errgroup.Group
		all.SetLimit(atOnce)
		for host := range hosts {
			all.Go(func() error { return do(host) })
		}
		if err := all.Wait(); err != nil {
			t.Fatal(err)
		}
	}
	tokens := strings.Fields(survivor.Admin("token", "create", "web", "--count", fmt.Sprint(hosts)))
	credentials, logs := make([]string, hosts), make([][][]byte, hosts)
	for host := range hosts {
		credentials[host], logs[host] = hubapi.NewCredential(), hubtest.Log(t, hubtest.Commands(each)...)
	}
	fleet(func(host int) error {
		body, _ := json.Marshal(hubapi.Enrolment{
			Token: tokens[host], Credential: credentials[host], Name: fmt.Sprint(host),
		})
		return b.post(ctx, host, hubapi.PathEnrol, "", body)
	})

	var sent atomic.Int64
	start := time.Now()
	fleet(func(host int) error {
		for lines := range slices.Chunk(logs[host], batch) {
			if err := b.post(ctx, host, hubapi.PathAudit, credentials[host], bytes.Join(lines, nil)); err != nil {
				return err
			}
			if sent.Add(batch) == hosts*each/2 {
				toKill.Kill()
			}
		}
		return nil
	})
	took := time.Since(start)
	t.Logf("%d records in %v: %.0f a second, with %d requests sent again",
		hosts*each, took.Round(time.Millisecond), hosts*each/took.Seconds(), b.retries.Load())
	if b.retries.Load() == 0 {
		t.Error("the crash disturbed no request")
	}

	stored := map[string][][]byte{}
	for line := range strings.Lines(survivor.Admin("audit", "export")) {
		e := decode[struct {
			Host   string
			Record json.RawMessage
		}](t, []byte(line))
		stored[e.Host] = append(stored[e.Host], append(e.Record, '\n'))
	}
	for host, log := range logs {
		if got := stored[fmt.Sprint(host)]; !slices.EqualFunc(got, log, bytes.Equal) {
			t.Fatalf("host %d sent %d records, and the hub has %d that are not the same", host, len(log), len(got))
		}
	}
	if flags := survivor.Admin("flag", "list"); strings.Count(flags, "\n") != 1 {
		t.Errorf("sound logs were flagged:\n%.1000s", flags)
	}
}
