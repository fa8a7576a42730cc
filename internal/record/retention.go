package record

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"ambit/internal/fleet"
	"ambit/internal/host/files/private"
	"ambit/internal/record/store"
)

// A Hub is what retention needs of the team's hub.
type Hub struct {
	Open  func() (*fleet.Client, error) // called only if there is a share to revoke
	Flush func()                        // ships the records that wait, before their content goes
}

// StartCleanup starts the housekeeping in the background, once.
// Call it after the first answer, so that it delays no start.
func (s *Storage) StartCleanup(hub Hub) {
	s.cleanupOnce.Do(func() {
		s.cleanups.Go(func() {
			private.SweepMemory(s.opts.Getenv, s.warn)
			sweepEphemeralUndo()
			if err := s.ApplyRetention(context.Background(), hub); err != nil {
				s.warn("storage.retention was not applied: " + err.Error())
			}
		})
	})
}

// AwaitCleanup returns when the housekeeping is done.
func (s *Storage) AwaitCleanup() { s.cleanups.Wait() }

// ApplyRetention removes what is older than storage.retention, unless that was done within a day.
func (s *Storage) ApplyRetention(ctx context.Context, hub Hub) error {
	age, dir := time.Duration(s.settings.Retention), s.places.Data
	if age == 0 {
		return nil
	}
	stamp, err := private.Exclusive(filepath.Join(dir, "retention.last"), 0)
	if errors.Is(err, private.ErrLocked) {
		return nil // another process is at it
	}
	if err != nil {
		return err
	}
	defer stamp.Unlock()
	info, err := stamp.Stat()
	if err == nil && info.Size() > 0 && time.Since(info.ModTime()).Abs() < min(age, 24*time.Hour) {
		return nil
	}
	sessions, err := store.Open(ctx, dir) // a connection of its own, and the disk's even in an ephemeral run
	if err != nil {
		return err
	}
	defer sessions.Close()
	p := Purger{
		Dir: dir, Bound: s.places.Bound, Store: sessions, Log: s.Log, Hub: hub.Open, Others: s.opts.Others,
		Elsewhere: s.opts.Elsewhere,
	}
	plan, err := p.Plan(ctx, age, false)
	if err == nil && plan.Empty() {
		err = p.pruneFrontEnds(ctx, plan.before)
	} else if err == nil {
		hub.Flush()
		plan, err = p.Apply(ctx, plan, "retention", "last used before "+plan.before.UTC().Format(time.RFC3339))
		if plan.Unshipped > 0 {
			s.warn(fmt.Sprintf("storage.retention removed the content of %d audit records that had not reached "+
				"the hub, which will get only their headers. See `ambit hub status`.", plan.Unshipped))
		}
	}
	if err == nil {
		_, err = stamp.WriteString(time.Now().UTC().Format(time.RFC3339) + "\n")
	}
	return err
}
