package rootfile

import (
	"context"
	"fmt"
	"io"
	"os"

	"ambit/internal/host/sandbox"
	"ambit/internal/host/undo/restore"
	"ambit/internal/host/undo/saved"
	"ambit/internal/text/hint"
)

// Location is where the user with that id saves the state of files for this one.
func Location(place sandbox.UndoPlace, uid int) saved.Location {
	if uid != os.Geteuid() {
		place.Stores = sandbox.UndoStores(uid, place.InMemory)
	}
	return saved.Location{
		Stores: place.Stores, Session: place.Session, Key: place.Key, Budget: place.Budget, InMemory: place.InMemory,
	}
}

// Do has the user with that id do a job on saved state. Begin is as in saved.Options.
func (s Sudo) Do(ctx context.Context, uid int, job restore.Job, begin func(saved.Ref) error) (restore.Outcome, error) {
	if uid == 0 {
		if err := s.Check(ctx); err != nil {
			return restore.Outcome{}, hint.With(err, "What was changed through sudo needs sudo again.")
		}
	}
	h := &Session{begin: begin, start: func() (io.ReadWriteCloser, error) {
		return s.Runner.StartHelperAs(ctx, s.Monitor, uid, helperFlag, opUndo, string(job.Task))
	}}
	defer h.Close()
	r, err := h.call(request{Job: job})
	if err != nil {
		err = fmt.Errorf("as user %d: %w", uid, err)
	}
	return r.Outcome, err
}
