// Package hint lets an error carry the user's next step.
package hint

import (
	"errors"
	"fmt"
)

type hinted struct {
	error
	next string
}

func (h hinted) Unwrap() error { return h.error }

// With attaches next, a sentence or a few lines on what to do about err.
func With(err error, next string) error { return hinted{err, next} }

// Withf is With for a formatted next step.
func Withf(err error, format string, args ...any) error {
	return With(err, fmt.Sprintf(format, args...))
}

// Of returns the outermost next step attached to err, or "".
func Of(err error) string {
	h, _ := errors.AsType[hinted](err)
	return h.next
}
