package store

import (
	"context"
	"database/sql"
	"fmt"

	"ambit/internal/agent/transcript"
)

// A FullSession is a session with its messages.
type FullSession struct {
	Session  transcript.Session
	Messages []transcript.Message
}

// Add stores all of sessions or none. It fails if an id is in use.
func (s *Store) Add(ctx context.Context, sessions []FullSession) error {
	return s.writeDurably(ctx, func(ctx context.Context) error {
		for _, whole := range sessions {
			id := whole.Session.ID
			found, err := collect(ctx, s, func(*sql.Rows) (bool, error) { return true, nil },
				"SELECT 1 FROM sessions WHERE id = ?", id)
			if err != nil {
				return err
			}
			if len(found) > 0 || !validID(id) {
				return fmt.Errorf("the session id %q is in use, or not valid", id)
			}
			if err := s.putSession(ctx, whole.Session); err != nil {
				return err
			}
			for _, m := range whole.Messages {
				if err := s.putMessage(ctx, id, m); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
