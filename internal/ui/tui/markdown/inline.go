package markdown

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"ambit/internal/ui/tui/paint"
)

const (
	lookahead = 512 // bytes within which a span must close; past that its marks stay text
	maxDepth  = 4   // spans within spans
	codeStyle = paint.Cyan
	urlStyle  = paint.Underline + ";" + paint.Blue
)

// prose is a source line that is being drawn piece by piece.
type prose struct {
	style paint.Style
	last  rune   // the last character read
	text  string // styled text that does not yet fill a line
	space string // the space due before more text, which Wrap would drop
}

func (s *Stream) beginProse(style paint.Style) {
	s.inProse, s.prose = true, prose{style: style, last: ' '}
}

// drawProse finishes the lines that text completes, and returns the part of it
// whose meaning depends on what follows.
func (s *Stream) drawProse(text string, whole bool) string {
	p := &s.prose
	in := inline{space: p.space, started: p.text != "", preview: s.preview}
	in.out.WriteString(p.text)
	n := in.read(text, p.last, p.style, whole)
	if n > 0 {
		p.last, _ = utf8.DecodeLastRuneInString(text[:n])
	}
	p.text, p.space = in.out.String(), in.space
	// Characters of no width could otherwise pile up without ever filling a line.
	flush := whole || len(p.text) > maxHeld*4
	if flush || len(p.text) > s.room() {
		lines := paint.Wrap(p.text, s.room())
		if p.text = ""; !flush {
			lines, p.text = lines[:len(lines)-1], lines[len(lines)-1]
		}
		for _, line := range lines {
			s.put(line)
		}
	}
	s.inProse = !whole
	return text[n:]
}

func styled(text string, style paint.Style) string {
	var in inline
	in.read(text, ' ', style, true)
	return in.out.String()
}

// An inline turns spans into styled text.
type inline struct {
	out     strings.Builder
	space   string
	started bool
	preview bool // show a span that is still open as if it had closed
	depth   int
}

func (in *inline) add(text string, style paint.Style) {
	if in.started {
		in.out.WriteString(in.space)
	}
	in.out.WriteString(style.On(text))
	in.space, in.started = "", true
}

// read draws text, which follows the character last, and returns how much of
// it was drawn: all of it, if whole says that nothing follows.
func (in *inline) read(text string, last rune, style paint.Style, whole bool) int {
	i := 0
	for i < len(text) {
		n := 1
		if text[i] == ' ' || text[i] == '\t' {
			in.space = style.On(" ")
		} else {
			end := min(len(text), i+lookahead)
			for end < len(text) && !utf8.RuneStart(text[end]) {
				end++
			}
			w := window{text: text[i:end], last: last, style: style, ends: whole && end == len(text)}
			w.grows = !whole && end-i < lookahead
			if n = in.span(w); n == 0 {
				break
			}
		}
		i += n
		last, _ = utf8.DecodeLastRuneInString(text[:i])
	}
	return i
}

// A window is the text in which a span must close.
type window struct {
	text  string
	last  rune
	style paint.Style
	ends  bool // the line ends with it
	grows bool // more of it is to come
}

// span draws what starts the window and returns its length, or 0 to wait for more.
func (in *inline) span(w window) int {
	text := w.text
	marks := len(text) - len(strings.TrimLeft(text, text[:1]))
	n := 0
	switch {
	case w.grows && len(text) < len("https://"):
		return 0
	case text[0] == '\\' && len(text) > 1 && strings.ContainsAny(text[1:2], "`*_[]|~#<>"):
		in.add(text[1:2], w.style)
		return 2
	case strings.HasPrefix(text, "https://") || strings.HasPrefix(text, "http://"):
		return in.url(w)
	case text[0] == '`':
		n = in.code(w, marks)
	case in.depth < maxDepth && (text[0] == '[' && !isWord(w.last) || strings.HasPrefix(text, "![")):
		n, marks = in.link(w), 1
	case in.depth < maxDepth && opensEmphasis(w, marks):
		n = in.emphasis(w, marks)
	default:
		if n = strings.IndexAny(text[1:], " \t\\`*_~[!(<\"") + 1; n == 0 {
			n = len(text)
		}
		if strings.ContainsAny(text[:1], "*_~") {
			n = marks
		}
		in.add(text[:n], w.style)
	}
	if n == 0 && !w.grows || n < 0 {
		in.add(text[:marks], w.style)
		return marks
	}
	return n
}

func (in *inline) nested(text string, style paint.Style) {
	in.depth++
	in.read(text, ' ', style, true)
	in.depth--
}

func (in *inline) url(w window) int {
	end := strings.IndexAny(w.text, " \t<>\"`")
	if end < 0 && w.grows {
		return 0
	} else if end < 0 {
		end = len(w.text)
	}
	url := strings.TrimRight(w.text[:end], ".,;:!?'")
	if !strings.Contains(url, "(") {
		url = strings.TrimRight(url, ")")
	}
	in.add(url, w.style.With(urlStyle))
	return len(url)
}

// codeLength measures the code span that starts text, or returns 0.
func codeLength(text string) int {
	marks := len(text) - len(strings.TrimLeft(text, "`"))
	for i := marks; i < len(text); i++ {
		if text[i] == '`' {
			run := len(text[i:]) - len(strings.TrimLeft(text[i:], "`"))
			if i += run; run == marks {
				return i
			}
		}
	}
	return 0
}

func (in *inline) code(w window, marks int) int {
	n := codeLength(w.text)
	code := w.text[marks:]
	switch {
	case n > 0 && (n < len(w.text) || !w.grows):
		code = w.text[marks : n-marks]
	case in.preview && w.ends:
		n = len(w.text)
	default:
		return 0
	}
	if code = strings.TrimSpace(code); code == "" {
		return -1
	}
	in.add(code, w.style.With(codeStyle))
	return n
}

// closing returns the index of the bracket that matches the one that starts text, or -1.
func closing(text string, bracket byte) int {
	depth := 0
	for i := range len(text) {
		switch text[i] {
		case text[0]:
			depth++
		case bracket:
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

// link returns a link's length, 0 if it has not closed, or -1 if it is none.
func (in *inline) link(w window) int {
	start := strings.IndexByte(w.text, '[')
	end := start + closing(w.text[start:], ']')
	if end < start || end+1 == len(w.text) {
		return 0
	}
	if w.text[end+1] != '(' {
		return -1
	}
	n := closing(w.text[end+1:], ')')
	if n < 0 {
		return 0
	}
	label, target := strings.TrimSpace(w.text[start+1:end]), strings.TrimSpace(w.text[end+2:end+1+n])
	switch {
	case target == "":
		return -1
	case label == "" || strings.Trim(label, "`") == target:
		in.add(target, w.style.With(urlStyle))
	default:
		in.nested(label, w.style.With(paint.Underline))
		in.space = " "
		in.add("("+target+")", paint.Blue)
	}
	return end + 2 + n
}

// isWord reports whether a character is part of a word. It leaves out the scripts that put no space before emphasis.
func isWord(r rune) bool {
	const firstCJK = 0x2e80
	return r < firstCJK && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// opensEmphasis is stricter than CommonMark, so that names, globs and
// arithmetic keep their marks.
func opensEmphasis(w window, marks int) bool {
	mark := w.text[0]
	known := (mark == '*' || mark == '_') && marks <= 3 || mark == '~' && marks == 2
	if !known || marks == len(w.text) {
		return false
	}
	next, _ := utf8.DecodeRuneInString(w.text[marks:])
	switch {
	case unicode.IsSpace(next), isWord(w.last), w.last == next:
		return false
	case marks == 1:
		return !strings.ContainsRune("./,:;)]}-=_", next) && !strings.ContainsRune("./=-_*$", w.last)
	}
	return w.last != '/' || isWord(next)
}

func closesEmphasis(before, after string, marks int) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(strings.TrimPrefix(after, "."))
	if unicode.IsSpace(last) || last == '/' || last == '\\' {
		return false
	}
	return !isWord(next) || marks > 1 && before[0] != '_'
}

func (in *inline) emphasis(w window, marks int) int {
	text, mark := w.text, w.text[:1]
	style := []paint.Style{paint.Italic, paint.Bold, paint.Bold.With(paint.Italic)}[marks-1]
	if mark == "~" {
		style = paint.Faint.With(paint.Strike) // not every terminal can strike
	}
	for i := marks; i < len(text); i++ {
		if text[i] == '`' {
			n := codeLength(text[i:])
			if n == 0 && w.grows {
				return 0
			}
			i += max(0, n-1)
		}
		if text[i] != mark[0] {
			continue
		}
		after := strings.TrimLeft(text[i:], mark)
		end := len(text) - len(after)
		if len(after) < 2 && w.grows {
			return 0
		}
		if run := end - i; (run == marks || run == 3) && closesEmphasis(text[:i], after, marks) {
			body := text[marks : end-marks]
			if mark == "_" && marks == 2 && !strings.Contains(body, " ") {
				return -1 // A name such as __init__ keeps its marks.
			}
			in.nested(body, w.style.With(style))
			return end
		}
		i = end - 1
	}
	if in.preview && w.ends && mark == "*" && marks > 1 {
		in.nested(strings.TrimRight(text[marks:], mark), w.style.With(style))
		return len(text)
	}
	return 0
}
