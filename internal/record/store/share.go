package store

import (
	"context"
	"database/sql"
	"time"
)

// A Share is a session's copy on a hub. It is all that revoking takes, and is never sealed.
type Share struct {
	Session string
	ID      string
	Hub     string // its URL
	Expires time.Time
	Live    bool // it is updated after each turn
}

// AddShare keeps a share with the key of its link, which is sealed as content is. It is on disk when AddShare
// returns. It fails if the session has one, since to replace that would lose the means to revoke it.
func (s *Store) AddShare(ctx context.Context, share Share, key []byte) error {
	return s.writeDurably(ctx, func(ctx context.Context) error {
		return s.exec(ctx, "INSERT INTO shares (session, id, hub, expires, live, content) VALUES (?, ?, ?, ?, ?, ?)",
			share.Session, share.ID, share.Hub, share.Expires.Unix(), share.Live, s.keys.Seal(key))
	})
}

// SetShareExpiry changes when a share ends.
func (s *Store) SetShareExpiry(ctx context.Context, id string, expires time.Time) error {
	return s.writeDurably(ctx, func(ctx context.Context) error {
		return s.exec(ctx, "UPDATE shares SET expires = ? WHERE id = ?", expires.Unix(), id)
	})
}

// Shares lists all shares, the first to expire first.
func (s *Store) Shares(ctx context.Context) ([]Share, error) {
	return read(s, func() ([]Share, error) {
		return collect(ctx, s, func(rows *sql.Rows) (share Share, err error) {
			var expires int64
			err = rows.Scan(&share.Session, &share.ID, &share.Hub, &expires, &share.Live)
			share.Expires = time.Unix(expires, 0)
			return share, err
		}, "SELECT session, id, hub, expires, live FROM shares ORDER BY expires")
	})
}

// ShareKey returns the key of a share's link.
func (s *Store) ShareKey(ctx context.Context, share Share) ([]byte, error) {
	return read(s, func() ([]byte, error) {
		found, err := collect(ctx, s, scanOne[[]byte],
			"SELECT content FROM shares WHERE session = ? AND id = ?", share.Session, share.ID)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, notFound(share.Session)
		}
		return s.unseal(found[0])
	})
}

// DropShare forgets a share and its key.
func (s *Store) DropShare(ctx context.Context, id string) error {
	return s.write(ctx, func(ctx context.Context) error { return s.exec(ctx, "DELETE FROM shares WHERE id = ?", id) })
}
