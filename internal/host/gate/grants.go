package gate

import (
	"slices"

	"ambit/internal/policy"
)

// A grantList is the session's Always answers at one time. It never changes.
type grantList struct {
	grants   []policy.Grant
	replaced chan struct{} // closed when a new list takes its place
}

// holds reports whether none of these grants has been revoked.
func (l *grantList) holds(grants []policy.Grant) bool {
	return !slices.ContainsFunc(grants, func(g policy.Grant) bool { return !slices.ContainsFunc(l.grants, g.Equal) })
}

// Grants lists the session's Always answers.
func (g *Gate) Grants() []policy.Grant { return slices.Clone(g.grants.Load().grants) }

// Revoke takes back an Always answer, from the commands that are running too.
func (g *Gate) Revoke(grant policy.Grant) error {
	return g.changeGrants(func(all []policy.Grant) []policy.Grant { return slices.DeleteFunc(all, grant.Equal) })
}

func (g *Gate) changeGrants(change func([]policy.Grant) []policy.Grant) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	next := &grantList{change(g.Grants()), make(chan struct{})}
	close(g.grants.Swap(next).replaced)
	if g.opts.OnGrants == nil {
		return nil
	}
	return g.opts.OnGrants(next.grants)
}
