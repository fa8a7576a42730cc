package hub

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/db"
	"ambit/internal/hub/route"
)

// A guard enforces one route's credential, rate, size and time limit.
type guard struct {
	*Server
	route.Route
	callers *limiter
	bodies  *budget
	origins http.CrossOriginProtection
}

func (s *Server) guard(r route.Route) http.Handler {
	return &guard{Server: s, Route: r, callers: newLimiter(r.Rate), bodies: newBudget()}
}

func (g *guard) ServeHTTP(to http.ResponseWriter, from *http.Request) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(from.Context(), g.Timeout)
	defer cancel()
	w := &reply{ResponseWriter: to}
	r := &route.Request{Request: from.WithContext(ctx), Address: g.address(from)}
	r.Body = http.MaxBytesReader(to, r.Body, g.MaxBody)
	defer func() { g.metrics.request(g.Pattern, cmp.Or(w.status, http.StatusOK), time.Since(start)) }()

	if err := g.admit(w, r); err != nil {
		if r.ContentLength != 0 && r.ProtoMajor == 1 { // or the server would wait for the body before it replies
			w.Header().Set("Connection", "close")
		}
		g.refuse(w, r, err)
	} else if err := g.run(w, r, start.Add(g.Timeout)); err != nil {
		g.refuse(w, r, err)
	}
}

func (g *guard) admit(w http.ResponseWriter, r *route.Request) error {
	if r.ContentLength > g.MaxBody {
		return &http.MaxBytesError{Limit: g.MaxBody}
	}
	if g.origins.Check(r.Request) != nil {
		return route.Refuse(hubapi.Forbidden, "the request came from another site")
	}
	caller, err := g.identify(r)
	limit := g.callers
	if errors.As(err, new(hubapi.Problem)) {
		// Bad credentials have their own limit, so that they cannot use up the rate of a host at the same address.
		caller, limit = network(r.Address), g.badCredentials
	} else if err != nil {
		return err
	}
	if wait := limit.take(caller, time.Now()); wait > 0 {
		seconds := int(math.Ceil(wait.Seconds()))
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
		return route.Refuse(hubapi.TooFrequent, "too many requests; try again in %d s", seconds)
	}
	return err
}

// identify checks r's credential, and returns whose rate it counts against.
func (g *guard) identify(r *route.Request) (caller string, err error) {
	switch g.Access {
	case route.Public:
		return network(r.Address), nil
	case route.Host:
		scheme, credential, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		err = db.ErrNotFound
		credential = strings.TrimSpace(credential)
		if strings.EqualFold(scheme, "Bearer") && hubapi.IsCredential(credential) {
			r.Caller, err = g.DB.HostByCredential(r.Context(), credential)
		}
		if errors.Is(err, db.ErrNotFound) {
			return "", route.Refuse(hubapi.Unauthorized,
				"this needs the credential of a host that is enrolled with this hub")
		}
		if !r.Caller.Revoked.IsZero() {
			return "", route.Refuse(hubapi.Revoked,
				"this host's credential was revoked; enrol it again with a new token")
		}
		return r.Caller.ID, err
	case route.Admin:
		err = db.ErrNotFound
		if cookie, missing := r.Cookie(route.LoginCookie); missing == nil {
			r.User, err = g.DB.LoggedIn(r.Context(), cookie.Value)
		}
		if errors.Is(err, db.ErrNotFound) {
			return "", route.Refuse(hubapi.Unauthorized, "log in first")
		}
		return r.User, err
	}
	return "", errors.New("the route names no kind of credential")
}

func (g *guard) run(w http.ResponseWriter, r *route.Request, deadline time.Time) error {
	control := http.NewResponseController(w)
	err := errors.Join(control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline.Add(5*time.Second)))
	if err != nil {
		return err
	}
	release, err := g.bodies.reserve(w, r, g.MaxBody)
	if err != nil {
		return err
	}
	defer release()
	if g.Access == route.Host && time.Since(r.Caller.Seen) > g.sweepInterval() {
		if err := g.DB.Seen(r.Context(), r.Caller.ID); err != nil {
			return err
		}
	}
	return g.Handle(w, r)
}

func (g *guard) refuse(w *reply, r *route.Request, err error) {
	problem, isProblem := errors.AsType[hubapi.Problem](err)
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		problem = hubapi.Problem{
			Code:    hubapi.TooLarge,
			Message: "the request is over this route's limit of " + strconv.FormatInt(large.Limit, 10) + " bytes",
		}
	} else if !isProblem {
		problem = hubapi.Problem{
			Code: hubapi.Unavailable, Message: "the hub could not do that; try again, or see its log",
		}
		if !errors.Is(r.Context().Err(), context.Canceled) {
			g.Log.Error("a request failed", "route", g.Pattern, "host", r.Caller.ID, "error", err)
		}
	}
	if w.status != 0 {
		panic(http.ErrAbortHandler) // half a reply must not pass for a whole one
	}
	w.Header().Del("Content-Disposition")
	if problem.Code == hubapi.Unavailable {
		w.Header().Set("Retry-After", "5")
	}
	if problem.Code == hubapi.Unauthorized && g.Access == route.Host {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	// If this fails, the caller has gone.
	if g.Access != route.Host && strings.Contains(r.Header.Get("Accept"), "text/html") {
		_ = g.site.Refusal(w, r, problem)
	} else {
		_ = route.Reply(w, problem.Code.Status(), hubapi.Failure{Error: problem})
	}
}

// address returns the client's address. Only the last entry of X-Forwarded-For is used, because a client can forge the
// others.
func (g *guard) address(r *http.Request) string {
	from := r.RemoteAddr
	if hops := strings.Join(r.Header.Values("X-Forwarded-For"), ","); g.BehindProxy && hops != "" {
		from = strings.TrimSpace(hops[strings.LastIndexByte(hops, ',')+1:])
	}
	if a, err := netip.ParseAddrPort(from); err == nil {
		return a.Addr().Unmap().String()
	}
	if a, err := netip.ParseAddr(from); err == nil {
		return a.Unmap().String()
	}
	return "unknown"
}

// network returns the key for a rate limit: the address, or its /64 for IPv6, because one machine can own a whole /64.
func network(address string) string {
	if a, err := netip.ParseAddr(address); err == nil && a.Is6() {
		return netip.PrefixFrom(a, 64).Masked().String()
	}
	return address
}

// A reply remembers its status. Flush it through http.NewResponseController.
type reply struct {
	http.ResponseWriter
	status int
}

func (w *reply) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *reply) Write(b []byte) (int, error) {
	w.status = cmp.Or(w.status, http.StatusOK)
	return w.ResponseWriter.Write(b)
}

func (w *reply) Unwrap() http.ResponseWriter { return w.ResponseWriter }
