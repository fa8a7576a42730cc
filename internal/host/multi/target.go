package multi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"ambit/internal/text/hint"
)

// arguments are those of a call, by name.
type arguments map[string]json.RawMessage

// parseArguments also takes an object that was sent as a string. It returns nil for anything else.
func parseArguments(input string) (args arguments) {
	var inner string
	if json.Unmarshal([]byte(input), &inner) == nil {
		input = inner
	}
	if json.Unmarshal([]byte(input), &args) != nil {
		return nil
	}
	return args
}

func (args arguments) encode() string {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(args) // Each value has been decoded.
	return strings.TrimSpace(b.String())
}

func (args arguments) text(name string) (value string) {
	_ = json.Unmarshal(args[name], &value) // Anything but a string is no text.
	return value
}

// title names a call in the model's own words, for which no host has to be trusted.
func (args arguments) title() string {
	if pattern, path := args.text("pattern"), args.text("path"); pattern != "" && path != "" {
		return pattern + " in " + path
	}
	return cmp.Or(args.text("command"), args.text("filePath"), args.text("pattern"), args.encode())
}

// targets returns the hosts that a call names, and its input without their names.
func (g *Group) targets(input string) (_ []*member, rest string, _ error) {
	args := parseArguments(input)
	if args == nil && len(g.members) > 1 {
		return nil, "", errors.New("the arguments are not a JSON object, so the call names no host; nothing ran")
	}
	var words []string
	for _, key := range slices.Sorted(maps.Keys(args)) {
		if !slices.Contains([]string{"host", "hosts", "hostname", "server"}, strings.ToLower(key)) {
			continue
		}
		// This reads a name, a list, a list within a string, and names with commas or spaces between them.
		value := cmp.Or(args.text(key), string(args[key]))
		if value != "null" {
			words = append(words, strings.FieldsFunc(value, func(r rune) bool {
				return unicode.IsSpace(r) || strings.ContainsRune(`,;"'`, r)
			})...)
		}
		delete(args, key)
		input = args.encode()
	}
	members, err := g.named(words)
	return members, input, err
}

func (g *Group) named(words []string) ([]*member, error) {
	wanted := map[*member]bool{}
	for _, word := range words {
		bare := strings.Trim(word, "[]")
		switch m := cmp.Or(g.find(word), g.find(bare)); {
		case m != nil:
			wanted[m] = true
		case bare == "*" || strings.EqualFold(bare, "all"):
			for _, m := range g.members {
				wanted[m] = true
			}
		case bare != "":
			return nil, g.withHosts(fmt.Errorf("there is no host %.80q in this session, so nothing ran anywhere", bare))
		}
	}
	switch {
	case len(g.members) == 1:
		return g.members, nil
	case len(wanted) == 0:
		return nil, g.withHosts(errors.New(`the call has no "host", so nothing ran`))
	}
	return slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return !wanted[m] }), nil
}

func (g *Group) withHosts(err error) error {
	return hint.With(err, "The hosts are: "+strings.Join(namesOf(g.members), ", ")+".")
}

// find takes a name in another case, or without its user, if only one host fits.
func (g *Group) find(name string) *member {
	var alike []*member
	for _, m := range g.members {
		if m.Host() == name {
			return m
		}
		_, withoutUser, _ := strings.Cut(m.Host(), "@")
		if strings.EqualFold(m.Host(), name) || name != "" && strings.EqualFold(withoutUser, name) {
			alike = append(alike, m)
		}
	}
	if len(alike) != 1 {
		return nil
	}
	return alike[0]
}
