package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"ambit/internal/fleet/hubapi"
)

// PutShare stores a share's ciphertext. If lifetime is 0, an update keeps the time of expiry.
func (c *Client) PutShare(ctx context.Context, id string, sealed []byte, lifetime time.Duration) (hubapi.Share, error) {
	const slowLink = 64 << 10 // bytes a second
	path := hubapi.PathShares + id
	if lifetime > 0 {
		path += fmt.Sprintf("?%s=%d", hubapi.ParamLifetime, lifetime/time.Second)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout+time.Duration(len(sealed)/slowLink)*time.Second)
	defer cancel()
	req, err := c.NewRequest(ctx, http.MethodPut, path, sealed)
	if err != nil {
		return hubapi.Share{}, err
	}
	req.Header.Set("Content-Type", "application/octet-stream")
	return call[hubapi.Share](c.Do, req)
}

// RevokeShare has the hub delete a share of this host's. As a purge revokes many, it waits out the hub's rate limit.
func (c *Client) RevokeShare(ctx context.Context, id string) (hubapi.Share, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		req, err := c.NewRequest(ctx, http.MethodDelete, hubapi.PathShares+id, nil)
		if err != nil {
			return hubapi.Share{}, err
		}
		share, err := call[hubapi.Share](c.Do, req)
		refusal, refused := errors.AsType[*Refusal](err)
		if !refused || refusal.Code != hubapi.TooFrequent || !sleep(ctx, max(refusal.RetryAfter, time.Second)) {
			return share, err
		}
	}
}

// OpenShares asks the hub which of these shares still open. It sends only ids that the hub was given before.
func (c *Client) OpenShares(ctx context.Context, ids []string) (open []string, err error) {
	for some := range slices.Chunk(ids, hubapi.MaxShareIDs) {
		reply, err := ask[hubapi.ShareIDs](ctx, c, hubapi.PathOpenShares, hubapi.ShareIDs{IDs: some})
		if err != nil {
			return nil, err
		}
		if reply.IDs == nil {
			return nil, errors.New("the reply did not come from a hub that keeps shares")
		}
		open = append(open, reply.IDs...)
	}
	return open, nil
}
