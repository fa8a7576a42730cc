package discord

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"ambit/internal/egress"
	"ambit/internal/text/hint"
	"ambit/internal/version"
)

const (
	maxTries       = 5  // of a request that failed on the way or at the server
	maxLimited     = 10 // 429s for one request
	requestTimeout = 20 * time.Second
	uploadTimeout  = 2 * time.Minute
	maxReplyBytes  = 16 << 20
)

// Options configure a Client.
type Options struct {
	Token  string
	APIURL string // "" means DefaultAPI
	Dialer *egress.Dialer
}

// A Client calls the REST API. It is safe for concurrent use. A call waits out rate limits, and
// tries again a few times after a failure on the way or at the server.
type Client struct {
	token, api string
	http       *http.Client
	limits     limiter
	refused    atomic.Bool
}

// New returns a Client. It does no work until first use.
func New(o Options) *Client {
	return &Client{
		token: o.Token,
		api:   strings.TrimRight(cmp.Or(o.APIURL, DefaultAPI), "/"),
		http:  o.Dialer.Client(egress.Discord),
	}
}

func userAgent() string { return "DiscordBot (ambit, " + version.String() + ")" }

// A request is one call. Its route is the path with a {} for each of args.
type request struct {
	method, route string
	args          []string
	query         url.Values
	body          any
	files         []File

	interaction bool // its path holds its own token, and the global limit does not apply
	noRetry     bool // it is tried once, and waits for no rate limit
}

func (r request) path() (string, error) {
	path := r.route
	for _, arg := range r.args {
		if arg == "" || arg == "." || arg == ".." {
			return "", fmt.Errorf("an id is missing from a request to Discord for %s", r.route)
		}
		path = strings.Replace(path, "{}", url.PathEscape(arg), 1)
	}
	if len(r.query) > 0 {
		path += "?" + r.query.Encode()
	}
	return path, nil
}

func call[T any](ctx context.Context, c *Client, r request) (T, error) {
	var value T
	data, err := c.do(ctx, r)
	if err == nil && len(data) > 0 {
		if err = decode(data, &value); err != nil {
			err = hint.With(fmt.Errorf("%s did not answer as Discord does: %w", c.api, err),
				`Check "api_url" in the "discord" config.`)
		}
	}
	return value, err
}

// decode skips a field whose JSON has an unexpected type, and keeps the rest.
func decode(data []byte, into any) error {
	err := json.Unmarshal(data, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return nil
	}
	return err
}

func (c *Client) do(ctx context.Context, r request) ([]byte, error) {
	path, err := r.path()
	if err != nil {
		return nil, err
	}
	body, contentType, err := encode(r.body, r.files)
	if err != nil {
		return nil, err
	}
	for tries, limited := 0, 0; ; {
		data, err := c.try(ctx, r, path, body, contentType)
		refusal, answered := errors.AsType[*Error](err)
		switch {
		case err == nil:
			return data, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case answered && refusal.Status == http.StatusTooManyRequests:
			if limited++; limited == maxLimited || r.noRetry {
				return nil, err
			}
			continue
		case tries > 0 && CodeOf(err) == AlreadyAcknowledged: // An earlier try succeeded, but its reply was lost.
			return nil, nil
		case Permanent(err) || barred(err) || r.noRetry:
			return nil, err
		}
		if tries++; tries == maxTries {
			return nil, err
		}
		if err := Sleep(ctx, backOff(tries, 200*time.Millisecond, 5*time.Second)); err != nil {
			return nil, err
		}
	}
}

func barred(err error) bool { return errors.As(err, new(*egress.RefusedError)) }

func (c *Client) try(ctx context.Context, r request, path string, body []byte, contentType string) ([]byte, error) {
	turn, err := c.limits.wait(ctx, r)
	if err != nil {
		return nil, err
	}
	defer turn.end()
	if c.refused.Load() {
		return nil, tokenRefused()
	}
	timeout := requestTimeout
	if len(r.files) > 0 {
		timeout = uploadTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, r.method, c.api+path, bytes.NewReader(body))
	if err != nil {
		return nil, c.unreachable(err)
	}
	req.Header.Set("User-Agent", userAgent())
	req.Header.Set("Authorization", "Bot "+c.token)
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	response, err := c.http.Do(req)
	if err != nil {
		return nil, c.unreachable(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	turn.learn(response, data)
	switch {
	case err != nil:
		return nil, c.unreachable(err)
	case response.StatusCode < 300:
		return data, nil
	case response.StatusCode == http.StatusUnauthorized && !r.interaction:
		c.refused.Store(true)
		return nil, tokenRefused()
	}
	refusal := &Error{Status: response.StatusCode}
	_ = json.Unmarshal(data, refusal) // a proxy's page has no code
	return nil, refusal.explained()
}

// unreachable describes a failed connection. It leaves out the URL, which may hold an interaction's token.
func (c *Client) unreachable(err error) error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	err = fmt.Errorf("cannot reach Discord at %s: %w", c.api, err)
	if hint.Of(err) != "" {
		return err
	}
	return hint.With(err, "Check this host's connection, and HTTPS_PROXY if it needs a proxy.")
}

// backOff returns a delay that starts at first and doubles with each failure, up to most. A random part of up to half
// is taken off.
func backOff(failures int, first, most time.Duration) time.Duration {
	d := min(first<<min(failures-1, 20), most)
	return d - rand.N(d/2)
}

// Sleep waits for d, or returns why ctx ended first.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-timer.C:
		return nil
	}
}
