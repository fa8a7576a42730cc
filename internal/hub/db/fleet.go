package db

import (
	"context"
	"time"
)

// A Member is a host as a list of the fleet shows it.
type Member struct {
	Host
	Wanted  int64     // the serial of its group's policy
	Expires time.Time // when that policy expires
	Flags   []Tally
}

// Behind reports whether m is in service, and has yet to report its group's policy.
func (m Member) Behind() bool { return m.Revoked.IsZero() && m.Serial < m.Wanted }

// Fleet lists the hosts by name.
func (d *DB) Fleet(ctx context.Context) ([]Member, error) {
	hosts, err := d.Hosts(ctx)
	if err != nil {
		return nil, err
	}
	policies, err := d.Policies(ctx)
	if err != nil {
		return nil, err
	}
	flags, err := d.OpenFlags(ctx)
	if err != nil {
		return nil, err
	}
	byGroup := map[string]Policy{}
	for _, p := range policies {
		byGroup[p.Group] = p
	}
	fleet := make([]Member, len(hosts))
	for i, h := range hosts {
		fleet[i] = Member{h, byGroup[h.Group].Serial, byGroup[h.Group].Expires, flags[h.ID]}
	}
	return fleet, nil
}
