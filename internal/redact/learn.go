package redact

import (
	"context"
	"slices"
	"sync/atomic"

	"ambit/internal/model"
)

// A secret may be recognisable in one place, as in PASSWORD=x, and appear alone in another. So a redactor must see all
// that a model has seen. The clients in this file arrange that, and change no request.

// A Learner remembers the secrets in a text.
type Learner interface{ Learn(text string) }

// A TeachingClient shows a Learner what the model is told, each message once.
type TeachingClient struct {
	Learner Learner
	Next    model.Client

	begun atomic.Bool
}

// Stream implements model.Client.
func (c *TeachingClient) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	begun := c.begun.Swap(true)
	if !begun {
		c.Learner.Learn(req.System)
	}
	for _, m := range slices.Backward(req.Messages) {
		if begun && m.Role == model.Assistant {
			break
		}
		c.Learner.Learn(m.Text)
	}
	return c.Next.Stream(ctx, req, on)
}

// A LocalClient is for a model on this host. It puts off looking for secrets until something could leave the host.
type LocalClient struct {
	Redactor *Redactor
	Next     model.Client

	unread atomic.Pointer[model.Request] // the last request, until the redactor has seen it
}

// Stream implements model.Client.
func (c *LocalClient) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	c.unread.Store(&req)
	return c.Next.Stream(ctx, req, on)
}

// CatchUp shows the redactor what the model has seen. Call it before the model's words go anywhere else.
func (c *LocalClient) CatchUp() {
	req := c.unread.Load()
	if req == nil {
		return
	}
	c.Redactor.Learn(req.System)
	for _, m := range req.Messages {
		c.Redactor.Learn(m.Text)
	}
	c.unread.CompareAndSwap(req, nil)
}
