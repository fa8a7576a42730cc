package link

import (
	"context"
	"slices"

	"ambit/internal/host"
)

// Exists is as in host.Session.
func (c *Client) Exists(ctx context.Context, name string) (bool, error) {
	r, err := c.request(ctx, request{Op: opExists, Name: name})
	return len(r.Names) > 0, err
}

// Complete is as in host.Agent.
func (c *Client) Complete(ctx context.Context, g host.Guest, start string) ([]string, error) {
	r, err := c.request(ctx, request{Op: opComplete, Guest: g, Name: start})
	names := r.Names[:min(len(r.Names), maxListed)]
	return slices.DeleteFunc(names, func(name string) bool { return cleanLine(name) != name }), err
}

func (s *Served) names(ctx context.Context, r request) ([]string, error) {
	if r.Op == opExists {
		if s.session.Exists(r.Name) {
			return []string{r.Name}, nil
		}
		return nil, nil
	}
	a, err := s.agent(ctx, r.Guest, false)
	if err != nil {
		return nil, err
	}
	return redacted(s.session.Redactor(), a.Complete(r.Name)), nil
}
