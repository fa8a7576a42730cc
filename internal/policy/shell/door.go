package shell

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Reroute replaces each absolute path by which argv, or a script in it, runs sudo or a similar program with to(path).
// It leaves a path that is only mentioned, and one that already runs under sudo.
func Reroute(argv []string, to func(path string) string) []string {
	return RerouteNames(argv, strings.Fields(elevators), to)
}

// RerouteNames is Reroute for the programs with these names.
func RerouteNames(argv, names []string, to func(path string) string) []string {
	if !slices.ContainsFunc(argv, func(word string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(word, "bin/"+name) })
	}) {
		return argv
	}
	paths := regexp.MustCompile(`(/[a-z]+)*/s?bin/(` + strings.Join(names, "|") + `)\b`)
	paths.Longest()
	// Quotes and inner scripts hide where a word came from. So each path is first made unique, and that trial line is
	// parsed to see which of them run.
	replace := func(with func(unique, path string) string) []string {
		words, n := make([]string, len(argv)), 0
		for i, word := range argv {
			words[i] = paths.ReplaceAllStringFunc(word, func(path string) string {
				n++
				return with("/\ufdd2"+strconv.Itoa(n)+path, path)
			})
		}
		return words
	}
	run := map[string]bool{}
	for _, c := range Unwrap(replace(func(unique, _ string) string { return unique })) {
		if len(c.Words) > 0 && !c.Elevated {
			run[c.Words[0]] = true
		}
	}
	return replace(func(unique, path string) string {
		if run[unique] {
			return to(path)
		}
		return path
	})
}

// Foreseeable reports whether c's text shows all its arguments, except for the names that its wildcards match.
func (c Command) Foreseeable() bool {
	return len(c.args) > 0 &&
		!slices.ContainsFunc(c.args, func(a arg) bool { return !known(a.path) && (!a.glob || !known(a.text)) })
}

// CanExpandTo reports whether the shell could expand c into run, with nothing that would surprise a reader of c.
func (c Command) CanExpandTo(run Command) bool {
	argv, inPlace := run.Words, len(run.Dirs) == 1 && slices.Contains(c.Dirs, run.Dirs[0])
	if len(c.args) == 0 || len(argv) < len(c.args) || baseName(c.Words[0]) != argv[0] {
		return false
	}
	next := 1
	for i, a := range c.args[1:] {
		first, last := next, len(argv)-len(c.args)+i+1 // each later word needs one of its own
		if a.glob && !path.IsAbs(a.text) && !inPlace {
			return false
		}
		if !a.glob && argv[next] == a.path {
			next++
		}
		for a.glob && next <= last && (argv[next] == a.text || plainlyMatches(a.text, argv[next])) {
			next++
		}
		if next == first {
			return false
		}
	}
	return next == len(argv)
}

// plainlyMatches reports whether pattern matches name, and name is ordinary: it is not hidden, and cannot be read as an
// option or as code.
func plainlyMatches(pattern, name string) bool {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+@:,"
	matches, _ := path.Match(pattern, name)
	if !matches || strings.Contains(pattern, "[!") || strings.HasPrefix(name, "-") || strings.Trim(name, plain) != "" {
		return false // path.Match does not read "[!" as a negation.
	}
	// Unlike the shell, Match lets a wildcard stand for a leading dot, or for no name at all.
	return !slices.ContainsFunc([]string{"/.", "..", "//"}, func(mark string) bool {
		return strings.Count("/"+name+"/", mark) != strings.Count("/"+pattern+"/", mark)
	})
}
