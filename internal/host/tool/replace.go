package tool

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ambit/internal/host/files/textfile"
)

const (
	maxReplacements = 100_000
	maxPlacesNamed  = 10
	blanks          = " \t"
)

// A replacement is what the model asked edit to do.
type replacement struct {
	from, to string
	all      bool
}

// edits finds at least one place for r in text: as it was given, or else with other spacing.
func (r replacement) edits(text string) (edits []textfile.Edit, exact bool, err error) {
	stride, limit := 1, maxPlacesNamed // places that overlap are ambiguous too
	if r.all {
		stride, limit = len(r.from), maxReplacements
	}
	places := occurrences(text, r.from, stride, limit+1)
	switch {
	case len(places) == 0:
		e, err := r.respaced(text)
		return []textfile.Edit{e}, false, err
	case len(places) > 1 && !r.all:
		return nil, false, fmt.Errorf("oldString occurs more than once, at lines %s. "+
			"Add nearby lines to make it unique, or set replaceAll", linesAt(text, places))
	case len(places) > maxReplacements:
		return nil, false, fmt.Errorf("oldString occurs more than %d times. Use bash, with sed", maxReplacements)
	case int64(len(places))*int64(len(r.to)) > maxEditable:
		return nil, false, errResultTooLarge()
	}
	for _, at := range places {
		edits = append(edits, textfile.Edit{Start: at, End: at + len(r.from), New: r.to})
	}
	return edits, true, nil
}

func occurrences(text, part string, stride, limit int) (places []int) {
	for at := 0; len(places) < limit; at += stride {
		i := strings.Index(text[at:], part)
		if i < 0 {
			break
		}
		at += i
		places = append(places, at)
	}
	return places
}

func lineAt(text string, at int) int { return strings.Count(text[:at], "\n") + 1 }

func linesAt(text string, places []int) string {
	var numbers []string
	for _, at := range places[:min(len(places), maxPlacesNamed)] {
		numbers = append(numbers, strconv.Itoa(lineAt(text, at)))
	}
	if len(places) > maxPlacesNamed {
		numbers = append(numbers, "and more")
	}
	return strings.Join(numbers, ", ")
}

// bare returns the lines of s without the blanks at their ends, each between two newlines.
func bare(s string) string {
	var b strings.Builder
	for line := range strings.Lines(s) {
		b.WriteString("\n")
		b.WriteString(strings.Trim(line, blanks+"\n"))
	}
	return b.String() + "\n"
}

// respaced finds the one run of whole lines that is r.from but for indentation
// and trailing blanks, and indents r.to to suit.
func (r replacement) respaced(text string) (textfile.Edit, error) {
	have, want := bare(text), bare(r.from)
	places := occurrences(have, want, 1, maxPlacesNamed+1)
	if len(places) == 0 || strings.Trim(want, "\n") == "" {
		return textfile.Edit{}, notFound(have, want)
	}
	if len(places) > 1 {
		return textfile.Edit{}, fmt.Errorf("oldString was not found, but occurs with other spacing at lines %s. "+
			"Read the file and copy the text exactly", linesAt(have, places))
	}
	first := lineAt(have, places[0])
	var e textfile.Edit
	for range first - 1 {
		e.Start += strings.IndexByte(text[e.Start:], '\n') + 1
	}
	from := strings.Split(strings.TrimSuffix(r.from, "\n"), "\n")
	found := strings.SplitN(text[e.Start:], "\n", len(from)+1)[:len(from)]
	if e.End = e.Start + len(strings.Join(found, "\n")); strings.HasSuffix(r.from, "\n") {
		e.End = min(e.End+1, len(text))
	}
	for _, reindent := range reindenters(from, found) {
		if to, ok := reindent.carry(from, found, strings.Split(r.to, "\n")); ok {
			e.New = strings.Join(to, "\n")
			return e, nil
		}
	}
	return e, fmt.Errorf("oldString was not found, but occurs with other indentation at line %d. "+
		"Read the file and copy the text exactly", first)
}

func notFound(have, want string) error {
	line, _, _ := strings.Cut(strings.TrimLeft(want, "\n"), "\n")
	if at := strings.Index(have, "\n"+line+"\n"); at >= 0 && line != "" {
		return fmt.Errorf("oldString was not found; its first line is at line %d, but the rest differs. "+
			"Read the file and copy the text exactly", lineAt(have, at))
	}
	return errors.New("oldString was not found. Read the file and copy the text exactly, without line numbers")
}

// A reindenter turns the model's indentation into the file's, if it can.
type reindenter func(indent string) (string, bool)

func indentOf(line string) string { return line[:len(line)-len(strings.TrimLeft(line, blanks))] }

// reindenters lists the ways in which models get indentation wrong: spaces for tabs, and a shift of all lines.
func reindenters(from, found []string) (ways []reindenter) {
	for _, width := range []int{4, 8, 2} {
		ways = append(ways, func(indent string) (string, bool) {
			return strings.ReplaceAll(indent, strings.Repeat(" ", width), "\t"), true
		})
	}
	i := slices.IndexFunc(from, func(line string) bool { return indentOf(line) != line })
	given, actual := indentOf(from[i]), indentOf(found[i])
	if !slices.ContainsFunc(found, func(line string) bool { return strings.HasPrefix(line, "\t") }) {
		ways = nil
	}
	for given != "" && actual != "" && given[len(given)-1] == actual[len(actual)-1] {
		given, actual = given[:len(given)-1], actual[:len(actual)-1]
	}
	return append(ways, func(indent string) (string, bool) {
		rest, ok := strings.CutPrefix(indent, given)
		return actual + rest, ok
	})
}

// carry reindents to, if the same treatment turns each line of from into the one found.
func (reindent reindenter) carry(from, found, to []string) ([]string, bool) {
	kept := map[string]string{}
	for i, line := range from {
		if indentOf(line) == line {
			continue
		}
		if indent, ok := reindent(indentOf(line)); !ok || indent != indentOf(found[i]) {
			return nil, false
		}
		kept[line] = found[i]
	}
	for i, line := range to {
		if original, ok := kept[line]; ok {
			to[i] = original
		} else if indentOf(line) != line {
			indent, ok := reindent(indentOf(line))
			if !ok {
				return nil, false
			}
			to[i] = indent + strings.TrimLeft(line, blanks)
		}
	}
	return to, true
}
