package conversation

import (
	"context"

	"ambit/internal/model/spend"
	"ambit/internal/record/export"
)

// Spent is what the session has used so far, with its subagents. It may be called while a turn runs.
func (s *Session) Spent(ctx context.Context) (spend.Total, error) {
	whole, err := export.Load(ctx, s.app.Store, s.Info())
	return whole.Spent(), err
}
