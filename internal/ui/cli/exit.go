package cli

import (
	"errors"
	"fmt"
	"strings"

	"ambit/internal/session"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

// The exit codes.
const (
	exitFailed      = session.ExitFailed
	exitUsage       = session.ExitUsage
	exitUnanswered  = session.ExitUnanswered
	exitInterrupted = session.ExitInterrupted
)

// usage marks err, if there is one, as bad usage or config.
func usage(err error) error {
	if err == nil {
		return nil
	}
	return hint.Usage(err)
}

// usagef is bad usage, with the user's next step.
func usagef(next, format string, args ...any) error {
	return hint.Usage(hint.With(fmt.Errorf(format, args...), next))
}

// An exitStatus ends a command that has already said all there is to say.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func exitCode(err error) int {
	if status, said := errors.AsType[exitStatus](err); said {
		return int(status)
	}
	return session.ExitCode(err)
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
