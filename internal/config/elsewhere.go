package config

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
)

// LoadWithFolder is Load for work in another folder than o.Dir. That folder's project files can only add restrictions,
// whether they are trusted or not. It does not report that o.Dir's are untrusted, so call Load first.
func LoadWithFolder(o Options, dir string) (*Config, error) {
	l, err := newLoader(o)
	if err != nil {
		return nil, err
	}
	if l.unsigned != nil {
		return nil, l.unsigned
	}
	l.settleTrust()
	own, known, home := l.project(), len(l.origins), l.layout
	o.Dir = dir
	if _, l.layout, err = locate(o); err != nil {
		return nil, err
	}
	l.addProject()
	added := slices.DeleteFunc(slices.Clone(l.origins[known:]), func(file *origin) bool {
		// A worktree has its own copy of the project's files.
		return slices.ContainsFunc(own, func(o *origin) bool {
			return filepath.Base(o.name) == filepath.Base(file.name) && bytes.Equal(o.data, file.data)
		})
	})
	l.origins, l.layout = append(l.origins[:known], added...), home
	l.decode(l.origins)
	cfg := l.build()
	if err := l.err(); err != nil {
		return nil, err
	}
	return cfg, nil
}

// MoveTo has c work in a git worktree of its project. Relative patterns then start from the worktree, so each that asks
// or denies gets a twin that still covers the first checkout.
func (c *Config) MoveTo(worktree Places) {
	root := c.Places.Root
	c.Places.Dir, c.Places.Root, c.Places.GitDirs = worktree.Dir, worktree.Root, worktree.GitDirs
	c.Layers, c.Ceilings = alsoUnder(root, c.Layers), alsoUnder(root, c.Ceilings)
	for name, a := range c.Agents {
		a.Layers, a.Ceilings = alsoUnder(root, a.Layers), alsoUnder(root, a.Ceilings)
		c.Agents[name] = a
	}
}

func alsoUnder(root string, layers []policy.Layer) []policy.Layer {
	layers = slices.Clone(layers)
	for i, layer := range layers {
		var rules []policy.Rule
		for _, r := range layer.Rules {
			rules = append(rules, r)
			onPaths := policy.Canonical(r.Permission).OnPath() || strings.ContainsAny(r.Permission, "*?")
			relative := !filepath.IsAbs(r.Pattern) && fspath.ExpandHome(r.Pattern, "") == r.Pattern
			// A pattern that begins with "*" matches outside the project too.
			if r.Action != policy.Allow && onPaths && relative && !strings.HasPrefix(r.Pattern, "*") {
				r.Pattern = strings.TrimSuffix(root, "/") + "/" + strings.TrimPrefix(r.Pattern, "./")
				rules = append(rules, r)
			}
		}
		layers[i].Rules = rules
	}
	return layers
}
