package gate

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// maxGrants is how many patterns one Always may grant. A person cannot check more at a glance.
const maxGrants = 8

// grantsFor returns what Always would grant: what yes covers, for similar calls too. If the request is guarded, or
// similar calls cannot be recognised, it grants only this same call.
func (p *activeCall) grantsFor(asks policy.Verdicts, shown, yes []effect.Cover, running bool) []policy.Grant {
	asks = slices.DeleteFunc(slices.Clone(asks), func(v policy.Verdict) bool { return v.Deferred && v.Guard == "" })
	same := policy.Grant{
		Permission: p.call.Tool, Prefix: p.title, CoversOnly: true, Covers: yes, Call: p.identity(), Start: !running,
		Text: "only this line: " + p.title,
	}
	if p.command == nil {
		same.Text = "only this " + p.call.Tool + " of " + p.title
	}
	if slices.ContainsFunc(asks, func(v policy.Verdict) bool { return v.Guard != "" }) {
		same.Input = p.inputs()
		return []policy.Grant{same}
	}
	if len(asks) > maxNamed {
		return []policy.Grant{same}
	}
	var grants []policy.Grant
	for _, v := range asks {
		g, ok := p.similar(v, shown, yes, running)
		// A command's text alone says nothing of what is piped into it.
		if !ok || p.command != nil && v.Kind() == effect.Runs && !g.Open && len(asks) > 1 {
			return []policy.Grant{same}
		}
		if !slices.ContainsFunc(grants, g.Equal) {
			grants = append(grants, g)
		}
		if len(grants) > maxGrants {
			return []policy.Grant{same}
		}
	}
	return grants
}

// similar returns the grant for the calls that are like this one in what v asks about.
func (p *activeCall) similar(v policy.Verdict, shown, yes []effect.Cover, running bool) (policy.Grant, bool) {
	kind := v.Kind()
	if p.command == nil || v.Request.TrustLevel == policy.NoCommand && kind != effect.Runs {
		return p.call.Policy.GrantFor(v)
	}
	if kind == effect.Runs {
		g, ok := p.call.Policy.GrantFor(v)
		if !running || !g.Open {
			g.Call, g.Start = p.identity(), !running
		}
		if !g.Open && g.Prefix != p.title {
			g.Text = "only this line: " + p.title
		}
		if parts := p.line().matching(g); !running && len(parts) > 0 {
			g.Covers = p.startCovers(parts, false)
		}
		return g, ok
	}
	actors := p.line().actors(kind)
	if len(actors) == 0 {
		return policy.Grant{}, false
	}
	prefix, open := actors[0].Prefix()
	g := policy.Grant{
		Permission: string(effect.Bash), Prefix: prefix + " ", Open: true,
		CoversOnly: true, Covers: slices.DeleteFunc(slices.Clone(yes), anyProcess), Call: p.identity(), Start: !running,
	}
	if !running {
		g.Covers = slices.DeleteFunc(slices.Clone(shown), func(c effect.Cover) bool { return c.Kind != kind })
	}
	g.Text = g.Pattern() + ": " + p.words().Covers(g.Covers)
	return g, open && !slices.ContainsFunc(actors, func(a part) bool { return !a.matches(g) })
}

// anyProcess reports the cover for all processes, which a line of kill commands gets. It is meant only for the
// processes in that line, so no grant keeps it.
func anyProcess(c effect.Cover) bool {
	return c.Kind == effect.Signals && c.Place.Reach == effect.Anywhere
}

// matches reports whether g's pattern matches the command. One with an unknown argument never matches, because the
// argument could be code.
func (p part) matches(g policy.Grant) bool {
	return policy.Similar(g, p.Command) && !strings.Contains(p.Text(), shell.Unknown)
}

func (l *commandLine) matching(g policy.Grant) []part {
	return slices.DeleteFunc(slices.Clone(l.parts), func(p part) bool { return !policy.Similar(g, p.Command) })
}

// granted turns the session's grants into answers to this call.
func (p *activeCall) granted(grants []policy.Grant) (answers []priorAnswer) {
	for _, g := range grants {
		a := priorAnswer{Allowed: true, grants: []policy.Grant{g}}
		switch {
		case len(g.Covers) == 0:
		case p.isSame(g):
			a.Covers = g.Covers
		case g.Open && p.command != nil && len(p.line().matching(g)) > 0:
			a.Covers = slices.DeleteFunc(slices.Clone(g.Covers), func(c effect.Cover) bool {
				return !p.line().allHave(c, grants)
			})
		}
		if len(a.Covers) > 0 {
			answers = append(answers, a)
		}
	}
	return answers
}

// allHave reports whether every command in the line that could use c has been granted it. Otherwise one command would
// gain from another's grant.
func (l *commandLine) allHave(c effect.Cover, grants []policy.Grant) bool {
	byRule := c.Kind == effect.Connects || c.Kind == effect.Listens ||
		c.Kind == effect.Changes && fspath.Within(c.Place.Name, l.policy.Spec().Site.Root)
	return !slices.ContainsFunc(l.actors(c.Kind), func(actor part) bool {
		has := slices.ContainsFunc(grants, func(g policy.Grant) bool {
			return actor.matches(g) && slices.Contains(g.Covers, c)
		})
		allowed := byRule && c.Rule == "" &&
			l.policy.DecideCommand(actor.Command, false).TrustLevel() >= policy.AllowedByCatchAll
		return !has && !allowed
	})
}

// isSame reports whether g was granted to this very call.
func (p *activeCall) isSame(g policy.Grant) bool {
	return g.Call != "" && g.Call == p.identity() && (g.Input == "" || g.Input == p.inputs())
}

// identify digests all that makes this call what it is: a line with its here-documents, its folder and what it
// redirects from, or a tool's whole input.
func (p *activeCall) identify() string {
	if p.command == nil || p.checksEdit() {
		return digest(p.call.Tool, p.title, p.call.Input)
	}
	return digest(string(p.command.Permission), p.command.Path.Real, p.command.Resource, fileStamps(p.line().inputs))
}

// stampInputs digests the state of the files that the line names and that the agent could have rewritten, such as a
// script.
func (p *activeCall) stampInputs() string {
	if p.command == nil {
		return ""
	}
	site := p.call.Policy.Spec().Site
	var files []string
	for _, part := range p.line().parts {
		for _, word := range append(part.Paths(site.Home), part.Words[:min(1, len(part.Words))]...) {
			for _, place := range part.files(word, false) {
				own := os.Geteuid() != 0 && fspath.CheckMounts(place.Name) == nil &&
					unix.Access(place.Name, unix.W_OK) == nil
				if own || fspath.Within(place.Name, site.Root) || word == part.Script() || word == part.Words[0] {
					files = append(files, place.Name)
				}
			}
		}
	}
	return digest(fileStamps(files))
}

// fileStamps describes the state of regular files. Any change to a file changes the result, which reveals no content.
func fileStamps(files []string) string {
	var b strings.Builder
	for _, name := range files {
		var stat unix.Stat_t
		if fspath.CheckMounts(name) == nil && unix.Stat(name, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			fmt.Fprintln(&b, name, stat.Ino, stat.Size, stat.Ctim)
		}
	}
	return b.String()
}

func digest(texts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", texts)))
}
