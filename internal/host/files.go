package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/text/hint"
)

// The bounds on one completion.
const (
	maxListed  = 20_000
	maxOffered = 100
)

// Exists reports whether a name that a person typed is a file or a folder.
func (s *Session) Exists(name string) bool {
	path, err := s.workspace.Resolve(name)
	if err == nil {
		_, err = fspath.Lstat(path.Real)
	}
	return err == nil
}

// Complete completes a name within its folder. Folders end in "/", and what may not be read is left out.
func (a *Agent) Complete(start string) []string {
	if start == "~" {
		return []string{"~/"}
	}
	folder, prefix := filepath.Split(start)
	w := a.session.workspace
	dir, err := w.Resolve(folder)
	if err != nil || a.checkRead(dir) != nil && dir.Real != w.Dir {
		return nil
	}
	var names []string
	_ = fspath.List(dir.Real, func(entry fs.DirEntry) bool { // what was listed before an error is still of use
		names = append(names, entry.Name())
		return len(names) < maxListed
	})
	lower := strings.ToLower(prefix)
	names = slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(strings.ToLower(name), lower) || prefix == "" && name[0] == '.'
	})
	slices.Sort(names)
	var found []string
	for _, name := range names[:min(len(names), 10*maxOffered)] {
		path, err := fspath.Resolve(dir.Typed, name)
		if err != nil || a.checkRead(path) != nil {
			continue
		}
		if path.Folder {
			name += "/"
		}
		if found = append(found, folder+name); len(found) == maxOffered {
			break
		}
	}
	return found
}

// checkRead fails if a rule denies reading the file.
func (a *Agent) checkRead(path fspath.Path) error {
	verdicts, err := gate.Judge(a.Policy(), effect.Effect{Permission: effect.Read, Path: path})
	if err != nil {
		return err
	}
	if denied := verdicts.With(policy.Deny); len(denied) > 0 {
		return fmt.Errorf("reading it is denied by %s", denied[0].Because())
	}
	return nil
}

// Short names a file as a person in the start folder would.
func (s *Session) Short(name string) string {
	if rest, ok := strings.CutPrefix(name, s.workspace.Dir+"/"); ok {
		return rest
	}
	return s.machine.Tilde(name)
}

// Keep saves a file that a person sent where the agent may read it, for as long as saved output lasts.
// It returns the path.
func (s *Session) Keep(name string, data []byte) (string, error) {
	return s.workspace.Keep(name, data)
}

// Cut shortens text to about size bytes as it would a command's output, and names the file that has all of it.
func (s *Session) Cut(text string, size int) (short, file string) { return s.workspace.Cut(text, size) }

// Export writes Markdown to a new file that only its owner can read, and returns its name.
// If name is "" or a folder, it picks one.
func (a *Agent) Export(ctx context.Context, author, name string, markdown []byte) (string, error) {
	s := a.session
	path, err := s.workspace.Resolve(name)
	if err == nil && (path.Folder || strings.HasSuffix(name, "/")) {
		path, err = fspath.Resolve(path.Typed, "ambit-"+time.Now().Format("20060102-150405")+".md")
	}
	if err != nil {
		return "", err
	}
	plan := &tool.Plan{
		Title: path.Typed, Effects: []effect.Effect{{Permission: effect.Edit, Path: path}},
		Run: func(context.Context, tool.Pass) (tool.Result, error) {
			return tool.Result{}, writeNew(path.Real, markdown)
		},
	}
	short := s.Short(path.Typed)
	_, err = s.gate.Run(ctx, a.newCall(author, "export", path.Typed), plan)
	switch {
	case err == nil:
		return short, nil
	case errors.Is(err, fs.ErrExist):
		return "", hint.With(fmt.Errorf("%s exists already", short), "It was left as it is. Name a new file.")
	}
	return "", hint.With(fmt.Errorf("cannot export to %s: %w", short, err),
		cmp.Or(hint.Of(err), "Name a file in a folder that exists and may be changed."))
}

func writeNew(path string, data []byte) error {
	f, err := fspath.Open(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
