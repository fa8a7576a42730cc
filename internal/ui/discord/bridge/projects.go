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
	"ambit/internal/policy"
	"ambit/internal/session"
	"ambit/internal/session/conversation"
	"ambit/internal/text/hint"
	"ambit/internal/ui/discord/state"
)

// A project is a Workspace for one folder, shared by the threads that work there.
type project struct {
	*session.Workspace
	key    projectKey
	loaded config.Config // as it was read
	users  int
	kept   bool // it outlives its users
}

// A projectKey holds both folders, as a thread may work in one that is another channel's, which has other rules.
type projectKey struct{ channel, start string }

// projects opens a project anew when its config has changed, so that an edited rule needs no restart.
type projects struct {
	config config.Options
	app    conversation.Options
	chat   *policy.ChatDefaults
	api    string // Discord's address
	log    func(error)

	mu   sync.Mutex
	open map[projectKey]*project
}

// offDisk reports whether cfg forbids storing what people say on disk unencrypted.
func offDisk(cfg *config.Config) bool {
	return cfg.Storage.Ephemeral.On || len(cfg.Storage.Recipients) > 0
}

// load reads the config of dir. A thread's worktree or folder runs under that config, the one that was trusted.
func (ps *projects) load(dir string, row state.Thread) (*config.Config, error) {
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
	if row.Folder != "" {
		return ps.startIn(cfg, o, row.Folder)
	}
	if row.Worktree == "" {
		return cfg, nil
	}
	if o.Dir, err = worktreeStart(cfg.Places, row.Worktree); err != nil {
		return nil, err
	}
	there, err := config.Locate(o)
	cfg.MoveTo(there)
	return cfg, err
}

// acquire returns the project of dir, where row works in it. The caller releases it.
func (ps *projects) acquire(ctx context.Context, dir string, row state.Thread) (*project, error) {
	cfg, err := ps.load(dir, row)
	if err != nil {
		return nil, err
	}
	key := projectKey{fspath.Real(dir), cfg.Places.Dir}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.open[key]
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
		a.Source.Dir = key.channel
		if p != nil {
			p.kept = false
			ps.closeUnused(p)
		}
		p = &project{Workspace: a, key: key, loaded: loaded, kept: key.start == key.channel || offDisk(cfg)}
		ps.open[key] = p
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
	if ps.open[p.key] == p {
		delete(ps.open, p.key)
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
