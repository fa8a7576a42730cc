package gate

import (
	"path/filepath"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// arguments checks the words that may be paths against the specific denies. It is for a command that the kernel will
// not watch.
func (j *lineJudge) arguments(c shell.Command) {
	if len(c.Words) == 0 || c.Words[0] == "echo" || c.Words[0] == "printf" {
		return
	}
	words := c.PathArgs(j.site.Home)
	for _, word := range words {
		j.argument(c, effect.Read, strings.TrimPrefix(word, "if="))
	}
	for _, word := range written(c, words) {
		j.argument(c, effect.Edit, word)
	}
}

// written picks the words that the common file tools change.
func written(c shell.Command, words []string) []string {
	switch filepath.Base(c.Words[0]) {
	case "rm", "rmdir", "mv", "tee", "touch", "truncate", "chmod", "chown",
		"chgrp", "chattr", "setfacl", "shred", "unlink", "mkdir", "ln":
		return words
	case "sed", "perl":
		if c.EditsInPlace() {
			return words
		}
	case "cp", "install", "rsync":
		if n := len(words); n > 1 {
			targets := []string{words[n-1]}
			for _, source := range words[:n-1] {
				targets = append(targets, words[n-1]+"/"+filepath.Base(source))
			}
			return targets
		}
	case "dd":
		for _, word := range c.Words {
			if target, ok := strings.CutPrefix(word, "of="); ok {
				return []string{target}
			}
		}
	}
	return nil
}

func (j *lineJudge) argument(c shell.Command, permission effect.Permission, word string) {
	for _, dir := range c.Dirs {
		if !filepath.IsAbs(word) && strings.Contains(dir, shell.Unknown) {
			continue
		}
		path, err := j.files.Resolve(dir, word)
		if err != nil && !fspath.IsUnresponsive(err) { // The command may be the one that unmounts it.
			continue
		}
		// A word with no slash that names no file is probably not a path.
		if permission == effect.Edit || strings.Contains(word, "/") || j.files.Names(c, word, path) {
			if j.first(use{permission, dir, word, asArgument}) {
				verdicts := j.files.Decide(permission, path, policy.AllowedByRule, j.policy.DecideArgument)
				j.verdicts = append(j.verdicts, verdicts...)
			}
		}
	}
}
