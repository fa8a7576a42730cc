package tool

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/undo/saved"
	"ambit/internal/policy/effect"
)

// checkProperty is the parameter check, for a schema.
const checkProperty = `"check":{"type":"string","description":"command; undoes this if it fails"}`

// schema describes the parameters of edit or write.
func (w *View) schema(properties, required string) string {
	if !w.Brief {
		properties += "," + checkProperty
	}
	return `{"type":"object","properties":{` + properties + `},"required":[` + required + `]}`
}

// A Saver says where an edit tool saves a file's old state, and files that under the turn.
type Saver interface {
	Place() sandbox.UndoPlace
	Begin(saved.Ref) error
}

// A CheckError says that a change was made and its check did not pass. Whoever runs the plan takes the change back.
type CheckError struct {
	Code  int   // the check's exit code
	Cause error // if it did not get that far
	// TakenBack is set by whoever has then restored all that the call changed.
	TakenBack bool
}

func (e *CheckError) Error() string {
	if e.Cause != nil {
		return "the check did not finish (" + e.Cause.Error() + ")"
	}
	return fmt.Sprintf("the check failed with exit code %d", e.Code)
}

// addCheck makes a command line part of a plan, so that one question is about both, and has run start it afterwards.
func addCheck(plan *Plan, line string, dir fspath.Path, run func(context.Context, Pass) (Result, error)) {
	if plan.Effects[0].Permission == effect.Bash {
		plan.Title += "\n# and as its check:\n" + line
	} else {
		plan.Title += transcript.CheckedBy + line
	}
	plan.Effects = append(plan.Effects, effect.Effect{Permission: effect.Bash, Resource: line, Path: dir})
	change := plan.Run
	plan.Run = func(ctx context.Context, pass Pass) (Result, error) {
		result, err := change(ctx, pass)
		if err != nil {
			return result, err
		}
		if plan.Effects[0].Permission == effect.Bash && result.Display.Exit == nil {
			result.Output = joinLines(result.Output, "(the check was not run, as the command has not ended)")
			return result, nil
		}
		check, err := run(ctx, pass)
		stopped := result.Display.Stopped
		switch {
		case ctx.Err() != nil:
			return result, ctx.Err()
		case err == nil && *check.Display.Exit == 0:
			result.Output = joinLines(result.ownOutput(), "(the check passed)")
			result.Output = WithStopped(withChanges(result.Output, result.Display.Changes), stopped)
			return result, nil
		}
		failure := &CheckError{Cause: err}
		if err == nil {
			failure.Code = *check.Display.Exit
		}
		output := "The check said:\n" + check.ownOutput()
		if result.Display.Exit != nil {
			output = joinLines(result.ownOutput(), output)
		}
		check.Display.Stopped, check.Display.Changes = append(stopped, check.Display.Stopped...), ""
		check.Output = WithStopped(output, check.Display.Stopped)
		check.Edited = result.Edited
		return check, failure
	}
}

// checked adds the check that a model has asked for, if any.
func (w *Workspace) checked(plan *Plan, check, workdir string) (*Plan, error) {
	if strings.TrimSpace(check) == "" {
		return plan, nil
	}
	if w.Shell == nil {
		return nil, errors.New("no command can run here; leave out check")
	}
	if err := checkLine(check); err != nil {
		return nil, err
	}
	dir, err := w.Resolve(workdir)
	if err != nil {
		return nil, err
	}
	addCheck(plan, check, dir, func(ctx context.Context, pass Pass) (Result, error) {
		return w.runLine(ctx, pass, w.Shell, BashOffer{}, bashArguments{Command: check, isCheck: true}, dir)
	})
	return plan, nil
}
