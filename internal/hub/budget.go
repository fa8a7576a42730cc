package hub

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/route"
)

const (
	// Bodies up to largeBody never wait, so that a few slow uploads cannot stop the fleet.
	largeBody   = 2 * hubapi.UsualBatch
	hostBudget  = hubapi.MaxBatch
	routeBudget = 4 * hostBudget
)

// A budget bounds the bytes of one route's large requests in memory, and each host's share of them.
type budget struct {
	all *semaphore.Weighted

	byHost route.Tally // bytes
}

func newBudget() *budget {
	return &budget{all: semaphore.NewWeighted(routeBudget)}
}

// reserve makes room for r's body, of at most limit bytes, until release is called.
func (b *budget) reserve(w http.ResponseWriter, r *route.Request, limit int64) (release func(), err error) {
	host, size := r.Caller.ID, sizeOf(r, limit)
	if size <= largeBody {
		return func() {}, nil
	}
	if b.byHost.Add(host, size) > hostBudget {
		b.byHost.Add(host, -size)
		w.Header().Set("Retry-After", "1")
		return nil, route.Refuse(hubapi.TooFrequent,
			"this host has too many large requests in flight; wait for one to end")
	}
	waitCtx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	if b.all.Acquire(waitCtx, size) != nil {
		b.byHost.Add(host, -size)
		return nil, route.Refuse(hubapi.Unavailable, "the hub is busy with other large requests; try again")
	}
	return func() {
		b.all.Release(size)
		b.byHost.Add(host, -size)
	}, nil
}

// sizeOf reads ahead in a body of unstated length, as most turn out to be small.
func sizeOf(r *route.Request, limit int64) int64 {
	if r.ContentLength >= 0 {
		return r.ContentLength
	}
	start, _ := io.ReadAll(io.LimitReader(r.Body, largeBody+1)) // http.MaxBytesReader gives the handler the same error
	r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(start), r.Body))
	if len(start) > largeBody {
		return limit
	}
	return int64(len(start))
}
