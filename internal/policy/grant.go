package policy

import (
	"path"
	"strings"

	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// A Grant is what an Always answer allows for the rest of the session.
type Grant = effect.Grant

// GrantFor returns the grant that lifts asks like v wherever a tool makes them, or wherever a command is to run.
// What a running command then does is no part of it.
func (p *Policy) GrantFor(v Verdict) (Grant, bool) {
	r := &v.Request
	g := grantFor(r, !v.Narrow())
	if r.Permission.OnPath() && g.Open && !r.Folder {
		g.Shallow = p.Broad(path.Dir(r.Resource))
	}
	g.Changing = r.Permission == effect.External && v.Kind() == effect.Changes
	return g, g.Prefix != "" && !strings.Contains(g.Prefix, shell.Unknown)
}

func grantFor(r *Request, wide bool) Grant {
	g := Grant{Permission: string(r.Permission), Prefix: r.Resource}
	switch {
	case !wide:
	case r.Permission == effect.Bash || r.Permission == effect.Unconfined:
		if g.Prefix, g.Open = r.Command.Prefix(); g.Open {
			g.Prefix += " "
		}
	case r.Permission == effect.SudoLook && similarLooks(r) != "":
		g.Prefix, g.Open = similarLooks(r), true
	case r.Permission.OnPath():
		dir := r.Resource
		if !r.Folder {
			dir = path.Dir(dir)
		}
		if dir != "/" {
			g.Prefix, g.Open = dir+"/", true
		}
	case r.Permission == effect.WebFetch:
		if scheme, rest, ok := strings.Cut(r.Resource, "://"); ok {
			if end := strings.IndexAny(rest, "/?#"); end >= 0 {
				rest = rest[:end]
			}
			g.Prefix, g.Open = scheme+"://"+rest+"/", true
		}
	case r.Host != "":
		g.Prefix = r.Host
	}
	return g
}

// liftedBy reports whether g's own pattern lifts the ask v.
func (v Verdict) liftedBy(g Grant) bool {
	r := &v.Request
	switch {
	case g.CoversOnly || g.Prefix == "" || g.Permission != string(r.Permission) || v.Guard != "":
		return false
	case r.TrustLevel != NoCommand && r.Permission != effect.Bash: // the answer was about a tool, and this is a command
		return false
	case r.Permission == effect.External && v.Kind() == effect.Changes && !g.Changing:
		return false
	case g.Shallow && strings.Contains(strings.TrimPrefix(r.Resource, g.Prefix), "/"):
		return false
	case !g.Open:
		return g.Prefix == r.Resource || g.Prefix == r.Host
	case r.Permission == effect.SudoLook:
		return g.Prefix == similarLooks(r)
	case r.Permission == effect.Bash:
		return !v.Narrow() && Similar(g, r.Command)
	}
	return !v.Narrow() && g.Matches(r.Resource)
}

// Similar reports whether Always on c would give exactly g's pattern. Matching the pattern is not enough: "find *" must
// not cover find -delete, and "sh ctl.sh *" must not cover sh ctl.sh stop.
func Similar(g Grant, c shell.Command) bool {
	if !g.Open || g.Permission != string(effect.Bash) {
		return false
	}
	prefix, open := c.Prefix()
	return open && prefix+" " == g.Prefix
}

func (p *Policy) grant(v Verdict) Verdict {
	if v.Action != Ask {
		return v
	}
	for _, g := range p.spec.Grants {
		if v.liftedBy(g) {
			return v.Granted(g)
		}
	}
	return v
}

// Granted returns the ask v as g has lifted it.
func (v Verdict) Granted(g Grant) Verdict {
	v.Action, v.PersonOnly, v.Deferred, v.builtIn, v.Grant = Allow, false, false, false, &g
	v.Rule = Rule{
		Permission: g.Permission, Pattern: g.Pattern(), Action: Allow, Source: Source{File: "an Always answer"},
	}
	v.Layer = "this session"
	return v
}
