// Package template fills in a custom command's prompt. Only the template is ever
// scanned: arguments and the output of commands stay text.
package template

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// The limits on one template: its shell commands, and the bytes of its arguments in all places.
const (
	maxCommands = 50
	maxBytes    = 16 << 20
)

var (
	placeholder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$(?:ARGUMENTS|[0-9]+)`) })
	braced      = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\$\{(#?(?:ARGUMENTS|[1-9])\b[^}]*)\}`)
	})
	command = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("!`([^`]+)`") })
	mention = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:^|[\s(\['"])@(?:"([^"\n]+)"|(\S+))`)
	})
	word = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:"([^"]*)"|'([^']*)'|“([^”]*)”)(?:\s|$)|(\S+)`)
	})
)

// Arguments are what follows a command's name.
type Arguments struct {
	Text  string   // as typed
	Words []string // nil to split Text at spaces outside quotes
}

// A Piece of a prompt is text, or a command line whose output goes there.
type Piece struct{ Text, Command string }

// A Prompt is a template with its arguments in place.
type Prompt struct {
	Pieces []Piece
	// Files has, for each @name, the names that it may mean, as punctuation may follow one.
	Files [][]string
}

type filler struct {
	Arguments
	last int // the highest $N, which takes the remaining words too
}

// Fill puts args into template. If it has no place for them, they follow it.
func Fill(template string, args Arguments) (Prompt, error) {
	f := filler{Arguments: args}
	if f.Words == nil {
		for _, m := range word().FindAllStringSubmatch(args.Text, -1) {
			f.Words = append(f.Words, strings.Join(m[1:], ""))
		}
	}
	commands := command().FindAllStringSubmatchIndex(template, maxCommands+1)
	if len(commands) > maxCommands {
		return Prompt{}, fmt.Errorf("it has more shell commands than the limit of %d", maxCommands)
	}
	var spans []span
	from := 0
	for _, m := range commands {
		slots, err := shellSlots(template[m[2]:m[3]])
		if err != nil {
			return Prompt{}, err
		}
		spans, from = append(spans, prose(template[from:m[0]]), span{template[m[2]:m[3]], slots, true}), m[1]
	}
	spans = append(spans, prose(template[from:]))
	slots := 0
	for _, s := range spans {
		for _, slot := range s.slots {
			slots, f.last = slots+1, max(f.last, slot.number)
		}
	}
	if slots*len(args.Text) > maxBytes {
		return Prompt{}, fmt.Errorf("with these arguments it is over the limit of %d MB", maxBytes>>20)
	}
	var p Prompt
	for _, s := range spans {
		if s.shell {
			p.Pieces = append(p.Pieces, Piece{Command: f.fill(s)})
			continue
		}
		p.Pieces = append(p.Pieces, Piece{Text: f.fill(s)})
		for _, m := range mention().FindAllStringSubmatch(s.text, 1000) {
			whole := m[1] + m[2]
			trimmed := strings.TrimRight(whole, ".,;:!?)]}'\"`")
			p.Files = append(p.Files, []string{f.fill(prose(whole)), f.fill(prose(trimmed))})
		}
	}
	if slots == 0 && args.Text != "" {
		p.Pieces = append(p.Pieces, Piece{Text: "\n\n" + args.Text})
	}
	return p, nil
}

// A span is prose, or one command line.
type span struct {
	text  string
	slots []slot
	shell bool
}

// A slot is a placeholder's place in a span.
type slot struct {
	start, end int
	number     int // 0 for $ARGUMENTS
	quoting    quoting
}

// slotsIn leaves out $0, and $10 and up, which are likelier to be prices.
func slotsIn(text string) (slots []slot) {
	for _, m := range placeholder().FindAllStringIndex(text, -1) {
		if n, ok := numberOf(text[m[0]+1 : m[1]]); ok {
			slots = append(slots, slot{start: m[0], end: m[1], number: n})
		}
	}
	return slots
}

func numberOf(name string) (number int, ok bool) {
	if len(name) == 1 && name != "0" {
		return int(name[0] - '0'), true
	}
	return 0, name == "ARGUMENTS"
}

func prose(text string) span { return span{text: text, slots: slotsIn(text)} }

func (f filler) fill(s span) string {
	var out strings.Builder
	from := 0
	for _, slot := range s.slots {
		text, words := f.Text, f.Words
		if n := slot.number; n > 0 {
			if words = words[min(n-1, len(words)):]; n < f.last {
				words = words[:min(1, len(words))]
			}
			text = strings.Join(words, " ")
		}
		out.WriteString(s.text[from:slot.start] + slot.quoting.quote(text, words))
		from = slot.end
	}
	return out.String() + s.text[from:]
}
