package conversation

import (
	"context"
	"slices"
	"sync"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/record/store"
)

const maxChangedKept = 200

// A journal is the loops' store. It files what a turn changes, its subagents' work too, under that turn.
type journal struct {
	store   *store.Store
	session string

	mu    sync.Mutex
	turn  store.Turn // has no Message between turns
	saved bool
}

// begin opens the turn that answers the end of history. One that was cut off goes on as the same turn.
func (j *journal) begin(ctx context.Context, history []transcript.Message) error {
	turn := store.Turn{Message: history[0].ID}
	for _, m := range slices.Backward(history) {
		if m.Role == model.User {
			if turn.Message == history[0].ID {
				turn.Message = m.ID
			}
			if turn.Prompt = titleFrom(typed(m)); turn.Prompt != "" {
				break
			}
		}
	}
	if last := history[len(history)-1]; last.Role != model.User {
		turns, err := j.store.Turns(ctx, j.session)
		if err != nil {
			return err
		}
		if n := len(turns); n > 0 && turns[n-1].Message == turn.Message {
			turn = turns[n-1]
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.turn, j.saved = turn, false
	return nil
}

func (j *journal) end() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.turn = store.Turn{}
}

// typed is the text of m that is not ambit's own.
func typed(m transcript.Message) string {
	for _, part := range m.Parts {
		if part.Kind == transcript.Text && !part.Synthetic {
			return part.Text
		}
	}
	return ""
}

func (j *journal) SaveMessage(ctx context.Context, sessionID string, m transcript.Message) error {
	if err := j.store.SaveMessage(ctx, sessionID, m); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	known := len(j.turn.Changed)
	for _, part := range m.Parts {
		if part.Call == nil || j.turn.Message == "" {
			continue
		}
		for _, name := range part.Call.Display.Changed {
			if len(j.turn.Changed) < maxChangedKept && !slices.Contains(j.turn.Changed, name) {
				j.turn.Changed = append(j.turn.Changed, name)
			}
		}
	}
	if len(j.turn.Changed) == known {
		return nil
	}
	return j.store.SaveTurn(ctx, j.session, j.turn)
}

func (j *journal) SaveUndo(ctx context.Context, _, _ string, c transcript.Change) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.saved {
		if err := j.store.SaveTurn(ctx, j.session, j.turn); err != nil {
			return err
		}
		j.saved = true
	}
	return j.store.SaveUndo(ctx, j.session, j.turn.Message, c)
}
