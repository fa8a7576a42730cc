package bridge

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/text/hint"
	"ambit/internal/ui/discord/envelope"
	"ambit/internal/ui/discord/state"
)

// startIn moves the project's places to the folder of `send --cwd`. Anyone with the token can name one, so it must lie
// in the channel's folder, or in a git worktree of its repository. The rules stay those of the project.
func startIn(project config.Places, o config.Options, folder string) (config.Places, error) {
	const next = "Give --cwd a folder in the channel's project, or in one of its git worktrees."
	outside := hint.Usage(hint.With(fmt.Errorf("%s is not a folder of this channel's project", folder), next))
	path, err := fspath.Resolve(project.Dir, fspath.ExpandHome(folder, project.Home))
	if err != nil || !path.Folder {
		return project, outside
	}
	o.Dir = path.Real
	there, err := config.Locate(o)
	switch {
	case err != nil:
		return project, err
	case isWorktreeOf(project, there):
		project.Root, project.GitDirs = there.Root, there.GitDirs
	case !fspath.Within(path.Real, project.Dir):
		return project, outside
	}
	project.Dir = path.Real
	return project, nil
}

// isWorktreeOf asks the project's repository, as a .git file in any folder can claim to belong to it.
func isWorktreeOf(project, there config.Places) bool {
	if len(project.GitDirs) == 0 || len(there.GitDirs) != 2 || there.Root == project.Root {
		return false
	}
	own, common := there.GitDirs[0], project.GitDirs[len(project.GitDirs)-1]
	if filepath.Dir(own) != common+"/worktrees" || there.GitDirs[1] != common {
		return false
	}
	listed, err := config.ReadFile(own + "/gitdir")
	if err != nil {
		return false
	}
	back, err := fspath.Resolve(own, strings.TrimSpace(string(listed)))
	return err == nil && back.Real == there.Root+"/.git"
}

// useFolder has a new thread work in the folder that r names.
func (t *thread) useFolder(r envelope.Request) error {
	row := t.record()
	if r.Cwd == "" || r.Cwd == row.Folder {
		return nil
	}
	if row.Session != "" || row.Worktree != "" || r.Session != "" {
		return hint.Usage(hint.With(errors.New("a session cannot move to another folder"),
			"Use --cwd only to start a new one."))
	}
	// It is checked whenever the session is loaded. A bad one is kept, so that no later message runs elsewhere.
	return t.change(func(row *state.Thread) { row.Folder = r.Cwd })
}
