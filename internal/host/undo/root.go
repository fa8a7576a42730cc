package undo

import (
	"context"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/rootfile"
	"ambit/internal/host/tool"
	"ambit/internal/policy/effect"
)

// rootAccess is sudo, for the files for which the gate has been asked about it.
type rootAccess struct {
	sudo           rootfile.Sudo
	reads, changes map[string]bool
}

func literal(name string) fspath.Path { return fspath.Path{Typed: name, Real: name} }

func (h History) load(ctx context.Context, name string) (safefile.Content, error) {
	if h.root.reads[name] {
		return h.root.sudo.Load(ctx, name, maxRestored)
	}
	return safefile.Load(name, maxRestored)
}

// apply is not interrupted, so that a reversal is whole or taken back.
func (h History) apply(ctx context.Context, w swap) error {
	ctx = context.WithoutCancel(ctx)
	switch asRoot := h.root.changes[w.path]; {
	case asRoot && w.to.Exists:
		return h.root.sudo.Write(ctx, w.path, w.from, w.to.Data)
	case asRoot:
		return h.root.sudo.Remove(ctx, w.path, w.from)
	case w.to.Exists:
		return h.Rescue.WriteUntil(ctx, w.path, w.from, w.to.Data, nil)
	}
	return safefile.Remove(w.path, w.from)
}

// loadAsRoot reads a file through the gate, because it may hold more by now than its edit was allowed to read.
func (h History) loadAsRoot(ctx context.Context, gate Gate, name string) (now safefile.Content, err error) {
	err = gate(ctx, "read", &tool.Plan{
		Title:   name,
		Effects: []effect.Effect{{Permission: effect.Read, Path: literal(name), Root: true}},
		Prepare: func(ctx context.Context, pass tool.Pass) error { return h.Sudo(pass).Check(ctx) },
		Run: func(ctx context.Context, pass tool.Pass) (_ tool.Result, err error) {
			now, err = h.Sudo(pass).Load(ctx, name, maxRestored)
			return tool.Result{}, err
		},
	})
	return now, err
}
