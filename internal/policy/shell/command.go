package shell

import (
	"slices"
	"strings"
)

const maxReadings = 8 // of where a subcommand begins

// Text is the command as rules match it: Assigns and Words joined by one space.
func (c Command) Text() string { return join(c.Assigns, c.Words) }

func join(head, tail []string) string {
	if len(head) == 0 {
		return strings.Join(tail, " ")
	}
	return strings.Join(slices.Concat(head, tail), " ")
}

// Variants are the other spellings that a specific deny or ask also matches:
// without the variable prefix, the program's path, the options before a
// subcommand, or leading words that may expand to nothing. Text is not among them.
func (c Command) Variants() []string {
	words := c.Words
	for len(words) > 1 && words[0] == Unknown {
		words = words[1:]
	}
	if len(words) == 0 {
		return nil
	}
	name := baseName(words[0])
	tails := subcommandReadings(name, words[1:])
	if len(c.Assigns) == 0 && name == c.Words[0] && len(tails) == 1 {
		return nil
	}
	seen := []string{c.Text()}
	add := func(head, tail []string) {
		if text := join(head, tail); !slices.Contains(seen, text) {
			seen = append(seen, text)
		}
	}
	add(nil, c.Words)
	for _, program := range slices.Compact([]string{words[0], name}) {
		for _, tail := range tails {
			if program == "" {
				continue
			}
			add([]string{program}, tail)
			if len(c.Assigns) > 0 {
				add(append(slices.Clip(c.Assigns), program), tail)
			}
		}
	}
	return seen[1:]
}

// subcommandReadings returns args, then each way to read them without the options before a subcommand.
func subcommandReadings(program string, args []string) [][]string {
	readings := [][]string{args}
	for _, start := range subcommandStarts(program, args) {
		if start > 0 {
			readings = append(readings, args[start:])
		}
		if !hasSubSubcommands(program, args[start]) {
			continue
		}
		rest := args[start+1:]
		for _, inner := range subcommandStarts(program+" "+args[start], rest) {
			if inner > 0 && len(readings) <= 2*maxReadings {
				readings = append(readings, slices.Concat(args[start:start+1], rest[inner:]))
			}
		}
	}
	return readings
}

// subcommandStarts returns each index at which the first word that is no option, nor an option's value, may be.
func subcommandStarts(program string, args []string) []int {
	valued, flags := globalOptions(program)
	var starts []int
	here, next := true, false // whether a reading arrives at this word, and at the next
	for i := 0; i < len(args) && (here || next) && len(starts) < maxReadings; i++ {
		word := args[i]
		skips := false
		switch {
		case !here:
		case word == Unknown, strings.HasPrefix(word, "+") && program == "cargo":
			next = true
		case !strings.HasPrefix(word, "-"):
			starts = append(starts, i)
		case listed(valued, word):
			skips = true
		case word == "--", strings.Contains(word, "="), listed(flags, word):
			next = true
		default:
			next, skips = true, true
		}
		here, next = next, skips
	}
	return starts
}

// Prefix is what an Always answer remembers: the command's leading words, with
// open set if " *" follows them. Where leading words would grant too much, it is
// the whole text. It is empty if the part needed holds Unknown. The prefix is
// plain text: a "*" or "?" in it is no wildcard.
func (c Command) Prefix() (prefix string, open bool) {
	prefix = c.Text()
	if n := c.leadingWords(); n > 0 {
		prefix, open = join(c.Assigns, c.Words[:n]), true
	}
	if !known(prefix) {
		return "", false
	}
	return prefix, open
}

// leadingWords is how many words say what the command is, or 0 if it takes them all.
func (c Command) leadingWords() int {
	if len(c.Words) == 0 {
		return 0
	}
	name := baseName(c.Words[0])
	n := 1
	switch _, wraps := lookupWrapper(name); {
	case name == "find":
		// The commands that find runs are judged separately, but what it deletes or writes is not.
		if slices.ContainsFunc(c.Words, func(word string) bool {
			return listed("-delete -exec -execdir -ok -okdir", word)
		}) {
			return 0
		}
	case wraps, runsArguments(name):
		return 0
	case isShell(name), isInterpreter(name):
		return c.scriptWords()
	case hasSubcommands(name):
		n = 2
		if len(c.Words) > 1 && hasSubSubcommands(name, c.Words[1]) {
			n = 3
		}
		if name == "gcloud" || name == "az" { // their groups nest to any depth
			n = c.pastVerbs(n)
		}
	case !takesOperands(name):
		n = c.pastVerbs(2) // The program is not known, so its first argument may be a subcommand.
	}
	if len(c.Words) < n || slices.ContainsFunc(c.Words[1:n], isOption) {
		return 0
	}
	if n > 1 && (runsCommand(name, c.Words[n-1]) || strings.HasPrefix(c.Words[1], "/dev/")) {
		return 0
	}
	return n
}

// scriptWords is leadingWords for a shell or an interpreter. A script has verbs, as any other program does.
func (c Command) scriptWords() int {
	script := 1
	if len(c.Words) > 2 && c.Words[1] == "-m" && strings.HasPrefix(baseName(c.Words[0]), "python") {
		script = 2
	}
	if len(c.Words) <= script {
		return 0
	}
	switch name := c.Words[script]; {
	case isOption(name), strings.HasPrefix(name, "/dev/"), runsCommand("", name):
		return 0
	case takesOperands(name):
		return script + 1
	case len(c.Words) > script+1 && isOption(c.Words[script+1]): // it may be the verb, or come before it
		return 0
	}
	return c.pastVerbs(script + 1)
}

// pastVerbs returns the index of the first word, from n on, that does not look like a verb.
func (c Command) pastVerbs(n int) int {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for n < len(c.Words) && c.Words[n] != "" && !isOption(c.Words[n]) && strings.Trim(c.Words[n], letters+"-_:") == "" {
		n++
	}
	return n
}

func isOption(word string) bool { return strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+") }

// PathArgs returns the arguments that could name a file, with "~" expanded:
// those that are no options, and the values in --option=VALUE and key=VALUE.
func (c Command) PathArgs(home string) []string {
	var paths []string
	add := func(word string) {
		if home != "" && (word == "~" || strings.HasPrefix(word, "~/")) {
			word = home + word[1:]
		}
		if word != "" && word != "-" && known(word) {
			paths = append(paths, word)
		}
	}
	options := true
	for _, word := range c.Words[min(1, len(c.Words)):] {
		if options && word == "--" {
			options = false
			continue
		}
		if !options || !strings.HasPrefix(word, "-") {
			add(word)
		}
		if _, value, ok := strings.Cut(word, "="); ok && options {
			add(value)
		}
	}
	return paths
}
