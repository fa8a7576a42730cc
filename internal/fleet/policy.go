package fleet

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"ambit/internal/egress"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/fleet/signed"
	"ambit/internal/version"
)

// A hub may ask hosts to poll for the policy more often than usual, but not less often.
const (
	usualInterval    = 20 * time.Second
	shortestInterval = 50 * time.Millisecond
)

// FetchPolicy tells the hub what is in force, and stores the group's policy if it verifies. If that
// changes what is in force, it tells the hub so.
func (c *Client) FetchPolicy(ctx context.Context, enforcement string) error {
	status := hubapi.Status{Serial: c.serial(), Enforcement: enforcement, Version: version.String()}
	if err := c.fetch(ctx, status); err != nil {
		return err
	}
	if now := c.serial(); now != status.Serial {
		status.Serial = now
		// If this fails, the next poll reports the serial.
		_ = c.fetch(ctx, status)
	}
	return nil
}

func (c *Client) serial() int64 {
	if s, _ := signed.InForce(c.places.HubData()); s != nil {
		return s.Serial
	}
	return 0
}

func (c *Client) fetch(ctx context.Context, status hubapi.Status) error {
	ctx, cancel := context.WithTimeout(egress.Routine(ctx), requestTimeout)
	defer cancel()
	req, err := c.NewRequest(ctx, http.MethodGet, hubapi.PathPolicy, nil)
	if err != nil {
		return err
	}
	status.Set(req.Header)
	if tag := c.policyTag.Load(); tag != nil && status.Serial > 0 {
		req.Header.Set("If-None-Match", *tag)
	}
	reply, err := c.Do(req)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	c.interval.Store(int64(intervalOf(reply.Header)))
	if reply.StatusCode == http.StatusNotModified || reply.StatusCode == http.StatusNoContent {
		return nil
	}
	p, err := decode[hubapi.Policy](reply)
	if err != nil {
		return err
	}
	if err := signed.AcceptFromHub(c.places.HubData(), p.File, p.Signature); err != nil {
		return fmt.Errorf("the hub's policy was not taken: %w", err)
	}
	c.policyTag.Store(new(reply.Header.Get("ETag")))
	return nil
}

func intervalOf(h http.Header) time.Duration {
	seconds, err := strconv.ParseFloat(strings.TrimSpace(h.Get(hubapi.HeaderPoll)), 64)
	if err != nil || !(seconds > 0) || seconds > usualInterval.Seconds() {
		return usualInterval
	}
	return max(time.Duration(seconds*float64(time.Second)), shortestInterval)
}
