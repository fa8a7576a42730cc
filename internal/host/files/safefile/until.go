package safefile

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"ambit/internal/host/files/mounts"
)

// writeTime bounds a write to a remote mount that still shows signs of life.
const writeTime = 2 * time.Minute

// ErrUnderWay says that a mount stopped answering in the last steps of a write, which cannot be cancelled.
var ErrUnderWay = errors.New("the write had begun, and may be finished when the mount answers again")

var errGivenUp = errors.New("the write was given up")

// These are the stages of a write. It leaves the stage preparing only once.
const (
	preparing int32 = iota
	committed
	givenUp
	finished
)

// WriteUntil is Write, which on a remote mount gives up when ctx ends or the mount falls silent.
// Unless the error is ErrUnderWay, the file then stays as it is, even if the mount comes back.
func (r Rescue) WriteUntil(ctx context.Context, name string, from Content, data []byte, ready func() error) error {
	var stage atomic.Int32
	stillWanted := func() error {
		if stage.Load() == givenUp {
			return errGivenUp
		}
		if ready == nil {
			return nil
		}
		return ready()
	}
	commit := func() error {
		if !stage.CompareAndSwap(preparing, committed) && stage.Load() == givenUp {
			return errGivenUp
		}
		return nil
	}
	var outcome error
	err := mounts.RunJob(ctx, mounts.Of(name), writeTime, func() error {
		outcome = r.write(name, from, data, stillWanted, commit)
		stage.CompareAndSwap(committed, finished)
		return outcome
	})
	switch {
	case stage.CompareAndSwap(preparing, givenUp):
		return err
	case stage.Load() == finished:
		return outcome
	}
	return fmt.Errorf("%w; %w", err, ErrUnderWay)
}
