package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"ambit/internal/fleet"
	"ambit/internal/fleet/share"
	"ambit/internal/record/store"
)

// Sharer revokes shares in the purger's data folder.
func (p Purger) Sharer() share.Sharer { return share.Sharer{Hub: p.Hub, Store: p.Store, Log: p.Log} }

// revokeOrKeep revokes the shares of families. It takes out those for which that fails, and notes why in done.
func (p Purger) revokeOrKeep(
	ctx context.Context, families map[store.Stub][]string, stubs []store.Stub, done *Plan,
) error {
	shares, err := p.Store.Shares(ctx)
	if len(shares) == 0 {
		return err
	}
	for _, stub := range stubs {
		for _, row := range shares {
			if !slices.Contains(families[stub], row.Session) {
				continue
			}
			sharer := p.Sharer()
			if done.shared != nil { // the hub is not waited for again
				sharer.Hub = func() (*fleet.Client, error) { return nil, errors.New("an earlier one failed") }
			}
			if err := sharer.Revoke(ctx, row, p.Person); err != nil {
				done.shared = cmp.Or(done.shared, err)
				delete(families, stub)
			}
		}
	}
	return nil
}

// revoke ends the shares of these sessions.
func (p Purger) revoke(ctx context.Context, ids []string) error {
	shares, err := p.Store.Shares(ctx)
	for _, row := range shares {
		if !slices.Contains(ids, row.Session) {
			continue
		}
		if err := p.Sharer().Revoke(ctx, row, p.Person); err != nil {
			return fmt.Errorf("the session was not deleted: %w", err)
		}
	}
	return err
}
