// Package gitconfig tells a harmless change to a git config from one that could make git run a program,
// and finds the other files that a config makes git take code from.
package gitconfig

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// harmless lists the keys that everyday commands write, as "section.key". We list the safe keys because a list of the
// dangerous ones would go stale with each release of git.
const harmless = `
	core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.symlinks core.ignorecase
	core.precomposeunicode core.autocrlf core.eol core.sparsecheckout core.sparsecheckoutcone core.sharedrepository
	extensions.objectformat extensions.refstorage extensions.worktreeconfig extensions.relativeworktrees
	user.name user.email init.defaultbranch pull.rebase pull.ff push.default push.autosetupremote fetch.prune gc.auto
	branch.remote branch.pushremote branch.merge branch.rebase branch.description
remote.url remote.pushurl remote.fetch remote.push remote.mirror remote.tagopt remote.promisor ` +
	`remote.partialclonefilter
	submodule.url submodule.active submodule.branch`

var (
	header  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\[([A-Za-z]+)(?: "[^"\\]*")?\]$`) })
	setting = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([A-Za-z]+)\s*=\s*([^\\"]*)$`) })
)

// Inert reports whether after differs from before only in harmless keys.
func Inert(before, after []byte) bool { return slices.Equal(residue(before), residue(after)) }

// residue returns the lines that are not known to be harmless, each prefixed with its section header.
func residue(config []byte) []string {
	var lines []string
	heading, section, continued := "", "", false
	for raw := range strings.Lines(string(config)) {
		line := strings.Trim(raw, " \t\r\n")
		plain := !continued
		continued = strings.HasSuffix(line, `\`)
		switch m := setting().FindStringSubmatch(line); {
		case plain && line == "":
		case plain && header().MatchString(line):
			heading, section = line, header().FindStringSubmatch(line)[1]
		case plain && m != nil && slices.Contains(strings.Fields(harmless), strings.ToLower(section+"."+m[1])) &&
			!strings.Contains(m[2], "::") && !strings.HasPrefix(m[2], "-"): // A value like "ext::" names a program.
		default:
			lines = append(lines, heading+raw)
			if strings.Contains(line, "[") && !strings.Contains(line, "=") || strings.HasPrefix(line, "[") {
				heading, section = line, "" // a header in some other form, under which nothing is known to be harmless
			}
		}
	}
	return lines
}
