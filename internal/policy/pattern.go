package policy

import (
	"path"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
)

// A rule is a Rule made ready for matching.
type rule struct {
	Rule
	layer    *Layer
	name     string // the canonical permission, which may be a pattern
	alias    string // the permission as written, if that is one of editAliases
	catchAll bool
	absolute bool
	forms    []form // as a path pattern
}

// A form is one reading of a path pattern. Its anchor is literal, because the
// name of a real folder may hold a "*".
type form struct {
	anchor string // a real absolute path, or "" for a pattern on the project-relative name
	glob   string
	inside string // glob for what lies beneath, if the rule covers that too
	needle string // text that any match holds, which rules out most names at once
}

func (p *Policy) compile(r Rule, layer *Layer) *rule {
	c := &rule{Rule: r, layer: layer, name: string(Canonical(r.Permission)), catchAll: r.CatchAll()}
	if slices.Contains(editAliases(), r.Permission) {
		c.alias = r.Permission
	}
	if c.catchAll {
		return c
	}
	if slices.ContainsFunc(effect.Permissions(), func(p effect.Permission) bool { return p.OnPath() && c.covers(p) }) {
		p.compilePath(c, r.Pattern)
	} else if socket, ok := strings.CutPrefix(r.Pattern, "unix:"); ok {
		p.compilePath(c, socket)
	}
	return c
}

func (c *rule) covers(permission effect.Permission) bool { return glob(c.name, string(permission)) }

func (p *Policy) compilePath(c *rule, pattern string) {
	add := func(anchor, glob string) {
		f := form{anchor: anchor, glob: glob}
		if anchor == "/" && glob != "" {
			f.glob = strings.TrimPrefix(glob, "/")
		}
		if c.Action != Allow && !c.layer.Default && !strings.HasSuffix(glob, "*") {
			f.inside = strings.TrimSuffix(f.glob, "/") + "/*"
		}
		isSeparator := func(r rune) bool { return r == '*' || r == '?' || r == '/' }
		for piece := range strings.FieldsFuncSeq(f.glob, isSeparator) {
			if len(piece) > len(f.needle) {
				f.needle = piece
			}
		}
		c.forms = append(c.forms, f)
		if c.Action != Allow && strings.Contains(f.glob, "/**/") { // as in a .gitignore, it may stand for no folder
			c.forms = append(c.forms, form{
				anchor, strings.ReplaceAll(f.glob, "/**/", "/"), strings.ReplaceAll(f.inside, "/**/", "/"), f.needle,
			})
		}
	}
	if folder, ok := strings.CutSuffix(pattern, "/"); ok && folder != "" {
		pattern = folder + "/*" // "secrets/" can only mean the folder and what it holds
	}
	base := p.site.Root
	if rest := fspath.ExpandHome(pattern, ""); rest != pattern {
		base, pattern, c.absolute = p.site.Home, rest, true
	} else if path.IsAbs(pattern) {
		base, c.absolute = "/", true
	} else {
		for strings.HasPrefix(pattern, "./") {
			pattern = pattern[2:]
		}
		add("", pattern)
		if rest, ok := strings.CutPrefix(strings.TrimLeft(pattern, "*"), "/"); ok {
			add("", rest)
		}
	}

	// The fixed prefix is the whole names before the first wildcard.
	fixed, rest := pattern, ""
	if c.Folder != "" {
		rest = strings.TrimPrefix(c.Pattern, c.Folder)
		fixed = strings.TrimSuffix(pattern, rest)
	} else if i := strings.IndexAny(pattern, "*?"); i >= 0 {
		slash := strings.LastIndexByte(pattern[:i], '/')
		if slash < 0 {
			return
		}
		fixed, rest = pattern[:slash], pattern[slash:]
	}
	typed := path.Join(base, fixed)
	resolved := p.resolve(strings.TrimSuffix(base, "/") + "/" + strings.TrimPrefix(fixed, "/"))
	add(resolved, rest)
	if typed != resolved {
		add(typed, rest)
	}
}

// A subject is one spelling of a request's resource.
type subject struct {
	text     string
	isPath   bool
	relative string // to the project root, or absolute outside it
	folder   bool
}

func (p *Policy) subject(r *Request, text string) subject {
	s := subject{text: text, isPath: r.Permission.OnPath(), relative: text, folder: r.Folder}
	if s.isPath && len(text) > len(p.site.Root) && fspath.Within(text, p.site.Root) {
		s.relative = strings.TrimPrefix(text[len(p.site.Root):], "/")
	}
	return s
}

func (c *rule) matches(s subject) bool {
	if !s.isPath {
		if socket, ok := strings.CutPrefix(s.text, "unix:"); ok && strings.HasPrefix(c.Pattern, "unix:") {
			return c.matchesPath(subject{text: socket, relative: socket})
		}
		return Match(c.Pattern, s.text)
	}
	return c.catchAll || c.matchesPath(s)
}

func (c *rule) matchesPath(s subject) bool {
	for i := range c.forms {
		f, name := &c.forms[i], s.relative
		if f.anchor != "" {
			var ok bool
			if name, ok = strings.CutPrefix(s.text, f.anchor); !ok {
				continue
			}
		}
		if !strings.Contains(name, f.needle) {
			continue
		}
		// "dir/*" also matches the folder itself, for listing it and for making it.
		if glob(f.glob, name) || f.inside != "" && glob(f.inside, name) || s.folder && glob(f.glob, name+"/") {
			return true
		}
	}
	return false
}
