package session

import (
	"context"
	"slices"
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

// History returns earlier inputs, oldest first.
func (c *Console) History() []string {
	h := &c.history
	h.mu.Lock()
	defer h.mu.Unlock()
	h.load()
	lines := slices.Clone(h.lines)
	for i, line := range lines {
		lines[i] = strings.TrimSuffix(line, unsent)
	}
	return lines
}

// unsent ends a draft in the history. A line that was sent has been trimmed.
const unsent = "\n"

// KeepDraft adds what was typed but not sent to the history, and so is as ephemeral or encrypted as that is.
func (c *Console) KeepDraft(text string) {
	if text = strings.TrimSpace(text); text != "" {
		c.remember(context.Background(), text+unsent)
	}
}

// HasDraft reports whether the history ends in a draft.
func (c *Console) HasDraft() bool {
	h := &c.history
	h.mu.Lock()
	defer h.mu.Unlock()
	h.load()
	return len(h.lines) > 0 && strings.HasSuffix(h.lines[len(h.lines)-1], unsent)
}

func (h *history) load() {
	if !h.loaded {
		h.lines, _ = h.store.Inputs(context.Background()) // a store that fails says so at the next prompt
		h.loaded = true
	}
}

func (c *Console) remember(ctx context.Context, line string) {
	h := &c.history
	h.mu.Lock()
	defer h.mu.Unlock()
	h.load()
	// A long line that was sent is in its session, but a draft is nowhere else.
	tooLong := len(line) > store.MaxInputBytes && !strings.HasSuffix(line, unsent)
	if n := len(h.lines); tooLong || n > 0 && h.lines[n-1] == line {
		return
	}
	h.lines = append(h.lines[max(len(h.lines)+1-store.MaxInputs, 0):], line)
	_ = h.store.SaveInput(ctx, c.session().Info().ID, line) // /quit and /export must work on a full disk
}
