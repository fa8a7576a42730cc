// Package paint styles, measures and wraps text for a terminal.
//
// It keeps to the terminal's own palette, so that the result reads on light
// and dark backgrounds. Every line that it returns closes its own styles.
//
// Cut, Wrap and Break take styled text: they keep this package's sequences and
// spell out any other control character. Untrusted text must pass through
// package printable before it is styled or wrapped, or it could style itself.
package paint

import "strings"

// A Style is a list of SGR parameters.
type Style string

// Yellow is hard to read on light backgrounds: keep it for marks and bold words.
const (
	Plain     Style = ""
	Bold      Style = "1"
	Faint     Style = "2"
	Italic    Style = "3"
	Underline Style = "4"
	Reverse   Style = "7"
	Strike    Style = "9"
	Red       Style = "31"
	Green     Style = "32"
	Yellow    Style = "33"
	Blue      Style = "34"
	Magenta   Style = "35"
	Cyan      Style = "36"
)

const (
	csi   = "\x1b["
	reset = csi + "0m"
)

// With combines two styles. The colour of other wins.
func (s Style) With(other Style) Style {
	if s == Plain || other == Plain {
		return s + other
	}
	return s + ";" + other
}

// On styles text, which may have several lines and styled parts of its own.
func (s Style) On(text string) string {
	if s == Plain || text == "" {
		return text
	}
	if strings.Contains(text, "\n") {
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			lines[i] = s.On(line)
		}
		return strings.Join(lines, "\n")
	}
	open := csi + string(s) + "m"
	return open + strings.ReplaceAll(strings.TrimSuffix(text, reset), reset, reset+open) + reset
}

// NoColor drops the colours from styled text and keeps the other attributes.
func NoColor(s string) string {
	var b strings.Builder
	var want, have pen
	for s != "" {
		if next, n := want.read(s); n > 0 {
			want, s = pen{attributes: next.attributes}, s[n:]
			continue
		}
		have.change(&b, want)
		b.WriteByte(s[0])
		s = s[1:]
	}
	have.change(&b, pen{})
	return b.String()
}

// A pen is the style in force at some point of a text.
type pen struct {
	attributes uint16 // bit n stands for SGR parameter n
	colour     byte   // the colour's last digit, or 0
}

// read applies the sequence that starts s and returns its length, which is 0
// unless the sequence is made of this package's styles.
func (p pen) read(s string) (pen, int) {
	body, ok := strings.CutPrefix(s, csi)
	if !ok {
		return p, 0
	}
	rest := strings.TrimLeft(body, "0123456789;")
	if !strings.HasPrefix(rest, "m") {
		return p, 0
	}
	for parameter := range strings.SplitSeq(body[:len(body)-len(rest)], ";") {
		switch Style(parameter) {
		case Plain, "0":
			p = pen{}
		case Bold, Faint, Italic, Underline, Reverse, Strike:
			p.attributes |= 1 << (parameter[0] - '0')
		case Red, Green, Yellow, Blue, Magenta, Cyan:
			p.colour = parameter[1]
		default:
			return p, 0
		}
	}
	return p, len(s) - len(rest) + 1
}

// change writes what turns p into next.
func (p *pen) change(b *strings.Builder, next pen) {
	if *p == next {
		return
	}
	if *p != (pen{}) {
		b.WriteString(reset)
	}
	if *p = next; next == (pen{}) {
		return
	}
	separator := csi
	for n := range byte(10) {
		if next.attributes&(1<<n) != 0 {
			b.WriteString(separator)
			b.WriteByte('0' + n)
			separator = ";"
		}
	}
	if next.colour != 0 {
		b.WriteString(separator + "3")
		b.WriteByte(next.colour)
	}
	b.WriteByte('m')
}
