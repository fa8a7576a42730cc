package gateway

import (
	"errors"
	"path"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// Stand-ins for the folders that only the host knows. The project lies deep, so
// that a path which climbs out of it with ".." still shows that it is relative.
const (
	somewhere = "/…"
	project   = "/…/…/…/…/…/…/…/…/…/…/…/…/…/…/…/…"
	home      = "/home/~"
	anyFile   = "/any file"

	maxPathBytes = 4096
	maxPathDepth = 128
)

// lexical is a gate.FileSystem that has only the text of a path. The hub does not know where the project or the home
// is, so a path has one reading for each place where they may be. A specific deny applies if it matches any reading. A
// catch-all deny applies unless a rule allows some reading. For example:
//
//   - A deny of "secrets/*" covers an absolute path through any folder named secrets.
//   - A deny of "~/private/*" covers the same under /root, /home/NAME and /Users/NAME. A hidden name, such as ~/.ssh,
//     is covered under any folder.
//   - A deny of "/srv/app/keys/*" covers the relative paths that spell its end, such as keys/a.
//   - If all is denied but "/srv/app/*", a relative path is withheld, with advice to give it in full.
//   - If all is denied but "docs/*", an absolute path through any folder docs passes, outside the system's folders.
//   - A deny of external_directory covers only the system's folders and the hidden entries of a home.
type lexical struct {
	policy *policy.Policy
	starts []string // folders from which a relative name could reach one that a deny names
	homes  []string
}

func newLexical(p *policy.Policy, rules []policy.Rule) lexical {
	l := lexical{policy: p, homes: []string{"/root", "/Users/~"}}
	for _, r := range rules {
		if r.Action != policy.Deny || r.CatchAll() || !onPaths(r) {
			continue
		}
		fixed := fspath.ExpandHome(r.Pattern, home)
		if !path.IsAbs(fixed) {
			fixed = project + "/" + fixed
		}
		if i := strings.IndexAny(fixed, "*?"); i >= 0 {
			fixed = fixed[:i]
		}
		for dir := path.Dir(fixed); ; dir = path.Dir(dir) {
			l.starts = append(l.starts, dir)
			if dir == "/" || dir == project {
				break
			}
		}
		if dir, _, ok := cutHome(fixed); ok {
			l.homes = append(l.homes, dir)
		}
	}
	slices.Sort(l.starts)
	slices.Sort(l.homes)
	l.starts, l.homes = slices.Compact(l.starts), slices.Compact(l.homes)
	return l
}

func onPaths(r policy.Rule) bool {
	onFiles := []effect.Permission{effect.Read, effect.Edit, effect.External}
	return slices.ContainsFunc(onFiles, func(p effect.Permission) bool {
		return policy.Match(string(policy.Canonical(r.Permission)), string(p))
	})
}

// Resolve takes every name for a folder too, as rules about a folder's contents then cover it.
func (lexical) Resolve(dir, name string) (fspath.Path, error) {
	if len(name) > maxPathBytes {
		return fspath.Path{}, errors.New("a path is longer than 4096 bytes")
	}
	if name = fspath.ExpandHome(name, home); !path.IsAbs(name) {
		name = dir + "/" + name
	}
	if name = path.Clean(name); strings.Count(name, "/") > maxPathDepth {
		return fspath.Path{}, errors.New("a path is nested too deeply")
	}
	return fspath.Path{Typed: name, Real: name, Folder: true}, nil
}

// Names guesses whether a word is a file name, from its form or from the program: "secrets" is a file to cat, but not
// to kubectl.
func (lexical) Names(c shell.Command, word string, _ fspath.Path) bool {
	const readers = " awk base64 cat cd cmp cp cut diff egrep file find grep gzip head hexdump less " +
		"ls more mv nl od rg rsync scp sed sort source . strings tac tail tar uniq wc xxd zcat zip "
	return strings.Contains(word, ".") || strings.Contains(readers, " "+path.Base(c.Words[0])+" ")
}

// A reading is a name as it would be if it were given from base.
type reading struct {
	base, rest string
	lifts      bool // an allow for it lifts a catch-all deny
}

// Decide returns only denies, as nothing else matters away from the host.
func (l lexical) Decide(
	permission effect.Permission, name fspath.Path,
	standing policy.TrustLevel, decide func(policy.Request) policy.Verdicts,
) policy.Verdicts {
	request := func(name string) policy.Request {
		return policy.Request{Permission: permission, Resource: name, Folder: true, TrustLevel: standing}
	}
	outside := neverInProject(name.Real)
	denies := func(name string) policy.Verdicts {
		return slices.DeleteFunc(decide(request(name)).With(policy.Deny), func(v policy.Verdict) bool {
			return v.Request.Permission == effect.External && v.Rule.CatchAll() && !outside
		})
	}
	found := denies(name.Real)
	for _, r := range l.readings(name.Real) {
		others := denies(path.Join(r.base, r.rest))
		if r.lifts && len(others) == 0 && (!outside || r.base == home) {
			found = slices.DeleteFunc(found, func(v policy.Verdict) bool { return v.Rule.CatchAll() })
		}
		for _, v := range others {
			// A rule that matches the name as written was already considered, and a later rule may have overridden it.
			if v.Rule.CatchAll() || slices.Contains(l.matching(v, name.Real), v.Rule) {
				continue
			}
			// If this base is inside a denied folder, every name is denied from it. That tells nothing about this name.
			if fspath.Within(name.Real, somewhere) &&
				slices.Contains(l.matching(v, path.Join(r.base, anyFile)), v.Rule) {
				continue
			}
			if fspath.Within(name.Real, project) && v.Request.Permission == effect.External {
				continue
			}
			v.Request.Resource = name.Real
			v.Note = "the hub does not know the host's folders, and this may be a path that the rule names"
			found = append(found, v)
		}
	}
	return found
}

func (l lexical) matching(v policy.Verdict, name string) []policy.Rule {
	return l.policy.Matching(policy.Request{Permission: v.Request.Permission, Resource: name, Folder: true})
}

func (l lexical) readings(name string) []reading {
	var all []reading
	from := func(rest string, bases []string) {
		for _, base := range bases {
			all = append(all, reading{base: base, rest: rest})
		}
	}
	if fspath.Within(name, somewhere) {
		climbs := !fspath.Within(name, project)
		for fspath.Within(name, somewhere) {
			name = name[len(somewhere):]
		}
		if from(name, l.starts); !climbs {
			return all // the project does not begin below the start folder
		}
	} else if dir, rest, ok := cutHome(name); dir == home {
		from(rest, l.homes)
	} else if ok {
		all = append(all, reading{home, rest, true})
	}
	for i, b := range []byte(name) {
		if b != '/' {
			continue
		}
		all = append(all, reading{project, name[i:], true})
		// A service's home can be anywhere, but a name that starts with a dot suggests one.
		if i > 0 && strings.HasPrefix(name[i:], "/.") {
			if _, _, usual := cutHome(name); !usual {
				all = append(all, reading{home, name[i:], false})
			}
		}
	}
	return all
}

// cutHome splits a name that lies where homes usually do.
func cutHome(name string) (dir, rest string, ok bool) {
	for _, dir := range []string{"/root", "/var/root"} {
		if fspath.Within(name, dir) {
			return dir, name[len(dir):], true
		}
	}
	for _, parent := range []string{"/home/", "/Users/", "/var/home/"} {
		if inside, ok := strings.CutPrefix(name, parent); ok && inside != "" {
			user, _, _ := strings.Cut(inside, "/")
			return parent + user, inside[len(user):], true
		}
	}
	return "", "", false
}

// neverInProject reports the places that are taken to be outside any project.
func neverInProject(name string) bool {
	if _, rest, ok := cutHome(name); ok {
		return strings.HasPrefix(rest, "/.")
	}
	const system = "/bin /boot /dev /etc /lib /proc /run /sbin /sys /usr/bin /usr/lib /usr/sbin /var/log /var/spool"
	return slices.ContainsFunc(strings.Fields(system), func(dir string) bool { return fspath.Within(name, dir) })
}

// asWritten takes the stand-ins out of a name.
func asWritten(name string) string {
	if rest, ok := strings.CutPrefix(name, home); ok {
		return "~" + rest
	}
	up := strings.Count(project, "/")
	if !fspath.Within(name, somewhere) {
		return name
	}
	for ; up > 0 && fspath.Within(name, somewhere); up-- {
		name = name[len(somewhere):]
	}
	return path.Clean("./" + strings.Repeat("../", up) + name)
}
