package look

import (
	"regexp"
	"slices"
	"strings"
)

// A grammar lists the harmless options of a program that reads them as getopt_long does. Each field holds names
// separated by spaces, and a name of one character is a short option.
type grammar struct {
	flags    string
	valued   string // the program must require their value, or it could read that as an option
	optional string // these take a value only if it is attached
}

// arguments are a program's options, each with its values, and its operands.
type arguments struct {
	options  map[string][]string
	operands []string
}

// values returns all the values of the options that have one of the names.
func (a arguments) values(names string) (values []string) {
	for name := range strings.FieldsSeq(names) {
		values = append(values, a.options[name]...)
	}
	return values
}

func (a arguments) has(names string) bool { return len(a.values(names)) > 0 }

// read fails at any option that g does not spell out.
func (g grammar) read(words []string) (a arguments, ok bool) {
	a.options = map[string][]string{}
	for i := 0; i < len(words); i++ {
		word := words[i]
		if word == "--" {
			a.operands = append(a.operands, words[i+1:]...)
			break
		}
		if !strings.HasPrefix(word, "-") {
			a.operands = append(a.operands, word)
			continue
		}
		waiting, ok := g.readOption(word, a.options)
		if !ok || waiting != "" && i+1 == len(words) {
			return a, false
		}
		if waiting != "" {
			i++
			a.options[waiting] = append(a.options[waiting], words[i])
		}
	}
	return a, true
}

// readOption notes the options in one word. It returns the name of the last if the next word is its value.
func (g grammar) readOption(word string, options map[string][]string) (waiting string, ok bool) {
	if long, isLong := strings.CutPrefix(word, "--"); isLong {
		name, value, attached := strings.Cut(long, "=")
		if listed(g.valued, name) && !attached {
			return name, len(name) > 1
		}
		options[name] = append(options[name], value)
		return "", len(name) > 1 && (listed(g.valued+" "+g.optional, name) || listed(g.flags, name) && !attached)
	}
	for i := 1; i < len(word); i++ {
		name, rest := word[i:i+1], word[i+1:]
		switch {
		case listed(g.valued, name) && rest == "":
			return name, true
		case listed(g.valued+" "+g.optional, name):
			options[name] = append(options[name], rest)
			return "", true
		case !listed(g.flags, name):
			return "", false
		}
		options[name] = append(options[name], "")
	}
	return "", word != "-"
}

func listed(list, name string) bool { return slices.Contains(strings.Fields(list), name) }

// allMatch reports whether the whole of each word matches pattern.
func allMatch(pattern string, words ...string) bool {
	whole := regexp.MustCompile(`^(?:` + pattern + `)$`)
	return !slices.ContainsFunc(words, func(word string) bool { return !whole.MatchString(word) })
}
