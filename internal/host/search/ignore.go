package search

import (
	"io"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"ambit/internal/host/files/textfile"
)

const maxIgnoreFile = 1 << 20

// ignores holds the rules of one ignore file, and leads to those that it overrides.
type ignores struct {
	outer *ignores
	base  string // the real folder that its patterns start from, with a final slash
	rules []ignoreRule
}

type ignoreRule struct {
	glob
	negated, foldersOnly bool
}

// A glob matches a relative path, or any file's base name if it is not anchored.
type glob struct {
	pattern  string
	anchored bool
	suffix   string // what every match ends in
}

func newGlob(pattern string, anchored bool) glob {
	return glob{pattern, anchored, strings.TrimLeft(pattern[strings.LastIndexAny(pattern, `*?]}\`)+1:], "/")}
}

func (g glob) matches(relative, name string) bool {
	if !g.anchored {
		relative = name
	}
	return strings.HasSuffix(relative, g.suffix) && doublestar.MatchUnvalidated(g.pattern, relative)
}

func parseIgnores(r io.Reader) []ignoreRule {
	data, _ := io.ReadAll(io.LimitReader(textfile.NewReader(r), maxIgnoreFile)) // a rule that is lost hides nothing
	// Git has classes and no alternatives; doublestar has the opposite.
	dialect := strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`,
		"[:digit:]", "0-9", "[:alpha:]", "a-zA-Z", "[:alnum:]", "a-zA-Z0-9", "[:lower:]", "a-z",
		"[:upper:]", "A-Z", "[:xdigit:]", "0-9a-fA-F", "[:space:]", " \t", "[:blank:]", " \t")
	var rules []ignoreRule
	for raw := range strings.Lines(string(data)) {
		raw = strings.TrimRight(raw, "\r\n")
		line := strings.TrimRight(raw, " ")
		if strings.HasSuffix(line, `\`) && line != raw {
			line += " "
		}
		if line == "" || line[0] == '#' {
			continue
		}
		var rule ignoreRule
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.foldersOnly = strings.CutSuffix(line, "/")
		if strings.HasSuffix(line, "/**") { // what is inside, and not the folder itself
			line += "/*"
		}
		if strings.ContainsAny(line, "{}:") {
			line = dialect.Replace(line)
		}
		rule.glob = newGlob(strings.TrimPrefix(line, "/"), strings.Contains(line, "/"))
		if doublestar.ValidatePattern(rule.pattern) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// hide reports whether the entry called name, at path, is ignored.
func (ig *ignores) hide(path, name string, folder bool) bool {
	for ; ig != nil; ig = ig.outer {
		for _, rule := range slices.Backward(ig.rules) {
			if (folder || !rule.foldersOnly) && rule.matches(path[len(ig.base):], name) {
				return !rule.negated
			}
		}
	}
	return false
}
