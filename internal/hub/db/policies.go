package db

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/text/hint"
)

// A Policy is a group's signed file.
type Policy struct {
	hubapi.Policy
	Serial          int64
	Expires, Pushed time.Time
	Signer          string // the key's fingerprint
	Tag             string // changes with the group, the file or the signature
}

const policyColumns = "grp, serial, expires, pushed, signer, tag"

func policyFields(p *Policy) []any {
	return []any{&p.Group, &p.Serial, stamp{&p.Expires}, stamp{&p.Pushed}, &p.Signer, &p.Tag}
}

// PushPolicy replaces a group's policy with one of a higher serial, or with the same file signed anew.
func (d *DB) PushPolicy(ctx context.Context, p Policy) error {
	if err := CheckName(p.Group); err != nil {
		return err
	}
	tag := digest(p.Group + digest(string(p.File)) + digest(string(p.Signature)))
	err := change(ctx, d.write,
		"INSERT INTO policies ("+policyColumns+`, file, signature) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (grp) DO UPDATE SET serial = excluded.serial, expires = excluded.expires, pushed = excluded.pushed,
			signer = excluded.signer, tag = excluded.tag, file = excluded.file, signature = excluded.signature
		WHERE excluded.serial > policies.serial OR excluded.file = policies.file`,
		p.Group, p.Serial, micros(p.Expires), now(), storable(p.Signer), tag, p.File, p.Signature)
	if !errors.Is(err, ErrNotFound) {
		return err
	}
	held, err := d.Policy(ctx, p.Group)
	if err != nil {
		return err
	}
	return hint.Withf(fmt.Errorf("group %s already has a policy with serial %d, and this one has %d",
		p.Group, held.Serial, p.Serial),
		"Set \"serial\" to %d or more, and sign the file again.", held.Serial+1)
}

// Policy returns a group's policy, or ErrNotFound.
func (d *DB) Policy(ctx context.Context, group string) (Policy, error) {
	return one(ctx, d.read, func(p *Policy) []any { return append(policyFields(p), &p.File, &p.Signature) },
		"SELECT "+policyColumns+", file, signature FROM policies WHERE grp = $1", storable(group))
}

// PolicyTag returns only the Tag of a group's policy, or ErrNotFound.
func (d *DB) PolicyTag(ctx context.Context, group string) (string, error) {
	return one(ctx, d.read, column[string], "SELECT tag FROM policies WHERE grp = $1", storable(group))
}

// Policies lists the policies without their files and signatures.
func (d *DB) Policies(ctx context.Context) ([]Policy, error) {
	return all(ctx, d.read, policyFields, "SELECT "+policyColumns+" FROM policies ORDER BY grp")
}

// Expired reports whether hosts now refuse p.
func (p Policy) Expired() bool { return !p.Expires.IsZero() && p.Expires.Before(time.Now()) }
