package reliable

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"ambit/internal/model"
	"ambit/internal/model/wire"
	"ambit/internal/text/hint"
)

const (
	firstWait   = 500 * time.Millisecond
	longestWait = 30 * time.Second
	// longestAsked is the most that a server may ask for; an operator would rather know than wait.
	longestAsked = 5 * time.Minute
)

// retrying repeats a request after a transient error.
type retrying struct{ next model.Client }

func (r retrying) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	if on == nil {
		on = func(model.Delta) {}
	}
	for attempt := 1; ; attempt++ {
		reply, err := r.next.Stream(ctx, req, on)
		if err != nil && ctx.Err() != nil {
			return reply, ctx.Err()
		}
		transient, ok := errors.AsType[*wire.TransientError](err)
		if !ok {
			return reply, err
		}
		if attempt >= transient.Attempts {
			return reply, fmt.Errorf("%w (tried %d times)", err, attempt)
		}
		wait := min(firstWait<<(attempt-1), longestWait)
		wait = (wait - rand.N(wait/4)).Round(10 * time.Millisecond)
		if transient.After != nil {
			wait = *transient.After
		}
		if wait > longestAsked {
			return reply, hint.Withf(err,
				"The server asks for a wait of %s. Try again then, or choose another model with -m.",
				wait.Round(time.Second))
		}
		on(model.Delta{Retry: &model.Retry{Attempt: attempt + 1, Wait: wait, Cause: err.Error()}})
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return model.Reply{}, ctx.Err()
		}
	}
}
