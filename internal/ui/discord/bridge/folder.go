package bridge

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/text/hint"
	"ambit/internal/ui/discord/envelope"
	"ambit/internal/ui/discord/state"
)

// startIn returns the channel's config for work in the folder of `send --cwd`. Anyone with the token can name one, so
// it must lie in the channel's folder, or in a git worktree of its repository, and it can only add restrictions.
func (ps *projects) startIn(channel *config.Config, o config.Options, folder string) (*config.Config, error) {
	const next = "Give --cwd a folder in the channel's project, or in one of its git worktrees."
	project := channel.Places
	outside := hint.Usage(hint.With(fmt.Errorf("%s is not a folder of this channel's project", folder), next))
	path, err := fspath.Resolve(project.Dir, fspath.ExpandHome(folder, project.Home))
	if err != nil || !path.Folder {
		return nil, outside
	}
	from := o
	from.Dir = path.Real
	there, err := config.Locate(from)
	if err != nil {
		return nil, err
	}
	inWorktree := isWorktreeOf(project, there)
	if !inWorktree && !fspath.Within(path.Real, project.Dir) {
		return nil, outside
	}
	if inWorktree && !ps.mayEnter(channel, there.Root) {
		err := fmt.Errorf("this channel's rules do not allow the folder %s", there.Root)
		return nil, hint.Usage(hint.With(err, `Allow it under "external_directory", or use --worktree.`))
	}
	cfg, err := config.LoadWithFolder(o, path.Real)
	if err != nil {
		return nil, hint.Usage(err)
	}
	if cfg.Places.Dir = path.Real; inWorktree {
		cfg.MoveTo(there)
	}
	return cfg, nil
}

// mayEnter reports whether the channel's sessions reach a worktree unasked. It is about to become the project, where
// rules on external folders no longer hold.
func (ps *projects) mayEnter(cfg *config.Config, worktree string) bool {
	p, agent := cfg.Places, cfg.Agents[cfg.DefaultAgent]
	if fspath.Within(worktree, p.Root) {
		return true
	}
	site := policy.Site{Home: p.Home, Root: p.Root, Data: p.Data}
	rules := policy.New(policy.Spec{
		Site:     site,
		Layers:   slices.Concat([]policy.Layer{ps.chat.Layer(site)}, cfg.Layers, agent.Layers),
		Ceilings: policy.SeparateCeilings(slices.Concat(cfg.Ceilings, agent.Ceilings)...),
	}, fspath.Real)
	external := policy.Canonical("external_directory")
	request := policy.Request{Permission: external, Resource: worktree, Folder: true, Changing: true}
	return rules.Decide(request).Action() == policy.Allow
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
