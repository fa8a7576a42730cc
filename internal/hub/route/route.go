// Package route is what the hub's handlers are written against. The table of routes is in package hub.
package route

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/db"
)

// Access is the kind of credential that a route needs.
type Access int

// The kinds. A route that names none is refused.
const (
	Public Access = iota + 1 // none, or one that the handler checks itself
	Host                     // an enrolled host's bearer credential
	Admin                    // a login's cookie
)

// LoginCookie holds the secret of a login.
const LoginCookie = "ambit_login"

// A Rate is how often one host, user or (on a public route) address may call a route of one replica.
type Rate struct {
	PerSecond float64
	Burst     int
}

// A Route is a row of the hub's table. Its credential, rate and size are checked before Handle is called.
type Route struct {
	Pattern string // as for http.ServeMux, with a method
	Access  Access
	MaxBody int64
	Rate    Rate
	Timeout time.Duration // for all of the request and the reply
	Handle  Handler
}

// A Handler may return an error in place of a reply. A hubapi.Problem is shown to the caller, and any
// other is logged and answered with 503. If the reply has begun, the connection is broken instead.
type Handler func(http.ResponseWriter, *Request) error

// A Request has passed its route's checks.
type Request struct {
	*http.Request
	Caller  db.Host // on a Host route
	User    string  // on an Admin route
	Address string  // the client's, as a stated proxy reports it
}

// Bytes reads the body.
func (r *Request) Bytes() ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", Refuse(hubapi.BadRequest, "the request was cut short"), err)
	}
	return body, nil
}

// JSON reads the body into v.
func (r *Request) JSON(v any) error {
	body, err := r.Bytes()
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, v); err != nil {
		return Refuse(hubapi.BadRequest, "the body is not the JSON that this route takes: %.200s", err)
	}
	return nil
}

// Refuse makes an error for the caller to see.
func Refuse(code hubapi.Code, format string, args ...any) error {
	return hubapi.Problem{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Reply writes v as JSON.
func Reply(w http.ResponseWriter, status int, v any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	return json.NewEncoder(w).Encode(v)
}
