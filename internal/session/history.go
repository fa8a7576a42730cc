package session

import (
	"context"
	"strings"
	"sync"

	"ambit/internal/record/store"
)

// history is read from the store on first use, which keeps it off the path to the first prompt.
type history struct {
	store *store.Store

	mu     sync.Mutex
	loaded bool
	lines  []string
}

// History is what was typed before.
type History struct {
	Lines []string // oldest first
	Draft bool     // the last line was never sent
}

// History implements Session.
func (s *Local) History() (past History) {
	if s.conversation() == nil {
		return past
	}
	h := &s.history
	h.mu.Lock()
	defer h.mu.Unlock()
	h.load()
	for _, line := range h.lines {
		line, past.Draft = strings.CutSuffix(line, unsent)
		past.Lines = append(past.Lines, line)
	}
	return past
}

// rememberLine adds what was typed at a terminal to the history.
func (t *turn) rememberLine(ctx context.Context) {
	if t.input.Kind == Typed && t.By.Via == Terminal {
		t.remember(ctx, strings.TrimSpace(t.input.Text))
	}
}

// unsent ends a draft in the history. A line that was sent has been trimmed.
const unsent = "\n"

// keepDraft adds what was typed but not sent to the history, and so is as ephemeral or encrypted as that is.
func (s *Local) keepDraft(text string) {
	if text = strings.TrimSpace(text); text != "" {
		s.remember(context.Background(), text+unsent)
	}
}

func (h *history) load() {
	if !h.loaded {
		h.lines, _ = h.store.Inputs(context.Background()) // a store that fails says so at the next prompt
		h.loaded = true
	}
}

func (s *Local) remember(ctx context.Context, line string) {
	if s.conversation() == nil {
		return
	}
	h := &s.history
	h.mu.Lock()
	defer h.mu.Unlock()
	h.load()
	// A long line that was sent is in its session, but a draft is nowhere else.
	tooLong := len(line) > store.MaxInputBytes && !strings.HasSuffix(line, unsent)
	if n := len(h.lines); tooLong || n > 0 && h.lines[n-1] == line {
		return
	}
	h.lines = append(h.lines[max(len(h.lines)+1-store.MaxInputs, 0):], line)
	_ = h.store.SaveInput(ctx, s.conversation().Info().ID, line) // /quit and /export must work on a full disk
}
