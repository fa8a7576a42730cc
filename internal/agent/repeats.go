package agent

import (
	"encoding/json"
	"strings"

	"ambit/internal/agent/transcript"
)

const (
	doomLoop         = 3 // The same call this often in a row is a doom_loop request.
	maxSmallRepeats  = 2 // After this many repeats in a turn, a small model is asked for its answer.
	maxFailedRepeats = 6 // The turn ends when the same call has failed this often.
)

// A callKey is equal for calls that differ only in spelling.
type callKey struct{ tool, input string }

func keyOf(c *transcript.Call) callKey {
	key := callKey{strings.ToLower(c.Tool), c.Input}
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(c.Input), &fields) == nil {
		if sorted, err := json.Marshal(fields); err == nil {
			key.input = string(sorted)
		}
	}
	return key
}

// repeats notices a model that goes round in circles.
type repeats struct {
	last       callKey
	inARow     int
	failures   map[callKey]int // since a call last worked
	staleCalls int             // calls of this turn that brought nothing new
	outcome    string          // of the call before
}

// see returns how often in a row c has now been made.
func (r *repeats) see(c *transcript.Call) int {
	if key := keyOf(c); key != r.last {
		r.last, r.inARow = key, 0
	}
	r.inARow++
	return r.inARow
}

// sameAgain is the advice on a call that has brought nothing new. Small models otherwise repeat it until the end.
const sameAgain = "You made this call before, with the same result. Do not repeat it. " +
	"Try a different command, or give your answer now."

// stale reports whether c, which has run, repeats the call before it and its result. Blanks do not count.
func (r *repeats) stale(c *transcript.Call) bool {
	outcome := r.last.tool + strings.Join(strings.Fields(r.last.input), " ") + c.Output
	same := outcome == r.outcome && c.Tool != "job" // Waiting for a job repeats on purpose.
	if r.outcome = outcome; same {
		r.staleCalls++
	}
	return same
}

// stuck takes the outcome of the call last seen, and reports whether to give up. Several failing calls that alternate
// count as a loop too.
func (r *repeats) stuck(failed bool) bool {
	if !failed {
		r.failures = nil
		return false
	}
	if r.failures == nil {
		r.failures = map[callKey]int{}
	}
	r.failures[r.last]++
	return max(r.inARow, r.failures[r.last]) >= maxFailedRepeats
}
