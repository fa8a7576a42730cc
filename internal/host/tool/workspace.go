package tool

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/sandbox"
	"ambit/internal/redact"
	"ambit/internal/text/hint"
)

// The default size of a result, which suits a model with a window of 32,000 tokens.
const (
	defaultMaxLines = 500
	defaultMaxBytes = 16 << 10
	defaultCutBytes = 6000
)

// A Workspace is where one session's tools work, and what they remember between
// calls. Set its fields before the first call and use it by pointer.
type Workspace struct {
	Dir       string // the start folder, against which names are resolved
	Root      string // the project's root
	Home      string
	OutputDir string // holds output that was too long for the model
	MaxLines  int    // of one result; 0 is the default
	MaxBytes  int
	CutBytes  int              // of a result that had to be cut; 0 is MaxBytes if that is set
	Secrets   *redact.Redactor // the session's; nil is one with the built-in patterns
	Rescue    safefile.Rescue
	Runner    *sandbox.Runner // starts sudo for root's files; nil if they are out of reach
	Shell     *Shell          // runs the check of a change; nil if there can be none

	defaultSecrets sync.Once

	views   sync.Map   // a conversation's id to its seenFiles
	writing sync.Mutex // held from the check of a version until the file is written
}

func (w *Workspace) maxLines() int { return cmp.Or(max(w.MaxLines, 0), defaultMaxLines) }
func (w *Workspace) maxBytes() int { return cmp.Or(max(w.MaxBytes, 0), defaultMaxBytes) }
func (w *Workspace) cutBytes() int { return cmp.Or(w.CutBytes, max(w.MaxBytes, 0), defaultCutBytes) }

// ResultSize is the most bytes of one result.
func (w *Workspace) ResultSize() int { return w.maxBytes() }

// FitWindow scales results to a model's window, given in tokens, unless their size has been set.
func (w *Workspace) FitWindow(window int) {
	if window > 0 && w.MaxBytes == 0 {
		w.MaxBytes = min(defaultMaxBytes, window) // about a third of a small window
		w.CutBytes = min(defaultCutBytes, window/2)
	}
}

// Cut shortens text as it would a command's output, but to about size bytes, whatever the size of a result.
func (w *Workspace) Cut(text string, size int) (short, file string) {
	o := w.NewOutput()
	o.maxLines, o.maxBytes, o.cutBytes, o.headBytes = size, size, size, size/3
	_, _ = io.WriteString(o, text)
	return o.Finish()
}

// Resolve finds where name leads. It may begin with "~" or be relative to Dir; "" is Dir itself.
// It may be in any form that a tool prints.
func (w *Workspace) Resolve(name string) (fspath.Path, error) {
	name, err := w.fileName(name)
	if err != nil {
		return fspath.Path{}, err
	}
	return w.resolveExact(name)
}

func (w *Workspace) resolveExact(name string) (fspath.Path, error) {
	if strings.ContainsRune(name, 0) {
		return fspath.Path{}, errors.New("the path contains a NUL character; give it without one")
	}
	if w.Home != "" {
		name = fspath.ExpandHome(name, w.Home)
	}
	p, err := fspath.Resolve(w.Dir, name)
	if fspath.IsUnresponsive(err) {
		err = hint.With(fmt.Errorf("cannot reach %s: %w", quoteName(p.Typed), err), UnresponsiveMountAdvice)
	}
	return p, err
}

// short is the absolute path name as the model would type it.
func (w *Workspace) short(name string) string {
	if w.Dir == "/" || !fspath.Within(name, w.Dir) {
		return name
	}
	return notHome(cmp.Or(strings.TrimPrefix(name[len(w.Dir):], "/"), "."))
}
