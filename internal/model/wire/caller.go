package wire

import (
	"context"
	"slices"
	"sync"

	"ambit/internal/model"
)

// A Caller posts to one model, and learns from its refusals which fields it accepts. D is the adapter's record of what
// was learnt.
type Caller[D any] struct {
	Endpoint Endpoint
	Path     string

	mu      sync.Mutex
	dialect D
	stale   sync.Map // the signatures of thoughts that the server will not take back
}

// Post encodes and sends req. After a refusal it sends it again, for as long as adapt changes something. The changed
// dialect is kept only if the server accepts it.
func (c *Caller[D]) Post(
	ctx context.Context, req model.Request, encode func(model.Request, D) any, adapt func(*D, error) bool,
) (*Body, error) {
	var d D
	c.Learn(func(known *D) { d = *known })
	for {
		body, err := c.Endpoint.Post(ctx, c.Path, encode(c.withoutStale(req), d))
		if err == nil {
			c.Learn(func(known *D) { *known = d })
			return body, nil
		}
		if !adapt(&d, err) {
			return nil, err
		}
	}
}

// Learn changes the dialect of later requests.
func (c *Caller[D]) Learn(change func(*D)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.dialect)
}

// DropThoughts leaves the thoughts in req out from now on, as a server may ask after a change of key,
// tools or system prompt. It reports whether any was still being sent.
func (c *Caller[D]) DropThoughts(req model.Request) (dropped bool) {
	for _, m := range req.Messages {
		for _, t := range m.Thoughts {
			_, known := c.stale.LoadOrStore(t.Signature, true)
			dropped = dropped || !known
		}
	}
	return dropped
}

func (c *Caller[D]) withoutStale(req model.Request) model.Request {
	anyStale := false
	for range c.stale.Range {
		anyStale = true
		break
	}
	if !anyStale {
		return req
	}
	req.Messages = slices.Clone(req.Messages)
	for i, m := range req.Messages {
		req.Messages[i].Thoughts = slices.DeleteFunc(slices.Clone(m.Thoughts), func(t model.Thought) bool {
			_, stale := c.stale.Load(t.Signature)
			return stale
		})
	}
	return req
}
