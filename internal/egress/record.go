package egress

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"sync"
	"time"

	"ambit/internal/record/audit"
)

// Behind the user's proxy, this host may have no resolver that answers.
const quickLookupTimeout = 2 * time.Second

// A Log takes the record of each request. Append waits for the disk, and Note does not.
type Log interface {
	Append(entries ...audit.Entry) error
	Note(entries ...audit.Entry) error
}

// An UnrecordedError says that a request was not sent because its record could not be written.
type UnrecordedError struct{ Err error }

func (e *UnrecordedError) Error() string { return e.Err.Error() }
func (e *UnrecordedError) Unwrap() error { return e.Err }

// Record writes e to the log for the session of ctx. If data is about to leave this host, it waits for the disk.
func (d *Dialer) Record(ctx context.Context, e audit.Egress) error {
	if d.log == nil || e.Purpose == string(Hub) && ctx.Value(routineKey{}) != nil {
		return nil
	}
	session, _ := ctx.Value(sessionKey{}).(string)
	write := d.log.Note
	if e.OffHost && !e.Refused && e.Purpose != string(Command) { // the gate has recorded a command's already
		write = d.log.Append
	}
	if err := write(audit.Entry{Session: session, Egress: &e}); err != nil {
		return &UnrecordedError{err}
	}
	return nil
}

// recording checks each request against the perimeter and logs it. Each redirect is a request of its own.
type recording struct {
	dialer *Dialer
	pool
}

func (t recording) RoundTrip(req *http.Request) (*http.Response, error) {
	transport := t.dialer.transport(t.dialer.trusting(t.pool, req))
	r, err := t.dialer.route(t.purpose, req)
	if err == nil {
		err = r.failed(r.checkForwarded(req.Context()))
	}
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	// GotConn runs when the address is known and none of the request is written, on each try.
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { r.sending(info.Conn) }}
	response, err := transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	if err != nil {
		return nil, r.failed(t.dialer.explainTrust(err))
	}
	return response, nil
}

// A route is the way that one request takes.
type route struct {
	dialer    *Dialer
	request   *http.Request
	to, first Target // the server, and what is dialled
	proxied   bool
	record    audit.Egress

	mu         sync.Mutex
	sent       bool
	unrecorded error
}

func (d *Dialer) route(p Purpose, req *http.Request) (*route, error) {
	to, err := TargetOf(req.URL)
	if err != nil {
		return nil, err
	}
	r := &route{
		dialer: d, request: req, to: to, first: to, record: audit.Egress{Destination: to.String(), Purpose: string(p)},
	}
	if onward, forwarded := req.Context().Value(onwardKey{}).(Target); forwarded {
		if r.record.OffHost = true; onward != (Target{}) {
			r.record.Destination = onward.String()
		}
	}
	if p == Discovery {
		return r, nil
	}
	via, err := d.upstream(req.URL)
	if via != nil {
		r.proxied, r.record.OffHost = true, true // this host is never reached by proxy
		r.first, err = TargetOf(via)
	}
	return r, err
}

// checkForwarded checks the destinations that the dialer will not see.
func (r *route) checkForwarded(ctx context.Context) error {
	if onward, forwarded := ctx.Value(onwardKey{}).(Target); forwarded {
		if err := r.dialer.AdmitForwarded(ctx, onward); err != nil {
			return err
		}
	}
	if !r.proxied {
		return nil
	}
	if err := r.dialer.AdmitForwarded(ctx, r.to); err != nil {
		return err
	}
	g := guardOf(ctx)
	if g == nil {
		return nil
	}
	for _, ip := range r.dialer.QuickLookup(ctx, r.to) {
		if err := g.check(r.dialer.Perimeter(), r.to, ip); err != nil {
			return err
		}
	}
	return nil
}

// sending records the request, or else closes the connection that it would be written to.
func (r *route) sending(conn net.Conn) {
	ctx, e := r.request.Context(), r.record
	peer, _ := netip.ParseAddrPort(conn.RemoteAddr().String())
	e.Address, e.OffHost = peer.String(), e.OffHost || !isOwn(peer.Addr())
	e.Bytes = int64(len(r.request.URL.RequestURI())) + max(r.request.ContentLength, 0)
	e.Redactions, _ = ctx.Value(redactionsKey{}).(int)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent = true
	if r.unrecorded = r.dialer.Record(ctx, e); r.unrecorded != nil {
		_ = conn.Close()
	}
}

// failed records a refusal, or a failed attempt to reach another host. It returns the error to report.
func (r *route) failed(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unrecorded != nil {
		return r.unrecorded
	}
	if err == nil || r.sent {
		return err
	}
	e := r.record
	e.Refused, e.OffHost = errors.As(err, new(*RefusedError)), e.OffHost || !r.to.OnHost()
	if e.Refused || e.OffHost {
		_ = r.dialer.Record(r.request.Context(), e) // nothing was sent either way
	}
	return err
}
