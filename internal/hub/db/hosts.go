package db

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/text/hint"
)

// A Host is an enrolled host, with what it last reported.
type Host struct {
	hubapi.Host
	hubapi.Status
	Enrolled, Seen, Revoked time.Time
}

const selectHosts = "SELECT id, name, grp, serial, enforcement, version, enrolled, seen, revoked FROM hosts "

func hostFields(h *Host) []any {
	return []any{
		&h.ID, &h.Name, &h.Group, &h.Serial, &h.Enforcement, &h.Version,
		stamp{&h.Enrolled}, stamp{&h.Seen}, stamp{&h.Revoked},
	}
}

// CheckName refuses a name for a group or a user that could be mistaken for another.
func CheckName(name string) error {
	if name == "" || len(name) > 64 || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789._@-") != "" {
		return hint.With(fmt.Errorf("%.80q cannot be a name", name), "Use up to 64 small letters, digits and . _ @ -")
	}
	return nil
}

// A Token lets one host enrol in a group.
type Token struct {
	ID      string // the start of its hash
	Group   string
	Expires time.Time
	Host    string // the ID of the host that spent it
}

// NewTokens makes n tokens, and returns the secrets, which are not stored.
func (d *DB) NewTokens(ctx context.Context, group string, expires time.Time, n int) ([]string, error) {
	if err := CheckName(group); err != nil {
		return nil, err
	}
	tokens := make([]string, n)
	return tokens, d.transact(ctx, func(tx *sql.Tx) error {
		for i := range tokens {
			tokens[i] = hubapi.NewToken()
			err := change(ctx, tx, "INSERT INTO tokens (hash, grp, expires) VALUES ($1, $2, $3)",
				digest(tokens[i]), group, micros(expires))
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Tokens lists the tokens, soonest to expire first.
func (d *DB) Tokens(ctx context.Context) ([]Token, error) {
	return all(ctx, d.read, func(t *Token) []any { return []any{&t.ID, &t.Group, stamp{&t.Expires}, &t.Host} },
		"SELECT substr(hash, 1, 12), grp, expires, host FROM tokens ORDER BY expires, hash")
}

// RevokeToken removes an unspent token, given its ID or itself.
func (d *DB) RevokeToken(ctx context.Context, id string) error {
	return change(ctx, d.write, "DELETE FROM tokens WHERE host = '' AND (substr(hash, 1, 12) = $1 OR hash = $2)",
		storable(id), digest(id))
}

// Enrol spends a token. Repeated with the same credential, it returns the same host. A refusal is a hubapi.Problem.
func (d *DB) Enrol(ctx context.Context, e hubapi.Enrolment) (h Host, err error) {
	refuse := func(why string) error {
		return hubapi.Problem{Code: hubapi.BadToken, Message: why + "; make another with `ambit-hub token create`"}
	}
	err = d.transact(ctx, func(tx *sql.Tx) error {
		// The update changes nothing, but holds the row against other replicas.
		t, err := one(ctx, tx, func(t *Token) []any { return []any{&t.Group, stamp{&t.Expires}, &t.Host} },
			"UPDATE tokens SET host = host WHERE hash = $1 RETURNING grp, expires, host", digest(e.Token))
		if errors.Is(err, ErrNotFound) {
			return refuse("this hub does not know the token")
		} else if err != nil {
			return err
		}
		h, err = one(ctx, tx, hostFields, selectHosts+"WHERE credential = $1", digest(e.Credential))
		switch {
		case err != nil && !errors.Is(err, ErrNotFound):
			return err
		case err == nil && h.ID == t.Host && h.Revoked.IsZero():
			return nil
		case t.Host != "":
			return refuse("the token has been used")
		case !t.Expires.After(time.Now()):
			return refuse("the token expired at " + t.Expires.Format(time.RFC3339))
		case err == nil:
			return hubapi.Problem{
				Code:    hubapi.BadRequest,
				Message: "the credential was enrolled with another token; make a new credential",
			}
		}
		id := strings.ToLower(rand.Text()[:12])
		if err := change(ctx, tx,
			"INSERT INTO hosts (id, name, grp, credential, enrolled, seen) VALUES ($1, $2, $3, $4, $5, $5)",
			id, storable(e.Name), t.Group, digest(e.Credential), now()); err != nil {
			return err
		}
		if err := change(ctx, tx, "UPDATE tokens SET host = $1 WHERE hash = $2", id, digest(e.Token)); err != nil {
			return err
		}
		h, err = one(ctx, tx, hostFields, selectHosts+"WHERE id = $1", id)
		return err
	})
	return h, err
}

// HostByCredential finds a host, revoked or not.
func (d *DB) HostByCredential(ctx context.Context, credential string) (Host, error) {
	return one(ctx, d.read, hostFields, selectHosts+"WHERE credential = $1", digest(credential))
}

// Hosts lists all hosts, by name.
func (d *DB) Hosts(ctx context.Context) ([]Host, error) {
	return all(ctx, d.read, hostFields, selectHosts+"ORDER BY name, enrolled")
}

// FindHost takes an ID, or a name that only one host in service has.
// Hosts choose their own names, so an ID comes first.
func (d *DB) FindHost(ctx context.Context, name string) (Host, error) {
	h, err := one(ctx, d.read, hostFields, selectHosts+"WHERE id = $1", storable(name))
	if !errors.Is(err, ErrNotFound) {
		return h, err
	}
	hosts, err := all(ctx, d.read, hostFields, selectHosts+"WHERE name = $1 ORDER BY revoked", storable(name))
	switch {
	case err != nil:
		return Host{}, err
	case len(hosts) == 0:
		return Host{}, hint.With(fmt.Errorf("host %.80q: %w", name, ErrNotFound), "See `ambit-hub host list`.")
	case len(hosts) > 1 && hosts[0].Revoked.IsZero() == hosts[1].Revoked.IsZero():
		return Host{}, hint.With(fmt.Errorf("%d hosts are named %q", len(hosts), name),
			"Give an ID from `ambit-hub host list`.")
	}
	return hosts[0], nil
}

// Seen notes that a host has called.
func (d *DB) Seen(ctx context.Context, id string) error {
	return change(ctx, d.write, "UPDATE hosts SET seen = $1 WHERE id = $2", now(), id)
}

// Report keeps what a host says of itself.
func (d *DB) Report(ctx context.Context, id string, s hubapi.Status) error {
	return change(ctx, d.write, "UPDATE hosts SET serial = $1, enforcement = $2, version = $3 WHERE id = $4",
		s.Serial, clip(s.Enforcement, 32), clip(s.Version, 80), id)
}

// RevokeHost ends a host's credential for good, and records who did. Its records stay.
func (d *DB) RevokeHost(ctx context.Context, id, by string) error {
	return d.transact(ctx, func(tx *sql.Tx) error {
		err := change(ctx, tx, "UPDATE hosts SET revoked = $1 WHERE id = $2 AND revoked = 0", now(), storable(id))
		if errors.Is(err, ErrNotFound) { // It is no error to revoke a host twice.
			_, err = one(ctx, tx, column[string], "SELECT id FROM hosts WHERE id = $1", storable(id))
			return err
		} else if err != nil {
			return err
		}
		return noteAct(ctx, tx, id, "host revoked", "", by)
	})
}

// MoveHost puts a host in another group.
func (d *DB) MoveHost(ctx context.Context, id, group string) error {
	if err := CheckName(group); err != nil {
		return err
	}
	return change(ctx, d.write, "UPDATE hosts SET grp = $1 WHERE id = $2", group, id)
}
