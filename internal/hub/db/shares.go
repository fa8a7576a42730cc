package db

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/record/sqlite"
)

// What one host may keep.
const (
	MaxShares     = 1000    // that open
	MaxShareBytes = 1 << 30 // in all of those
	maxShareRows  = 50_000  // with those that have ended
)

// endedShareLife is how long after its expiry a link still says what became of it.
const endedShareLife = 30 * 24 * time.Hour

// A Share is all that the hub knows of a shared session, except its ciphertext.
type Share struct {
	hubapi.Share
	Host, HostName string
	Updated        time.Time
	Size           int64
}

// selectShares takes the time as $1, so that a share ends on time and not at the next sweep.
const selectShares = `SELECT s.id, CASE WHEN s.state = 'active' AND s.expires <= $1 THEN 'expired' ELSE s.state END,
	s.expires, s.host, h.name, s.updated, s.size FROM shares s JOIN hosts h ON h.id = s.host `

func shareFields(s *Share) []any {
	return []any{&s.ID, &s.State, stamp{&s.Expires}, &s.Host, &s.HostName, stamp{&s.Updated}, &s.Size}
}

func findShare(ctx context.Context, c sqlite.Conn, id string) (Share, error) {
	s, err := one(ctx, c, shareFields, selectShares+"WHERE s.id = $2", now(), storable(id))
	if errors.Is(err, ErrNotFound) {
		return Share{Share: hubapi.Share{ID: id, State: hubapi.ShareUnknown}}, nil
	}
	return s, err
}

// Share finds a share by its id. If there is none, the state is ShareUnknown.
func (d *DB) Share(ctx context.Context, id string) (Share, error) { return findShare(ctx, d.read, id) }

// ShareContent returns the ciphertext of a share that opens, or ErrNotFound.
func (d *DB) ShareContent(ctx context.Context, id string) ([]byte, error) {
	return one(ctx, d.read, column[[]byte],
		"SELECT content FROM shares WHERE id = $1 AND state = 'active' AND expires > $2", storable(id), now())
}

// Shares lists up to limit active shares, the last updated first.
func (d *DB) Shares(ctx context.Context, limit int) ([]Share, error) {
	return all(ctx, d.read, shareFields,
		selectShares+"WHERE s.state = 'active' AND s.expires > $1 ORDER BY s.updated DESC LIMIT $2", now(), limit)
}

// asOwner runs do on a share that belongs to host or does not exist yet. The host's other share requests wait
// meanwhile.
func (d *DB) asOwner(ctx context.Context, host, id string, do func(*sql.Tx, Share) error) error {
	return d.transact(ctx, func(tx *sql.Tx) error {
		if err := change(ctx, tx, "UPDATE hosts SET seen = seen WHERE id = $1", host); err != nil {
			return err
		}
		s, err := findShare(ctx, tx, id)
		if err != nil {
			return err
		}
		if s.State != hubapi.ShareUnknown && s.Host != host {
			return hubapi.Problem{
				Code:    hubapi.Forbidden,
				Message: "another host made that share; only it or the hub's administrator can change or revoke it",
			}
		}
		return do(tx, s)
	})
}

// PutShare stores ciphertext, unless the share has ended. A lifetime of 0 keeps its expiry.
// A refusal is a hubapi.Problem.
func (d *DB) PutShare(
	ctx context.Context, host, id string, content []byte, lifetime time.Duration,
) (result hubapi.Share, err error) {
	err = d.asOwner(ctx, host, id, func(tx *sql.Tx, s Share) error {
		fresh := s.State == hubapi.ShareUnknown
		if result = s.Share; !fresh && s.State != hubapi.ShareActive {
			return nil
		}
		if err := shareRoom(ctx, tx, host, id, len(content)); err != nil {
			return err
		}
		if fresh || lifetime > 0 {
			result.State = hubapi.ShareActive
			result.Expires = time.Now().Add(cmp.Or(lifetime, hubapi.UsualShareLife)).UTC()
		}
		statement := "UPDATE shares SET updated = $3, expires = $4, size = $5, content = $6 " +
			"WHERE id = $1 AND host = $2 AND state = 'active'"
		if fresh {
			statement = "INSERT INTO shares (id, host, state, updated, expires, size, content) " +
				"VALUES ($1, $2, 'active', $3, $4, $5, $6)"
		}
		err := change(ctx, tx, statement, id, host, now(), micros(result.Expires), len(content), content)
		if errors.Is(err, ErrNotFound) { // an administrator was quicker
			result.State, err = hubapi.ShareRevoked, nil
		}
		return err
	})
	return result, err
}

// shareRoom checks that host may keep size bytes beside its other shares.
func shareRoom(ctx context.Context, tx *sql.Tx, host, id string, size int) error {
	var rows, open, bytes int64
	err := tx.QueryRowContext(ctx, `SELECT count(*), count(*) FILTER (WHERE state = 'active' AND expires > $3),
		CAST(coalesce(sum(size) FILTER (WHERE expires > $3), 0) AS BIGINT) FROM shares WHERE host = $1 AND id != $2`,
		host, id, now()).Scan(&rows, &open, &bytes)
	var limit string
	switch {
	case err != nil:
		return err
	case open >= MaxShares || bytes+int64(size) > MaxShareBytes:
		limit = fmt.Sprintf("%d open shares and %d MiB; revoke some with `ambit unshare`", MaxShares, MaxShareBytes>>20)
	case rows >= maxShareRows:
		limit = fmt.Sprintf("%d shares, counting those that ended lately", maxShareRows)
	default:
		return nil
	}
	return hubapi.Problem{Code: hubapi.TooLarge, Message: "a host may have at most " + limit}
}

const revokeShare = "UPDATE shares SET state = 'revoked', size = 0, content = NULL WHERE id = $1 AND state = 'active'"

// WithdrawShare revokes a share for the host that made it.
// An unknown id is marked too, in case its upload is still on the way.
func (d *DB) WithdrawShare(ctx context.Context, host, id string) (result hubapi.Share, err error) {
	err = d.asOwner(ctx, host, id, func(tx *sql.Tx, s Share) (err error) {
		if result = s.Share; s.State != hubapi.ShareUnknown {
			result.State = hubapi.ShareRevoked
			_, err = tx.ExecContext(ctx, revokeShare, id)
			return err
		}
		_, err = tx.ExecContext(ctx,
			`INSERT INTO shares (id, host, state, updated, expires, size) SELECT $1, $2, 'revoked', $3, $3, 0
			WHERE (SELECT count(*) FROM shares WHERE host = $2) < $4`, id, host, now(), maxShareRows)
		return err
	})
	return result, err
}

// RevokeShare deletes the content of any host's share, and records who did. It returns ErrNotFound if there never was
// one.
func (d *DB) RevokeShare(ctx context.Context, id, by string) error {
	return d.transact(ctx, func(tx *sql.Tx) error {
		host, err := one(ctx, tx, column[string],
			"UPDATE shares SET state = 'revoked', size = 0, content = NULL WHERE id = $1 RETURNING host", storable(id))
		if err != nil {
			return err
		}
		return noteAct(ctx, tx, host, "share revoked", id, by)
	})
}

// OpenShares returns those of ids whose shares open.
func (d *DB) OpenShares(ctx context.Context, ids []string) ([]string, error) {
	args := []any{""}
	for _, id := range ids {
		args = append(args, storable(id))
	}
	c := conditions{sql: "SELECT id FROM shares WHERE state = 'active'"}
	c.and("expires > $%d", now())
	c.and("id IN ($%d"+strings.Repeat(", $%d", len(ids))+")", args...)
	return all(ctx, d.read, column[string], c.sql, c.args...)
}

// SweepShares deletes the content of expired shares. After endedShareLife it deletes their rows too.
func (d *DB) SweepShares(ctx context.Context) error {
	_, err := d.write.ExecContext(ctx,
		"UPDATE shares SET state = 'expired', size = 0, content = NULL WHERE state = 'active' AND expires <= $1", now())
	if err != nil {
		return err
	}
	_, err = d.write.ExecContext(ctx, "DELETE FROM shares WHERE state IN ('expired', 'revoked') AND expires <= $1",
		micros(time.Now().Add(-endedShareLife)))
	return err
}
