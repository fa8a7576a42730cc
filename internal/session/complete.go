package session

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	maxMentions   = 20
	maxCandidates = 1000 // a pasted log can hold any number of words that begin with "@"
)

// Complete implements Session.
func (s *Local) Complete(word string) []Item {
	c := s.conversation()
	if c == nil {
		return nil
	}
	var items []Item
	if start, ok := strings.CutPrefix(word, "@"); ok {
		for _, name := range c.Files(unescape(strings.TrimPrefix(start, `"`))) {
			if !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }) { // it could not be typed back
				items = append(items, Item{Label: "@" + strings.NewReplacer(`\`, `\\`, " ", `\ `).Replace(name)})
			}
		}
		return items
	}
	for _, cmd := range s.commands {
		begun := word != "" && strings.HasPrefix("/"+strings.ToLower(cmd.Name), strings.ToLower(word))
		if begun && cmd.OfferedIn(Terminal) {
			items = append(items, Item{Label: "/" + cmd.Name, Detail: cmd.line()})
		}
	}
	return items
}

func unescape(name string) string { return strings.NewReplacer(`\\`, `\`, `\ `, " ").Replace(name) }

var mention = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("(?:^|[\\s(\\[`'\"])@(?:\"([^\"\\n]+)\"|((?:\\\\[ \\\\]|\\S)+))")
})

// mentions finds the files that a prompt names as @path, @a\ path or @"a path". Punctuation may follow one.
func mentions(text string, exists func(string) bool) (files []string, more bool) {
	if !strings.Contains(text, "@") {
		return nil, false
	}
	for _, match := range mention().FindAllStringSubmatch(text, maxCandidates) {
		whole := match[1] + unescape(match[2])
		bare := strings.TrimRight(whole, ".,;:!?)]}'\"`")
		for _, name := range []string{whole, bare, strings.TrimSuffix(bare, "'s")} {
			if name == "" || !exists(name) {
				continue
			}
			if !slices.Contains(files, name) {
				if len(files) == maxMentions {
					return files, true
				}
				files = append(files, name)
			}
			break
		}
	}
	return files, false
}
