package tool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/rootfile"
	"ambit/internal/host/undo/saved"
	"ambit/internal/policy/effect"
)

const asRoot = ", as root"

// Sudo returns the way to root's files for the call that holds pass.
func (w *Workspace) Sudo(pass Pass) rootfile.Sudo {
	return rootfile.Sudo{Runner: w.Runner, Monitor: pass.Monitor()}
}

func (w *Workspace) readsAsRoot(p fspath.Path) bool {
	return w.Runner != nil && rootfile.NeededToRead(p)
}

// checkSudo is the Prepare of a plan that needs root for p.
func (w *Workspace) checkSudo(action string, p fspath.Path) func(context.Context, Pass) error {
	return func(ctx context.Context, pass Pass) error {
		if err := w.Sudo(pass).Check(ctx); err != nil {
			return w.fileError(action, p, err)
		}
		return nil
	}
}

func rootRead(p fspath.Path) effect.Effect {
	return effect.Effect{Permission: effect.Read, Path: p, Root: true}
}

// learnKind returns p with Folder set as root sees it. If that is not what was judged, it is judged again.
func learnKind(ctx context.Context, pass Pass, root *rootfile.Session, p fspath.Path) (fspath.Path, error) {
	kind, err := root.Kind(p.Real)
	if err != nil || kind.IsDir() == p.Folder {
		return p, err
	}
	if p.Folder = kind.IsDir(); pass.Allows(rootRead(p)) {
		return p, nil
	}
	return p, pass.Request(ctx, rootRead(p))
}

// A rootSearch gives a search what this user cannot read, where the rules or the answer allow root with no question.
// It implements search.Fallback.
type rootSearch struct {
	*rootfile.Session
	pass  Pass
	start fspath.Path
	begin func(effect.Effect) error // comes before the first use of root
	used  atomic.Bool
}

// newRootSearch is for a search from start. If that itself takes root, the gate has allowed it and knows of it.
func (w *Workspace) newRootSearch(ctx context.Context, pass Pass, start fspath.Path, asked bool) *rootSearch {
	var once sync.Once
	var refusal error
	begin := func(first effect.Effect) error {
		once.Do(func() {
			if asked {
				return
			}
			if refusal = w.Sudo(pass).Check(ctx); refusal == nil {
				refusal = pass.Request(ctx, first) // It asks nobody, and puts the use of root on record.
			}
		})
		return refusal
	}
	return &rootSearch{Session: w.Sudo(pass).Reader(ctx, start.Real), pass: pass, start: start, begin: begin}
}

// finish ends the helper, and marks the result if root was used.
func (s *rootSearch) finish(result *Result) {
	if s.Close(); s.used.Load() {
		result.Display.Summary += asRoot
	}
}

// Admits reports whether root may and can be used for p.
func (s *rootSearch) Admits(p fspath.Path) bool {
	ok := fspath.Within(p.Real, s.start.Real) && rootfile.NeededToRead(p) &&
		s.pass.Allows(rootRead(p)) && s.begin(rootRead(p)) == nil
	if ok {
		s.used.Store(true)
	}
	return ok
}

// prepareAsRoot is the Prepare of a change that takes root. Root reads nothing before the question, except a file that
// the model has been allowed to read already.
func (c *change) prepareAsRoot(ctx context.Context, pass Pass) error {
	if err := c.w.checkSudo(c.verb, c.path)(ctx, pass); err != nil {
		return err
	}
	var err error
	info, statErr := fspath.Lstat(c.path.Real)
	_, seen := c.w.seenFile(c.path.Real)
	hasText := statErr == nil && info.Mode().IsRegular() && info.Size() > 0 || errors.Is(statErr, fs.ErrPermission)
	switch {
	case !seen && hasText && c.blindDiff != "" && c.w.secrecy(c.path) == Secret:
		c.blind, c.secret = true, true
	case !c.unreadable:
	case seen:
		c.old, err = c.w.Sudo(pass).Load(ctx, c.path.Real, maxEditable)
	case statErr == nil && info.IsDir():
		err = safefile.KindError("folder")
	case statErr == nil && info.Size() == 0:
		c.old.Exists = true
	case c.blindDiff != "":
		c.blind, err = true, c.w.mayEdit(c.path, unknownContent())
	case statErr == nil:
		err = c.w.mayReplace(c.path, unknownContent())
	default:
		c.presumedNew = true
	}
	if err != nil {
		return c.w.fileError(c.verb, c.path, err)
	}
	return nil
}

// unknownContent stands for a file that is not empty.
func unknownContent() safefile.Content { return safefile.Content{Exists: true, Data: []byte{0}} }

// writeAsRoot makes the change through the helper, which saves the old content first.
func (c *change) writeAsRoot(ctx context.Context, pass Pass, edit *saved.Edit) (err error) {
	sudo := c.w.Sudo(pass)
	if c.presumedNew { // The model is told why, if the file is there after all.
		root := sudo.Reader(ctx, c.path.Real)
		_, err := root.Kind(c.path.Real)
		if root.Close(); err == nil {
			return c.w.mayReplace(c.path, unknownContent())
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	c.lost, err = sudo.Write(ctx, c.path.Real, c.old, c.next.data, edit)
	return err
}

// blindDiff shows a replacement in a file that has not been read.
func (r replacement) blindDiff(name string) string {
	where := "the one place that has exactly this text"
	if r.all {
		where = "every place that has exactly this text"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "--- %s\n+++ %s\n@@ %s @@\n", name, name, where)
	for i, text := range []string{r.from, r.to} {
		for line := range strings.Lines(text) {
			b.WriteString("-+"[i:i+1] + strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	if r.to != "" && strings.HasSuffix(r.from, "\n") != strings.HasSuffix(r.to, "\n") {
		b.WriteString("\\ Only one of the two ends in a line break\n")
	}
	return b.String()
}
