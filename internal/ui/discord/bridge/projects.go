package bridge

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host/files/fspath"
	"ambit/internal/session"
	"ambit/internal/session/conversation"
	"ambit/internal/text/hint"
)

// A project is a Workspace for one folder, shared by the threads that work there.
type project struct {
	*session.Workspace
	loaded config.Config // as it was read
	users  int
	kept   bool // it outlives its users
}

// projects opens a project anew when its config has changed, so that an edited rule needs no restart.
type projects struct {
	config config.Options
	app    conversation.Options
	api    string // Discord's address
	log    func(error)

	mu   sync.Mutex
	open map[string]*project // by start folder
}

// offDisk reports whether cfg forbids storing what people say on disk unencrypted.
func offDisk(cfg *config.Config) bool {
	return cfg.Storage.Ephemeral.On || len(cfg.Storage.Recipients) > 0
}

// load reads the config of dir. A worktree runs under that config, which is the one that was trusted.
func (ps *projects) load(dir, worktree string) (*config.Config, error) {
	o := ps.config
	path, err := fspath.Resolve("/", dir)
	if err != nil || !path.Folder {
		return nil, &hint.UsageError{
			Err: hint.With(fmt.Errorf("this channel's project %s is not a folder", dir),
				"Map the channel again with `ambit project add`."),
		}
	}
	o.Dir = path.Real
	cfg, err := config.Load(o)
	if err != nil {
		return nil, &hint.UsageError{Err: err}
	}
	if worktree == "" {
		return cfg, nil
	}
	if o.Dir, err = worktreeStart(cfg.Places, worktree); err != nil {
		return nil, err
	}
	there, err := config.Locate(o)
	cfg.Places.Dir, cfg.Places.Root, cfg.Places.GitDirs = there.Dir, there.Root, there.GitDirs
	return cfg, err
}

// acquire returns the project of dir, or of one of its worktrees. The caller releases it.
func (ps *projects) acquire(ctx context.Context, dir, worktree string) (*project, error) {
	cfg, err := ps.load(dir, worktree)
	if err != nil {
		return nil, err
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.open[cfg.Places.Dir]
	// Sessions that are off the disk, or encrypted, may be readable only through the Workspace that made them.
	if p == nil || !offDisk(p.Config()) && !reflect.DeepEqual(&p.loaded, cfg) {
		loaded := *cfg
		a, err := session.OpenWorkspace(ctx, cfg, ps.app)
		if err != nil {
			return nil, err
		}
		if err := a.Admit(ctx, egress.Discord, ps.api); err != nil {
			return nil, errors.Join(&hint.UsageError{Err: err}, a.Close())
		}
		a.Source = ps.config
		a.Source.Dir = fspath.Real(dir)
		if p != nil {
			p.kept = false
			ps.closeUnused(p)
		}
		p = &project{Workspace: a, loaded: loaded, kept: worktree == "" || offDisk(cfg)}
		ps.open[cfg.Places.Dir] = p
	}
	p.users++
	return p, nil
}

func (ps *projects) release(p *project) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.users--
	ps.closeUnused(p)
}

func (ps *projects) closeUnused(p *project) {
	if p.users > 0 || p.kept {
		return
	}
	if dir := p.Config().Places.Dir; ps.open[dir] == p {
		delete(ps.open, dir)
	}
	ps.log(p.Close())
}

// applyRetention needs any one project, as they share the data folder and its setting.
func (ps *projects) applyRetention(ctx context.Context) {
	var some *project
	ps.mu.Lock()
	for _, some = range ps.open {
		some.users++
		break
	}
	ps.mu.Unlock()
	if some != nil {
		ps.log(some.ApplyRetention(ctx))
		ps.release(some)
	}
}

func (ps *projects) close() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.open {
		p.kept = false
		ps.closeUnused(p)
	}
}
