package agent

import (
	"slices"

	"ambit/internal/agent/transcript"
)

// A queuedMessage waits in the inbox for the next step.
type queuedMessage struct {
	parts  []transcript.Part
	stands func() bool // may be nil
}

// Steer queues a person's message for the next step.
func (a *Agent) Steer(parts ...transcript.Part) { a.SteerIf(nil, parts...) }

// SteerIf is Steer for a message that is dropped if stands reports false when its time comes.
func (a *Agent) SteerIf(stands func() bool, parts ...transcript.Part) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inbox = append(a.inbox, &queuedMessage{parts, stands})
}

// Waiting reports whether a queued message has yet to reach the model.
func (a *Agent) Waiting() bool {
	a.dropWithdrawn()
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.inbox) > 0
}

// dropWithdrawn holds no lock while it asks, as the answer may come over the network.
func (a *Agent) dropWithdrawn() {
	a.mu.Lock()
	queued := slices.Clone(a.inbox)
	a.mu.Unlock()
	for _, m := range queued {
		if m.stands != nil && !m.stands() {
			a.mu.Lock()
			a.inbox = slices.DeleteFunc(a.inbox, func(other *queuedMessage) bool { return other == m })
			a.mu.Unlock()
		}
	}
}
