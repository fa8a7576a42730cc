// Package editor is a multi-line input with Emacs keys, history and undo.
package editor

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	tea "charm.land/bubbletea/v2"

	"ambit/internal/ui/tui/paint"
)

const (
	foldLines = 10   // a paste of more lines is folded
	foldBytes = 2000 // and so is a longer one
	maxUndo   = 100
	undoUnits = 1 << 18 // a long text keeps fewer steps
)

// A unit is what the cursor steps over: a grapheme cluster or a folded paste.
type unit struct {
	text  string
	label string // shown in place of a folded paste
}

// A buffer's units are never changed in place, so a copy is a snapshot.
type buffer struct {
	units  []unit
	cursor int
}

// An action is a kind of key press that merges with the next of its kind.
type action int

const (
	other action = iota
	typing
	killing
	movingRows
)

// An Editor holds the text being typed.
type Editor struct {
	// Masked hides the text and its length, and keeps it out of history, undo
	// and the kill buffer. Clear the text before unsetting it.
	Masked bool

	buffer
	undo   []buffer
	killed []unit
	last   action
	column int // where Up and Down aim
	width  int // of the last view
	top    int // the first row of the last view

	history []string
	place   int            // the entry shown, or len(history) for the draft
	drafts  map[int]buffer // the draft and edited entries, by place
	search  *search
}

// New returns an empty editor. The history is oldest first.
func New(history []string) *Editor {
	return &Editor{history: slices.Clone(history), place: len(history), width: 80, drafts: map[int]buffer{}}
}

// Value returns the text, with pastes expanded.
func (e *Editor) Value() string { return textOf(e.units) }

// SetValue replaces the text and puts the cursor at its end.
func (e *Editor) SetValue(text string) {
	e.search, e.last = nil, other
	e.replace(0, len(e.units), load(normalise(text)).units)
}

// Submit returns the text, adds it to the history and clears the editor.
func (e *Editor) Submit() string {
	text := e.Value()
	repeated := len(e.history) > 0 && e.history[len(e.history)-1] == text
	if !e.Masked && !repeated && strings.TrimSpace(text) != "" {
		e.history = append(e.history, text)
	}
	e.buffer, e.undo, e.search, e.last, e.place = buffer{}, nil, nil, other, len(e.history)
	clear(e.drafts)
	return text
}

// Paste inserts text. A long paste is shown, and edited, as one unit.
func (e *Editor) Paste(text string) {
	text, e.last = normalise(text), other
	switch {
	case e.search != nil:
		e.find(e.search.query+text, e.search.match)
	case e.Masked:
		// A copied password often brings its line's end along.
		e.insert(strings.TrimRight(text, "\n"))
	case lineCount(text) > foldLines || len(text) > foldBytes:
		e.replace(e.cursor, e.cursor, []unit{fold(text)})
	default:
		e.insert(text)
	}
}

// Word returns the text from the last space to the cursor.
func (e *Editor) Word() string {
	if e.Masked || e.search != nil {
		return ""
	}
	return textOf(e.units[e.back(e.cursor, isSolid):e.cursor])
}

// ReplaceWord puts text in place of Word.
func (e *Editor) ReplaceWord(text string) {
	e.last = other
	e.replace(e.back(e.cursor, isSolid), e.cursor, split(text))
}

// Update acts on a key and reports whether it was one of the editor's.
func (e *Editor) Update(key tea.KeyPressMsg) (handled bool) {
	text := key.Text
	if key.Mod&(tea.ModCtrl|tea.ModAlt|tea.ModMeta|tea.ModSuper) != 0 {
		text = ""
	}
	name := key.Keystroke()
	if e.search != nil && e.searchKey(name, text) {
		return true
	}
	if text != "" {
		if text == " " {
			e.last = other // undo goes a word at a time
		}
		e.insert(text)
		e.last = typing
		return true
	}
	previous := e.last
	e.last = other
	if to, ok := e.motion(name); ok {
		e.cursor = to
		return true
	}
	return e.command(name, previous)
}

func (e *Editor) motion(name string) (to int, ok bool) {
	switch name {
	case "left", "ctrl+b":
		return max(0, e.cursor-1), true
	case "right", "ctrl+f":
		return min(len(e.units), e.cursor+1), true
	case "home", "ctrl+a":
		return e.back(e.cursor, inLine), true
	case "end", "ctrl+e":
		return e.ahead(e.cursor, inLine), true
	case "alt+b", "ctrl+left", "alt+left":
		return e.wordBack(isLetter), true
	case "alt+f", "ctrl+right", "alt+right":
		return e.wordAhead(), true
	case "ctrl+home":
		return 0, true
	case "ctrl+end":
		return len(e.units), true
	}
	return 0, false
}

func (e *Editor) command(name string, previous action) bool {
	before, after := max(0, e.cursor-1), min(len(e.units), e.cursor+1)
	switch name {
	case "alt+enter", "shift+enter", "ctrl+j":
		if e.Masked {
			return false
		}
		e.insert("\n")
	case "backspace", "shift+backspace", "ctrl+h":
		e.replace(before, e.cursor, nil)
	case "delete", "ctrl+d":
		if name == "ctrl+d" && len(e.units) == 0 {
			return false
		}
		e.replace(e.cursor, after, nil)
	case "ctrl+k":
		e.kill(max(after, e.ahead(e.cursor, inLine)), previous)
	case "ctrl+u":
		e.kill(min(before, e.back(e.cursor, inLine)), previous)
	case "ctrl+w":
		e.kill(e.wordBack(func(u unit) bool { return !isSpace(u) }), previous)
	case "alt+backspace", "ctrl+backspace", "ctrl+alt+h":
		e.kill(e.wordBack(isLetter), previous)
	case "alt+d", "ctrl+delete":
		e.kill(e.wordAhead(), previous)
	case "ctrl+y":
		if !e.Masked {
			e.replace(e.cursor, e.cursor, e.killed)
		}
	case "ctrl+_", "ctrl+/", "ctrl+-", "ctrl+shift+-", "ctrl+shift+_":
		if n := len(e.undo) - 1; n >= 0 && !e.Masked {
			e.buffer, e.undo = e.undo[n], e.undo[:n]
		}
	case "up", "ctrl+p":
		e.moveRow(-1, previous)
	case "down", "ctrl+n":
		e.moveRow(1, previous)
	case "ctrl+r":
		if !e.Masked {
			e.search = &search{match: len(e.history), original: e.buffer}
		}
	default:
		return false
	}
	return true
}

// insert adds text at the cursor, where it may join the cluster before it.
func (e *Editor) insert(text string) {
	from := e.cursor
	if text == "" {
		return
	}
	if from > 0 && e.units[from-1].label == "" {
		from--
	}
	e.replace(from, e.cursor, split(textOf(e.units[from:e.cursor])+text))
}

func (e *Editor) replace(from, to int, units []unit) {
	if from == to && len(units) == 0 {
		return
	}
	if !e.Masked && e.last != typing {
		keep := min(maxUndo, undoUnits/(len(e.units)+1))
		e.undo = append(slices.Delete(e.undo, 0, max(0, len(e.undo)-keep)), e.buffer)
	}
	e.buffer = buffer{slices.Concat(e.units[:from], units, e.units[to:]), from + len(units)}
}

// kill removes the text between the cursor and to. Kills in a row yank as one.
func (e *Editor) kill(to int, previous action) {
	start, end := min(e.cursor, to), max(e.cursor, to)
	switch cut := e.units[start:end]; {
	case e.Masked || len(cut) == 0:
	case previous != killing:
		e.killed, e.last = cut, killing
	case to < e.cursor:
		e.killed, e.last = slices.Concat(cut, e.killed), killing
	default:
		e.killed, e.last = slices.Concat(e.killed, cut), killing
	}
	e.replace(start, end, nil)
}

func (e *Editor) back(i int, over func(unit) bool) int {
	for i > 0 && over(e.units[i-1]) {
		i--
	}
	return i
}

func (e *Editor) ahead(i int, over func(unit) bool) int {
	for i < len(e.units) && over(e.units[i]) {
		i++
	}
	return i
}

// wordBack finds the start of the word before the cursor. A folded paste is a word by itself.
func (e *Editor) wordBack(inWord func(unit) bool) int {
	i := e.back(e.cursor, func(u unit) bool { return u.label == "" && !inWord(u) })
	return max(0, min(i-1, e.back(i, func(u unit) bool { return u.label == "" && inWord(u) })))
}

func (e *Editor) wordAhead() int {
	i := e.ahead(e.cursor, func(u unit) bool { return u.label == "" && !isLetter(u) })
	return min(len(e.units), max(i+1, e.ahead(i, isLetter)))
}

func inLine(u unit) bool  { return u.text != "\n" }
func isSpace(u unit) bool { return u.label == "" && strings.TrimSpace(u.text) == "" }
func isSolid(u unit) bool { return u.label == "" && !isSpace(u) }

func isLetter(u unit) bool {
	return u.label == "" &&
		strings.ContainsFunc(u.text, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
}

func normalise(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

func lineCount(text string) int { return strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1 }

func fold(text string) unit {
	if n := lineCount(text); n > 1 {
		return unit{text, fmt.Sprintf("[pasted %d lines]", n)}
	}
	return unit{text, fmt.Sprintf("[pasted %d bytes]", len(text))}
}

// load makes a buffer of a whole text, folding one too long to edit by hand.
func load(text string) buffer {
	if len(text) > 8*foldBytes {
		return buffer{[]unit{fold(text)}, 1}
	}
	units := split(text)
	return buffer{units, len(units)}
}

func split(text string) []unit {
	var units []unit
	for text != "" {
		cluster, _ := paint.Cluster(text)
		units, text = append(units, unit{text: cluster}), text[len(cluster):]
	}
	return units
}

func textOf(units []unit) string {
	var b strings.Builder
	for _, u := range units {
		b.WriteString(u.text)
	}
	return b.String()
}
