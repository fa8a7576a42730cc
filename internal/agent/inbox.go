package agent

import (
	"slices"

	"ambit/internal/agent/transcript"
)

// A queuedMessage waits in the inbox for the next step.
type queuedMessage struct {
	parts       []transcript.Part
	stillWanted func() bool // may be nil
}

// Steer queues a person's message for the next step.
func (a *Agent) Steer(parts ...transcript.Part) { a.SteerIf(nil, parts...) }

// SteerIf is Steer for a message that may be withdrawn. It is dropped if stillWanted returns false before it is sent.
func (a *Agent) SteerIf(stillWanted func() bool, parts ...transcript.Part) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inbox = append(a.inbox, &queuedMessage{parts, stillWanted})
}

// Waiting reports whether a queued message has yet to reach the model.
func (a *Agent) Waiting() bool {
	a.dropWithdrawn()
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.inbox) > 0
}

// dropWithdrawn removes the messages that are no longer wanted. It holds no lock while it checks them, because a check
// may use the network.
func (a *Agent) dropWithdrawn() {
	a.mu.Lock()
	queued := slices.Clone(a.inbox)
	a.mu.Unlock()
	for _, m := range queued {
		if m.stillWanted != nil && !m.stillWanted() {
			a.mu.Lock()
			a.inbox = slices.DeleteFunc(a.inbox, func(other *queuedMessage) bool { return other == m })
			a.mu.Unlock()
		}
	}
}
