package host

import (
	"context"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/tool"
	"ambit/internal/host/undo"
)

// Undo takes back the edits of the last turn that changed files: all of them, or none.
func (a *Agent) Undo(ctx context.Context, author string) (undo.Reversal, error) {
	return a.history().Undo(ctx, a.gateFor(author))
}

// Redo reverses the last Undo, unless a turn has changed files since.
func (a *Agent) Redo(ctx context.Context, author string) (undo.Reversal, error) {
	return a.history().Redo(ctx, a.gateFor(author))
}

// Diff returns the session's net change to files.
func (a *Agent) Diff(ctx context.Context, author string) (undo.Changes, error) {
	return a.history().Diff(ctx, a.gateFor(author))
}

func (a *Agent) history() undo.History {
	s := a.session
	return undo.History{
		Store: s.machine.Storage.Store, Session: s.opts.ID, Rescue: s.workspace.Rescue, Short: s.Short,
		Sudo:      s.workspace.Sudo,
		CheckRead: func(path string) error { return a.checkRead(fspath.Path{Typed: path, Real: path}) },
	}
}

func (a *Agent) gateFor(author string) undo.Gate {
	return func(ctx context.Context, toolName string, plan *tool.Plan) error {
		_, err := a.session.gate.Run(ctx, a.newCall(author, toolName, plan.Title), plan)
		return err
	}
}
