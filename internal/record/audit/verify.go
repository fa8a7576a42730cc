package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ambit/internal/text/hint"
)

// A DamageError says where the log is not as it was written.
type DamageError struct {
	File    string
	Line    int   // 0 if the damage is not on a line
	Seq     int64 // the first record affected; 0 if that is unknown
	Problem string
}

func (e *DamageError) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %s", e.File, e.Problem)
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Problem)
}

// A Summary describes the log that Verify read.
type Summary struct {
	Records     int64
	Files       int
	First, Last time.Time
	Head        string // the last record's hash, which stands for the whole chain
	Purged      int64  // records whose body was removed
	Torn        int    // bytes of an unfinished last line, which the next write repairs
}

// Verify checks the whole log, and that it has the records that heads name.
// Its error joins a *DamageError for each of the first 20 faults.
func Verify(dataDir string, heads ...Head) (Summary, error) {
	const maxFaults = 20
	var faults []error
	heads = slices.Clone(heads)
	w := newWalker(dataDir, func(l line, err error) bool {
		if err != nil {
			faults = append(faults, err)
		}
		heads = slices.DeleteFunc(heads, func(h Head) bool { return h.names(l.Header) })
		return len(faults) < maxFaults
	})
	if err := w.walk(); err != nil {
		return w.summary, errors.Join(append(faults, err)...)
	}
	for _, h := range heads {
		if !w.stopped {
			faults = append(faults, &DamageError{File: w.folder(), Seq: h.Seq, Problem: h.missing(w.last.Seq)})
		}
	}
	if len(faults) == 0 {
		return w.summary, nil
	}
	return w.summary, hint.Withf(errors.Join(faults...),
		"The audit log is not as it was written. Keep it as evidence and compare it with a backup.\n"+
			"To start a new chain, stop ambit and move %s and %s aside.", w.folder(), w.anchor())
}

// A Fault is a DamageError with the line that shows it, if one does.
type Fault struct {
	DamageError
	Text []byte // with its line feed
}

// Faults checks the whole log as Verify does, and returns up to n of its faults.
func Faults(ctx context.Context, dataDir string, n int) (faults []Fault, err error) {
	var w *walker
	w = newWalker(dataDir, func(_ line, err error) bool {
		if damage, ok := errors.AsType[*DamageError](err); ok {
			faults = append(faults, Fault{DamageError: *damage})
			if damage.Line > 0 {
				faults[len(faults)-1].Text = slices.Clone(w.text)
			}
		}
		return len(faults) < n && ctx.Err() == nil
	})
	err = w.walk()
	return faults[:min(len(faults), n)], cmp.Or(err, ctx.Err())
}
