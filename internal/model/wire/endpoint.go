// Package wire is the HTTP code that the model adapters share: requests, the idle timeout, bounded streams, and errors
// that name a next step.
//
// An [Endpoint] sends a request and returns a [Body]. The adapter must close it, and must call Progress whenever the
// answer grows, or the idle timeout ends the request. A [Caller] remembers which optional fields a server refuses. A
// [History] caches the encoding of earlier messages.
//
// This package does not retry a failure. It returns a [TransientError] where another attempt may succeed.
package wire

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"
)

// DefaultIdle is long because a CPU can take minutes over a prompt, and
// because Ollama sends nothing while the model writes a tool call.
const DefaultIdle = 10 * time.Minute

// An Endpoint is a model server.
type Endpoint struct {
	HTTP     *http.Client
	Base     *url.URL
	Header   http.Header
	Provider string        // its id in the config, for hints
	KeyHint  string        // the next step after a 401, if it is not the usual one
	Idle     time.Duration // the longest silence; 0 means DefaultIdle
}

// String returns the base URL without the parts that may hold a secret.
func (e Endpoint) String() string {
	return (&url.URL{Scheme: e.Base.Scheme, Host: e.Base.Host, Path: e.Base.Path}).String()
}

// Post sends payload as JSON and returns the body of a successful answer, which the caller must close.
func (e Endpoint) Post(ctx context.Context, path string, payload any) (*Body, error) {
	data, err := marshal(payload)
	if err != nil {
		return nil, fmt.Errorf("encoding the request: %w", err)
	}
	return e.send(ctx, http.MethodPost, path, bytes.NewReader(data))
}

// Get decodes the JSON at path into answer.
func (e Endpoint) Get(ctx context.Context, path string, answer any) error {
	body, err := e.send(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	return body.Decode(answer)
}

func (e Endpoint) send(ctx context.Context, method, path string, payload io.Reader) (*Body, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	request, err := http.NewRequestWithContext(ctx, method, e.Base.JoinPath(path).String(), payload)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	request.Header.Set("User-Agent", "ambit")
	if payload != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	maps.Copy(request.Header, e.Header)
	request.Host = cmp.Or(e.Header.Get("Host"), request.Host)

	idle := cmp.Or(e.Idle, DefaultIdle)
	watchdog := time.AfterFunc(idle, func() { cancel(e.silent(idle)) })
	response, err := e.HTTP.Do(request) //nolint:bodyclose // Body.Close does
	watchdog.Stop()
	if err != nil {
		err = cmp.Or(context.Cause(ctx), e.unreachable(err))
		cancel(nil)
		return nil, err
	}
	body := newBody(e, &watchedBody{ctx: ctx, cancel: cancel, body: response.Body, watchdog: watchdog, idle: idle})
	if response.StatusCode/100 == 2 {
		return body, nil
	}
	defer body.Close()
	body.ShortenTimeout(time.Second)
	text, _ := io.ReadAll(io.LimitReader(body.reader, maxErrorBytes)) // the status says enough without it
	return nil, e.refusal(response.StatusCode, response.Header, text)
}
