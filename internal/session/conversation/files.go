package conversation

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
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

// Files completes a name within its folder. Folders end in "/", and what may not be read is left out.
func (s *Session) Files(start string) []string {
	if start == "~" {
		return []string{"~/"}
	}
	folder, prefix := filepath.Split(start)
	dir, err := s.workspace.Resolve(folder)
	if err != nil || s.unreadable(dir) && dir.Real != s.workspace.Dir {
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
		if err != nil || s.unreadable(path) {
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

func (s *Session) unreadable(path fspath.Path) bool {
	verdicts, err := gate.Judge(s.Policy(), effect.Effect{Permission: effect.Read, Path: path})
	return err != nil || verdicts.Action() == policy.Deny
}

// Short names a file as a person in the start folder would.
func (s *Session) Short(name string) string {
	if rest, ok := strings.CutPrefix(name, s.workspace.Dir+"/"); ok {
		return rest
	}
	return s.app.Tilde(name)
}

// Tilde writes the home folder at the start of name as "~".
func (a *App) Tilde(name string) string {
	if home := a.Config.Places.Home; home != "/" && fspath.Within(name, home) {
		return "~" + name[len(home):]
	}
	return name
}
