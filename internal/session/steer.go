package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/record/audit"
	"ambit/internal/session/question"
	"ambit/internal/text/hint"
)

// recheckTimeout is how long a turn waits for a front end to confirm a steer. After that the steer is dropped.
const recheckTimeout = time.Minute

// converse runs the model, beginning with first, until it has also answered every prompt that arrived meanwhile.
func (t *turn) converse(ctx context.Context, first func(context.Context) (string, error)) (err error) {
	if err := t.claim(ctx, audit.Prompted); err != nil {
		return err
	}
	c := t.conversation()
	for step := first; ; step = c.Continue {
		t.do(func() {
			t.steerable = true
			t.steer()
		})
		t.result.Answer, err = step(ctx)
		t.pauseSteering()
		if err != nil {
			return errors.Join(err, t.settleSteers(ctx))
		}
		if !c.Waiting() {
			break
		}
	}
	if strings.TrimSpace(t.result.Answer) == "" {
		t.say(Note{Tone: Warning, Text: NoAnswer})
	}
	if t.By.Via == Script {
		if host := c.UnansweredOn(); host != "" {
			return unansweredOn(host)
		}
		return unanswered(c.Unanswered())
	}
	return nil
}

// pauseSteering leaves further prompts in the queue, and waits for those on their way to the conversation.
func (t *turn) pauseSteering() {
	var handovers sequence
	t.do(func() { t.steerable, handovers = false, t.handovers })
	handovers.wait(context.Background())
}

// settleSteers deals with the steers of a turn that was cut short. An interrupt at a terminal means "stop this and
// take what I typed", so they get a turn at once. Otherwise they are stored, and wait for the next prompt.
func (t *turn) settleSteers(ctx context.Context) error {
	store := false
	t.do(func() {
		if len(t.steers) > 0 && t.interruptedBy.Via == Terminal && t.life.Err() == nil {
			t.queue = slices.Insert(t.queue, 0, t.newTurn(t.interruptedBy, Input{}))
		} else {
			store = len(t.steers) > 0
		}
	})
	if !store {
		return nil
	}
	err := t.conversation().Flush(context.WithoutCancel(ctx))
	t.do(func() { t.endSteers(cmp.Or(err, errMissedTurn()), func(*turn) bool { return true }) })
	return err
}

// steer gives the queued prompts to the running turn, if it takes any now. It runs on the owner's goroutine.
func (s *Local) steer() {
	if !s.running.steerable {
		return
	}
	for _, t := range s.takeQueued((*turn).maySteer) {
		t.partID = transcript.NewID("prt")
		s.steers = append(s.steers, t)
		s.handovers.add(t.handOver)
	}
}

// handOver may attach files, and so ask, which is why it does not run on the owner's goroutine.
func (t *turn) handOver() {
	t.rememberLine(t.life)
	prompt, err := t.prompt()
	if err == nil {
		prompt.PartID, prompt.StillValid = t.partID, t.stillValid
		err = t.conversation().Steer(t.life, prompt)
	}
	t.do(func() {
		if err != nil {
			t.endSteers(err, t.is)
		} else if slices.Contains(t.steers, t) {
			t.setStage(t, Steering)
		}
	})
}

func (t *turn) is(other *turn) bool { return t == other }

// stillValid reports whether a steer may still join the conversation.
func (t *turn) stillValid() (valid bool) {
	err := t.allowed()
	if err == nil && t.input.Ticket != "" {
		err = t.recheck()
	}
	t.do(func() {
		if err != nil {
			t.endSteers(err, t.is)
		}
		valid = slices.Contains(t.steers, t)
	})
	return valid
}

func (t *turn) recheck() error {
	ctx, cancel := context.WithTimeout(t.life, recheckTimeout)
	defer cancel()
	a, err := t.ask(ctx, question.Question{Kind: question.Recheck, Subject: t.input.Ticket})
	if errors.Is(err, context.DeadlineExceeded) || a.Declined {
		dropped := fmt.Errorf("a message from %s is dropped, as their right to send it was not confirmed", t.author())
		return hint.With(dropped, "Send it again.")
	}
	return err
}

// joined ends the steer that m was made of, if there is one.
func (s *Local) joined(m transcript.Message) {
	s.do(func() {
		s.endSteers(nil, func(t *turn) bool { return len(m.Parts) > 0 && m.Parts[0].ID == t.partID })
	})
}

// endSteers reports whether it ended any. It runs on the owner's goroutine.
func (s *Local) endSteers(err error, over func(*turn) bool) bool {
	before := len(s.steers)
	s.steers = slices.DeleteFunc(s.steers, func(t *turn) bool {
		if !over(t) {
			return false
		}
		s.end(t, err)
		return true
	})
	return len(s.steers) < before
}
