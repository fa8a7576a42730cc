package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"ambit/internal/record/seal"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnanswered  = 3
	exitInterrupted = 130
)

// A usageError is bad usage or config.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// usage marks err, if there is one, as bad usage or config.
func usage(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

// usagef is bad usage, with the user's next step.
func usagef(next, format string, args ...any) error {
	return usageError{hint.With(fmt.Errorf(format, args...), next)}
}

// An exitStatus ends a command that has already said all there is to say.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func exitCode(err error) int {
	status, said := errors.AsType[exitStatus](err)
	switch {
	case err == nil || said:
		return int(status)
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case errors.As(err, new(usageError)) || errors.As(err, new(*hint.UsageError)) || errors.Is(err, seal.ErrLocked):
		return exitUsage
	}
	return exitFailed
}

// report prints err with its next step, and returns its exit code.
func (c *cli) report(err error) int {
	code := exitCode(err)
	switch {
	case err == nil || errors.As(err, new(exitStatus)):
	case code == exitInterrupted:
		fmt.Fprintln(c.stderr, "ambit: interrupted")
	default:
		fmt.Fprintln(c.stderr, "ambit:", printable.Text(strings.TrimSpace(err.Error()+"\n"+hint.Of(err))))
	}
	return code
}
