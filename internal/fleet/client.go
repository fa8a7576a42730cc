// Package fleet is a host's side of the hub: it enrols, fetches the signed policy and ships the audit log.
//
// [Enrol] spends a one-time token and saves the host's credential in the data folder. After that, [Open] returns a
// [Client] for single requests. A process that runs for long uses a [Watcher], which does the same work in the
// background. The caller must close it, so that the last records are shipped.
//
// The host does not trust the hub with its rules: package signed checks each policy before it is stored.
package fleet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/text/hint"
	"ambit/internal/version"
)

const (
	maxReply       = 4 << 20          // bytes of JSON
	requestTimeout = 10 * time.Second // for a request with a small body
)

// A Client speaks to the hub that a data folder is enrolled with. It is safe for concurrent use.
type Client struct {
	config.Enrolment
	places config.Places
	http   *http.Client

	uploadRecorded atomic.Bool // see post
	policyTag      atomic.Pointer[string]
	interval       atomic.Int64 // that the hub last asked for
}

// Open returns nil if the data folder is not enrolled. It makes no request.
func Open(places config.Places, dialer *egress.Dialer) (*Client, error) {
	e, err := config.ReadEnrolment(places.HubData())
	if e == nil {
		return nil, err
	}
	return newClient(*e, places, dialer), nil
}

func newClient(e config.Enrolment, places config.Places, dialer *egress.Dialer) *Client {
	return &Client{Enrolment: e, places: places, http: dialer.ClientTrusting(egress.Hub, e.CA)}
}

// A Refusal is a reply that is neither a success nor 304.
type Refusal struct {
	hubapi.Problem
	Status     int
	RetryAfter time.Duration
}

func (r *Refusal) Error() string { return "the hub refused: " + r.Message }

// NewRequest makes a request for a path of the hub, which may have a query.
func (c *Client) NewRequest(ctx context.Context, method, path string, body []byte) (*http.Request, error) {
	return http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
}

// Do sends a request from NewRequest with this host's credential. It returns a success or a 304,
// whose body the caller closes; any other reply is a *Refusal.
func (c *Client) Do(req *http.Request) (*http.Response, error) {
	if base, err := url.Parse(c.URL); err != nil || base.Scheme != req.URL.Scheme || base.Host != req.URL.Host {
		return nil, fmt.Errorf("%s is not this host's hub", req.URL.Host)
	}
	req.Header.Set("Authorization", "Bearer "+c.Credential)
	return c.send(req)
}

func (c *Client) send(req *http.Request) (*http.Response, error) {
	req.Header.Set("User-Agent", "ambit/"+version.String())
	reply, err := c.http.Do(req)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if reply.StatusCode/100 == 2 || reply.StatusCode == http.StatusNotModified {
		return reply, nil
	}
	defer reply.Body.Close()
	var failure hubapi.Failure
	// An error page from a proxy is not JSON. Its status is then the message.
	_ = json.NewDecoder(io.LimitReader(reply.Body, 4<<10)).Decode(&failure)
	refusal := &Refusal{Problem: failure.Error, Status: reply.StatusCode}
	refusal.Message = cmp.Or(refusal.Message, reply.Status)
	if seconds, err := strconv.Atoi(reply.Header.Get("Retry-After")); err == nil {
		refusal.RetryAfter = time.Duration(min(max(seconds, 0), 60)) * time.Second
	}
	switch refusal.Code {
	case hubapi.Revoked, hubapi.Unauthorized:
		return nil, hint.With(refusal,
			"Ask the hub's administrator for a token, then run `ambit hub leave` and `ambit hub enrol "+c.URL+"`.")
	case hubapi.BadToken:
		return nil, hint.With(refusal, "A token works once. Ask the hub's administrator for a new one.")
	case "":
		return nil, hint.Withf(refusal, "Check that %s is the hub's address, and that the hub is up.", c.URL)
	}
	return nil, refusal
}

func (c *Client) unreachable(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	err = fmt.Errorf("cannot reach the hub at %s: %w", c.URL, err)
	switch {
	case hint.Of(err) != "":
		return err
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return hint.With(err,
			"Use a name that the hub's certificate has. If a private authority issued it, enrol with --ca FILE.")
	}
	return hint.With(err, "Check the address, and that the hub is up.")
}

// call sends req, and decodes the reply.
func call[T any](send func(*http.Request) (*http.Response, error), req *http.Request) (answer T, err error) {
	reply, err := send(req)
	if err != nil {
		return answer, err
	}
	defer reply.Body.Close()
	return decode[T](reply)
}

func decode[T any](reply *http.Response) (answer T, err error) {
	text, err := io.ReadAll(io.LimitReader(reply.Body, maxReply))
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	if err != nil {
		err = hint.With(fmt.Errorf("the reply of %s is not a hub's: %w", reply.Request.URL.Host, err),
			"Check the address, and any proxy in between.")
	}
	return answer, err
}

// get makes no audit record, because it sends nothing of a session and is repeated all the time.
func get[T any](ctx context.Context, c *Client, path string) (answer T, err error) {
	ctx, cancel := context.WithTimeout(egress.Routine(ctx), requestTimeout)
	defer cancel()
	req, err := c.NewRequest(ctx, http.MethodGet, path, nil)
	if err != nil {
		return answer, err
	}
	return call[T](c.Do, req)
}

// ask is get with a body of JSON.
func ask[T, Q any](ctx context.Context, c *Client, path string, question Q) (answer T, err error) {
	body, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	ctx, cancel := context.WithTimeout(egress.Routine(ctx), requestTimeout)
	defer cancel()
	req, err := c.NewRequest(ctx, http.MethodPost, path, body)
	if err != nil {
		return answer, err
	}
	req.Header.Set("Content-Type", "application/json")
	return call[T](c.Do, req)
}

// Host asks the hub who this host is.
func (c *Client) Host(ctx context.Context) (hubapi.Host, error) {
	return get[hubapi.Host](ctx, c, hubapi.PathHost)
}
