package policy

import (
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
)

// The functions in this file tell the sandbox which checks it can skip. When in doubt, they say not to skip.

// ListsFreely reports whether no rule could ask about, or deny, the listing of a folder.
func (p *Policy) ListsFreely() bool {
	return !slices.ContainsFunc(append([]*stack{p.layers}, p.ceilings...), func(s *stack) bool {
		rules := slices.Concat(s.rulesFor(effect.Read), s.rulesFor(effect.External))
		return slices.ContainsFunc(rules, func(c *rule) bool {
			return c.Action != Allow && c.layer.Name != defaultsName
		})
	})
}

// IsOrdinaryFolder reports a folder of the project whose name and location affect no verdict on its content. A built-in
// rule such as "*.env" may still match a file in it, but would do so wherever the folder is.
func (p *Policy) IsOrdinaryFolder(dir string) bool {
	rest, inside := strings.CutPrefix(dir, p.site.Root+"/")
	if !inside || fspath.Within(dir, "/etc") || strings.Contains("/"+rest, "/.") || p.stores.mayStartIn(dir, rest) {
		return false
	}
	if slices.Contains([]string{"/var/lib", "/var/tmp", "/dev/shm"}, dir) { // They may hold saved state.
		return false
	}
	for _, s := range append([]*stack{p.layers, p.guarded, p.closed, p.cached}, p.ceilings...) {
		for _, c := range s.rules {
			if !c.catchAll && p.dependsOn(c, dir, rest) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(controls(), func(kind control) bool {
		return slices.ContainsFunc(strings.Fields(kind.sockets), func(pattern string) bool {
			return spans(pattern, rest)
		})
	})
}

// dependsOn reports whether it may matter to c that a file is in dir, which is rest within the project.
func (p *Policy) dependsOn(c *rule, dir, rest string) bool {
	if strings.HasPrefix(c.Pattern, "unix:") {
		return true
	}
	return slices.ContainsFunc(c.forms, func(f form) bool {
		switch {
		case f.anchor == "":
			return !c.layer.Default || spans(f.glob, rest)
		case fspath.Within(f.anchor, dir):
			return true
		case c.layer.Default && c.Action == Allow && fspath.Within(p.site.Root, f.anchor) && atAnyDepth(f.glob):
			return spans(f.glob, rest) // Like "*.env", it holds alike in every folder of the project.
		}
		// A pattern for all of a folder above holds alike for all that is in dir.
		return fspath.Within(dir, f.anchor) && f.glob != "/*" && f.glob != "*" &&
			reaches(f.glob, dir[len(f.anchor):]+"/")
	})
}

// atAnyDepth reports a pattern such as "/*/go.env", which goes only by a file's own name.
func atAnyDepth(pattern string) bool {
	name, found := strings.CutPrefix(pattern, "/*/")
	return found && !strings.ContainsAny(name, "/*?")
}

// reaches reports whether a pattern could match a name that starts with prefix, going by its text before any wildcard.
func reaches(pattern, prefix string) bool {
	if i := strings.IndexAny(pattern, "*?"); i >= 0 {
		pattern = pattern[:i]
	}
	return strings.HasPrefix(prefix, pattern) || strings.HasPrefix(pattern, prefix)
}

// spans reports whether one of the folders in rest could stand for a part of the pattern.
func spans(pattern, rest string) bool {
	for part := range strings.SplitSeq(pattern, "/") {
		matches := func(name string) bool { return glob(part, name) }
		if strings.Trim(part, "*") != "" && slices.ContainsFunc(strings.Split(rest, "/"), matches) {
			return true
		}
	}
	return false
}

// mayStartIn reports whether dir, or a folder in rest, could be a part of a credential store's path.
func (index storeIndex) mayStartIn(dir, rest string) bool {
	for _, stores := range index {
		for _, s := range stores {
			if s.rooted && fspath.Within(s.above+s.name, dir) {
				return true
			}
			for part := range strings.SplitSeq(rest, "/") {
				if !s.rooted && stem(part) != "" &&
					(stem(part) == stem(s.name) && s.folder || strings.Contains(s.above, "/"+stem(part)+"/")) {
					return true
				}
			}
		}
	}
	return false
}
