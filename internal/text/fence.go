package text

import "strings"

// A Fence follows Markdown a line at a time, to tell which lines are in a fenced code block. Its zero value is
// outside any block.
//
// Unlike CommonMark, it takes a fence at any indentation, so that it finds those in lists without parsing lists.
type Fence struct {
	mark string // the backticks or tildes that opened the block
	info string
}

// A LineKind says what a line is to a Fence.
type LineKind int

// The kinds.
const (
	Prose LineKind = iota
	Opening
	Code
	Closing
)

// Next moves past a line, and returns its kind.
func (f *Fence) Next(line string) LineKind {
	line = strings.TrimSpace(line)
	if f.Inside() {
		if !f.OnlyMarks(line) || len(line) < len(f.mark) {
			return Code
		}
		*f = Fence{}
		return Closing
	}
	if !StartsFence(line) {
		return Prose
	}
	info := strings.TrimLeft(line, line[:1])
	if strings.Contains(info, line[:1]) { // It is a span, as in ```this```.
		return Prose
	}
	*f = Fence{mark: line[:len(line)-len(info)], info: strings.TrimSpace(info)}
	return Opening
}

// Inside reports whether a block is open.
func (f *Fence) Inside() bool { return f.mark != "" }

// Language is the first word after the marks that opened the block, or "".
func (f *Fence) Language() string {
	if end := strings.IndexAny(f.info, " ,:{"); end >= 0 {
		return f.info[:end]
	}
	return f.info
}

// OnlyMarks reports whether line has nothing but the open block's marks, as its closing line has while it arrives.
func (f *Fence) OnlyMarks(line string) bool {
	line = strings.TrimSpace(line)
	return f.Inside() && line != "" && strings.Trim(line, f.mark[:1]) == ""
}

// StartsFence reports whether s begins with enough marks for a fence.
func StartsFence(s string) bool { return strings.HasPrefix(s, "```") || strings.HasPrefix(s, "~~~") }
