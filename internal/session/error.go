package session

import (
	"context"
	"errors"

	"ambit/internal/record/seal"
	"ambit/internal/text/hint"
)

// An Error is a failure as plain data.
type Error struct {
	Kind ErrorKind
	Text string
	Hint string // the next step
}

// An ErrorKind is what callers branch on.
type ErrorKind string

// The kinds of error.
const (
	Failed      ErrorKind = "failed"
	Usage       ErrorKind = "usage" // trying again does not help
	Interrupted ErrorKind = "interrupted"
	Unanswered  ErrorKind = "unanswered" // a call needed approval, and got no answer
	Late        ErrorKind = "late"       // the question, the turn or the session was already over
)

func (e *Error) Error() string { return e.Text }

// Unwrap lets hint.Of find the next step, and errors.Is an interrupt.
func (e *Error) Unwrap() error {
	if e.Kind == Interrupted {
		return hint.With(context.Canceled, e.Hint)
	}
	return hint.With(errors.New(e.Text), e.Hint)
}

// KindOf classifies any error. For nil it returns "".
func KindOf(err error) ErrorKind {
	known, ok := errors.AsType[*Error](err)
	switch {
	case err == nil:
		return ""
	case ok:
		return known.Kind
	case errors.Is(err, context.Canceled):
		return Interrupted
	case errors.As(err, new(*hint.UsageError)), errors.Is(err, seal.ErrLocked):
		return Usage
	}
	return Failed
}

// Describe turns any error into plain data. For nil it returns nil.
func Describe(err error) *Error {
	if err == nil {
		return nil
	}
	return &Error{Kind: KindOf(err), Text: err.Error(), Hint: hint.Of(err)}
}

func late(text string) error { return &Error{Kind: Late, Text: text} }

func errEnded() error { return late("the session has ended") }

// The exit codes of ambit, and of a turn that `ambit send` waits for.
const (
	ExitFailed      = 1
	ExitUsage       = 2
	ExitUnanswered  = 3
	ExitInterrupted = 130
)

// ExitCode is the code for err, and 0 for nil.
func ExitCode(err error) int {
	switch KindOf(err) {
	case "":
		return 0
	case Usage:
		return ExitUsage
	case Unanswered:
		return ExitUnanswered
	case Interrupted:
		return ExitInterrupted
	default:
		return ExitFailed
	}
}
