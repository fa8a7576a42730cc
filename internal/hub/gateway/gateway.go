// Package gateway serves the hub's providers to enrolled hosts, as one OpenAI-compatible endpoint. It redacts each
// request, and relays no tool call that the host's central policy denies.
//
// The text of a reply streams through at once. Tool calls are held until they are complete. Each is then judged,
// recorded, and encoded again, so that the client runs exactly what was judged.
//
// The hub cannot see a host's files, so it judges paths by their text alone. It enforces only denies, because only the
// host can ask a person.
package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/db"
	"ambit/internal/hub/route"
	"ambit/internal/model"
	"ambit/internal/model/wire"
	"ambit/internal/redact"
)

// The limits of one host at one replica.
const (
	MaxRequest  = 16 << 20 // bytes
	MaxInFlight = 32
)

// Counts are a replica's totals.
type Counts struct {
	Relayed, Denied, Unjudged atomic.Int64 // tool calls
	Redactions                atomic.Int64
}

// A Gateway is safe for concurrent use.
type Gateway struct {
	Counts    Counts
	providers Providers
	db        *db.DB
	log       *slog.Logger

	mu     sync.Mutex
	groups map[string]*groupPolicy

	inFlight route.Tally
}

// New makes a gateway.
func New(providers Providers, store *db.DB, log *slog.Logger) *Gateway {
	return &Gateway{providers: providers, db: store, log: log, groups: map[string]*groupPolicy{}}
}

// A groupPolicy is a group's parsed policy with its judge.
type groupPolicy struct {
	*config.Policy
	tag   string
	judge *judge
}

// policy asks the database each time, so that every replica follows a push at once.
func (g *Gateway) policy(ctx context.Context, group string) (*groupPolicy, error) {
	tag, err := g.db.PolicyTag(ctx, group)
	if errors.Is(err, db.ErrNotFound) {
		return nil, route.Refuse(hubapi.Forbidden,
			"group %s has no policy, so the gateway has nothing to judge by; push one to the hub", group)
	} else if err != nil {
		return nil, err
	}
	g.mu.Lock()
	c := g.groups[group]
	g.mu.Unlock()
	if c == nil || c.tag != tag {
		stored, err := g.db.Policy(ctx, group)
		if err != nil {
			return nil, err
		}
		p, err := config.ParsePolicy("policy of group "+group, stored.File)
		if err != nil {
			return nil, err
		}
		c = &groupPolicy{p, stored.Tag, newJudge(p.Layers, p.Ceilings)}
		g.mu.Lock()
		g.groups[group] = c
		g.mu.Unlock()
	}
	if c.Expired(time.Now()) {
		return nil, route.Refuse(hubapi.Forbidden, "the policy of group %s expired at %s; push a new one to the hub",
			group, c.Expires.UTC().Format(time.RFC3339))
	}
	return c, nil
}

// Chat serves /v1/chat/completions.
func (g *Gateway) Chat(w http.ResponseWriter, r *route.Request) error {
	defer g.inFlight.Add(r.Caller.ID, -1)
	if g.inFlight.Add(r.Caller.ID, +1) > MaxInFlight {
		w.Header().Set("Retry-After", "1")
		return route.Refuse(hubapi.TooFrequent, "this host has %d requests in flight; wait for one to end", MaxInFlight)
	}
	data, err := r.Bytes()
	if err != nil {
		return err
	}
	x := &exchange{gateway: g, from: r}
	if x.request, err = parseRequest(data); err != nil {
		return route.Refuse(hubapi.BadRequest, "%s", err)
	}
	upstream, name, err := g.providers.find(x.request.model)
	if err != nil {
		return err
	}
	x.request.fields["model"] = json.RawMessage(encodeJSON(name))
	c, err := g.policy(r.Context(), r.Caller.Group)
	if err != nil {
		return err
	}
	if x.redactor, err = g.redactor(r, c.Redact); err != nil {
		return err
	}
	var redactions int
	redactions, x.placeholders = x.request.redact(x.redactor)
	g.Counts.Redactions.Add(int64(redactions))

	x.out = &output{w: w, stream: x.request.stream, model: x.request.model, answers: map[int]*answer{}}
	ctx := egress.WithRedactions(egress.WithSession(r.Context(), r.Caller.ID), redactions)
	if err := x.relay(ctx, upstream.API); err != nil && ctx.Err() == nil {
		return g.fail(x, upstream.API.Provider, err)
	}
	return ctx.Err()
}

// redactor makes a new redactor for each request, so that no host can test a guess against another's secrets. Its
// placeholders depend on the host's credential: they are the same on every replica, and no provider can work them out.
func (g *Gateway) redactor(r *route.Request, group config.Redact) (*redact.Redactor, error) {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	credential = strings.TrimSpace(credential)
	key := sha256.Sum256([]byte("ambit gateway placeholders " + credential))
	return redact.New(redact.Options{
		Key:         func() []byte { return key[:] },
		Credentials: func() []string { return append([]string{credential}, g.providers.secrets...) },
		Patterns:    slices.Concat(g.providers.redact.Patterns, group.Patterns),
		Personal:    g.providers.redact.Personal || group.Personal,
	})
}

// scrub takes the providers' keys out of a provider's own words.
func (g *Gateway) scrub(text string) string {
	// New fails only for a bad pattern, and there is none here.
	r, _ := redact.New(redact.Options{Credentials: func() []string { return g.providers.secrets }})
	text, _ = r.Text(text)
	return text
}

// fail tells the client what went wrong, in terms by which it knows whether to retry or to compact.
// A provider's address stays in the log.
func (g *Gateway) fail(x *exchange, provider string, err error) error {
	status, problem := http.StatusBadGateway, hubapi.Problem{
		Code:    "provider_error",
		Message: fmt.Sprintf("the hub got no whole answer from provider %q; see the hub's log", provider),
	}
	if own, ok := errors.AsType[hubapi.Problem](err); ok {
		status, problem = own.Code.Status(), own
	} else if overflow, ok := errors.AsType[*model.OverflowError](err); ok {
		status, problem = http.StatusBadRequest, hubapi.Problem{
			Code: "context_length_exceeded", Message: "the request exceeds the context window",
		}
		if overflow.Window > 0 {
			problem.Message += fmt.Sprintf(": the model's maximum context length is %d tokens", overflow.Window)
		}
	} else if limit, ok := errors.AsType[*wire.LimitError](err); ok {
		status, problem.Message = http.StatusUnprocessableEntity, limit.Error()
	} else if refusal, ok := errors.AsType[*wire.ServerError](err); ok {
		problem.Message = fmt.Sprintf("provider %q: %s", provider, g.scrub(refusal.Message))
		switch {
		case refusal.Status == http.StatusUnauthorized, refusal.Status == http.StatusForbidden:
			// It is not the host's credential that is wrong, and such a message may quote a part of the key.
			err = fmt.Errorf("it refused the hub's key with status %d", refusal.Status)
			status, problem.Message = http.StatusFailedDependency,
				fmt.Sprintf("provider %q refused the hub's key; tell the hub's administrator", provider)
		case refusal.Status >= http.StatusBadRequest:
			status = refusal.Status
		}
	}
	g.log.Warn("a model request failed", "host", x.from.Caller.ID, "provider", provider, "error", g.scrub(err.Error()))
	if !x.out.wrote.IsZero() {
		return x.out.event(hubapi.Failure{Error: problem})
	}
	if transient, ok := errors.AsType[*wire.TransientError](err); ok && transient.After != nil {
		x.out.w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(transient.After.Seconds()))))
	}
	return route.Reply(x.out.w, status, hubapi.Failure{Error: problem})
}
