package policy

import (
	"path"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
)

// Kind says what the request behind v would do.
func (v Verdict) Kind() effect.Kind {
	switch r := &v.Request; r.Permission {
	case effect.Edit:
		return effect.Changes
	case effect.Read, effect.External:
		if r.Changing && !v.Narrow() { // to move a secret is still to read it
			return effect.Changes
		}
		return effect.Reads
	case effect.Network:
		if r.Listens {
			return effect.Listens
		}
		return effect.Connects
	case effect.Signal:
		return effect.Signals
	case effect.Bash:
		return effect.Runs
	case effect.Unconfined:
		if r.Confined {
			return effect.Elevates
		}
		return effect.Leaves
	default:
		return effect.Kind(r.Permission)
	}
}

// General reports an ask by a catch-all rule, which does not name this request.
func (v Verdict) General() bool {
	plain := v.Rule.When == "" || v.Rule.When == LookFirst
	return v.Rule.CatchAll() && plain && v.Guard == "" && !v.strictAsk
}

// Narrow reports an ask that only an answer about exactly that resource lifts, such as the ask for a key file.
func (v Verdict) Narrow() bool { return v.Guard != "" || v.strictAsk || v.builtIn && !v.General() }

// BuiltIn reports whether the deciding rule is one of the defaults.
func (v Verdict) BuiltIn() bool { return v.builtIn }

func (v Verdict) ruleName() string { return v.Rule.String() + " " + v.Rule.Source.String() }

// CoverFor returns what an answer to the ask v holds for. With exact, that is only the very resource.
func (p *Policy) CoverFor(v Verdict, exact bool) effect.Cover {
	c := effect.Cover{Kind: v.Kind(), Lifts: effect.CatchAlls, Rule: v.ruleName(), Guarded: v.Guard != ""}
	r := &v.Request
	switch c.Place.Name = r.Resource; {
	case v.Rule.When == privateHistory: // An object's name tells a person nothing, and git reads many.
		c.Place = effect.Place{Name: path.Dir(v.Rule.Pattern), Reach: effect.Beneath}
	case exact || v.Narrow():
	case r.Permission.OnPath():
		c.Place = p.placeOf(r, v.General())
	case r.Permission == effect.Network && r.Host != "":
		c.Place.Name = r.Host
	case r.Permission == effect.Signal && len(r.Command.Words) > 0:
		c.Place.Name = r.Command.Words[0] // all processes of that name, such as a server's workers
	}
	return c
}

// placeOf is the folder that a file is in, or the whole work tree for one of the project's.
func (p *Policy) placeOf(r *Request, general bool) effect.Place {
	changing := r.Permission == effect.Edit || r.Changing
	switch dir := path.Dir(r.Resource); {
	case general && len(p.site.GitDirs) > 0 && fspath.Within(r.Resource, p.site.Root) && !p.Broad(p.site.Root):
		return effect.Place{Name: p.site.Root, Reach: effect.Beneath}
	case r.Folder && (r.Resource == "/" || changing && p.Broad(r.Resource)):
		return effect.Place{Name: r.Resource}
	case r.Folder:
		return effect.Place{Name: r.Resource, Reach: effect.Beneath}
	case p.Broad(dir):
		return effect.Place{Name: dir, Reach: effect.DirectlyIn}
	default:
		return effect.Place{Name: dir, Reach: effect.Beneath}
	}
}

// Broad reports a folder that holds many unrelated things, so that one file in it does not stand for all beneath it.
func (p *Policy) Broad(dir string) bool {
	shared := []string{
		"/var/lib", "/var/log", "/var/tmp", "/var/cache", "/var/spool", "/usr/local", "/usr/lib", "/usr/share",
	}
	for _, name := range []string{"/.config", "/.local", "/.local/share", "/.cache"} {
		shared = append(shared, p.site.Home+name)
	}
	return path.Dir(dir) == "/" || path.Dir(dir) == "/home" || fspath.Within(p.site.Home, dir) ||
		slices.Contains(shared, dir)
}

// CoveredBy reports whether c lifts the ask v. The function fresh says whether the command has made, or is making, a
// file.
func (v Verdict) CoveredBy(c effect.Cover, fresh func(name string) bool) bool {
	if c.Kind != effect.AnyKind && c.Kind != v.Kind() {
		return false
	}
	r := &v.Request
	if !inPlace(r, c.Place, fresh) {
		return false
	}
	needsPerson := v.PersonOnly || v.Guard != "" || v.strictAsk
	switch {
	case c.Lifts == effect.OrdinaryAsks && !needsPerson:
		return true
	case v.Narrow():
		named := c.Place.Name == r.Resource || v.Rule.When == privateHistory
		return named && (v.Guard == "" || c.Guarded) && c.Rule == v.ruleName()
	case v.General() && !needsPerson && !v.firm && (v.builtIn || c.Lifts >= effect.CatchAlls):
		return true
	}
	return c.Rule != "" && c.Rule == v.ruleName()
}

func inPlace(r *Request, place effect.Place, fresh func(string) bool) bool {
	switch name := r.Resource; place.Reach {
	case effect.Anywhere:
		return true
	case effect.Beneath:
		return r.Permission.OnPath() && fspath.Within(name, place.Name)
	case effect.DirectlyIn:
		return r.Permission.OnPath() && name != "/" && path.Dir(name) == place.Name
	case effect.NewIn:
		return r.Permission.OnPath() && isOrMatches(place.Name, path.Dir(name)) && fresh(name)
	case effect.Matching:
		return r.Permission.OnPath() && foundBy(place.Name, name)
	case effect.AnyPort:
		return slices.ContainsFunc([]string{name, r.Host}, func(address string) bool {
			host, _ := splitAddress(address)
			return host == place.Name
		})
	}
	if r.Permission == effect.Signal && slices.Contains(r.Command.Words, place.Name) {
		return true // by its name or its id
	}
	return place.Name == r.Resource || r.Host != "" && place.Name == r.Host
}

// isOrMatches reports whether the folder is the one named, or one that the shell would find with that name.
func isOrMatches(name, dir string) bool {
	return dir == name || strings.Count(dir, "/") == strings.Count(name, "/") && foundBy(name, dir)
}

// foundBy reports whether the shell would find name, or a folder above it, with the absolute pattern.
func foundBy(pattern, name string) bool {
	patterns, names := strings.Split(pattern, "/"), strings.Split(name, "/")
	if len(names) < len(patterns) {
		return false
	}
	for i, part := range patterns {
		hidden := strings.HasPrefix(names[i], ".") && !strings.HasPrefix(part, ".")
		// path.Match writes a negated class as "[^", where the shell has "[!".
		if ok, _ := path.Match(strings.ReplaceAll(part, "[!", "[^"), names[i]); !ok || hidden {
			return false
		}
	}
	return true
}
