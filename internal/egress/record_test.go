package egress_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"ambit/internal/egress"
	"ambit/internal/policy/perimeter"
	"ambit/internal/record/audit"
)

// notes is a log that fails a request that waits for the disk.
type notes struct {
	entries []audit.Entry
	err     error
}

func (*notes) Append(...audit.Entry) error { return errors.New("synced") }

func (n *notes) Note(entries ...audit.Entry) error {
	n.entries = append(n.entries, entries...)
	return n.err
}

func TestNothingIsSentUnrecordedOrPastANewPerimeter(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		var served atomic.Int64
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			served.Add(1)
		}))
		log := new(notes)
		d := egress.New(egress.Options{Log: log})
		if server.EnableHTTP2 = http2; http2 {
			server.StartTLS()
			d.TrustLike(server.Client())
		} else {
			server.Start()
		}
		defer server.Close()
		client := d.Client(egress.Model)
		if _, _, err := get(client, server.URL+"/?q=1"); err != nil || len(log.entries) != 1 ||
			log.entries[0].Egress.Bytes != 5 {
			t.Fatalf("%v; on record: %+v", err, log.entries)
		}
		log.err = errors.New("the disk is full")
		if _, _, err := get(client, server.URL); !errors.Is(err, log.err) || served.Load() != 1 {
			t.Errorf("with a broken log: %v; %d served", err, served.Load())
		}
		log.err = nil
		if _, _, err := get(client, server.URL); err != nil { // which leaves a connection open
			t.Fatal(err)
		}
		d.SetPerimeter(perimeter.Perimeter{{File: "new"}})
		_, _, err := get(client, server.URL)
		if !errors.As(err, new(*perimeter.OutsideError)) || served.Load() != 2 ||
			!log.entries[len(log.entries)-1].Egress.Refused {
			t.Errorf("under a new perimeter: %v; %d served", err, served.Load())
		}
	}
}
