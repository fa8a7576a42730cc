package page

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"ambit/internal/text/printable"
)

// Markdown writes d as CommonMark with tables. It holds no HTML, image or link, and is safe on a terminal.
func (d Doc) Markdown(to io.Writer) error {
	w := &markdownWriter{Writer: bufio.NewWriter(to), filter: d.Filter}
	fmt.Fprintf(w, "# %s: %s\n", escape(d.Kind), w.line(Line{Text(d.Title).Cut(maxTitle)}))
	for _, b := range d.Blocks {
		b.markdown(w)
	}
	if len(w.folded) > 0 {
		Heading("Appendix").markdown(w)
	}
	for _, f := range w.folded {
		Subheading(f.Of + ": " + f.Label).markdown(w)
		f.Block.markdown(w)
	}
	return w.Flush()
}

// A markdownWriter leaves its errors to Flush.
type markdownWriter struct {
	*bufio.Writer
	filter
	folded []Fold
}

// escape makes text that does not begin a line mean nothing to Markdown.
func escape(text string) string {
	inWord := func(i int) bool {
		return i >= 0 && i < len(text) &&
			(text[i]|0x20 >= 'a' && text[i]|0x20 <= 'z' || text[i] >= '0' && text[i] <= '9')
	}
	var b strings.Builder
	for i := range len(text) {
		switch c := text[i]; {
		case c == '<':
			b.WriteString("&lt;")
		case c == '&':
			b.WriteString("&amp;")
		case strings.IndexByte("\\`*[]>|#~$", c) >= 0, c == '_' && (!inWord(i-1) || !inWord(i+1)):
			b.Write([]byte{'\\', c})
		default:
			b.WriteByte(c)
		}
	}
	return b.String()
}

// backticks returns a run of them that is longer than any in text.
func backticks(text string, least int) string {
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return r != '`' }) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}

func (s Span) markdown(inTable bool) string {
	switch {
	// Readers disagree on where a cell with a pipe in code ends.
	case s.style == mono && (!inTable || !strings.Contains(s.text, "|")):
		fence := backticks(s.text, 1)
		if len(fence) > 1 {
			return fence + " " + s.text + " " + fence
		}
		return fence + s.text + fence
	case s.style == strong, s.style == badge:
		return "**" + escape(s.text) + "**"
	}
	return escape(s.text)
}

func (w *markdownWriter) join(l Line, inTable bool) string {
	var pieces []string
	l = w.spans(l)
	for i, s := range l {
		pieces = append(pieces, s.markdown(inTable))
		if s.style == badge && i+1 < len(l) { // bold type alone does not part it from what follows
			pieces = append(pieces, "·")
		}
	}
	return strings.TrimSpace(strings.Join(pieces, " "))
}

func (w *markdownWriter) line(l Line) string { return w.join(l, false) }

func fenced(c Code) string {
	text, language := strings.TrimRight(c.Text, "\n"), ""
	if text == "" {
		return ""
	}
	if c.Diff {
		language = "diff"
	}
	return "\n" + Fenced(language, text) + "\n"
}

// Fenced puts text in a Markdown code block that nothing in it can close.
func Fenced(language, text string) string {
	fence := backticks(text, 3)
	return fence + language + "\n" + strings.TrimRight(text, "\n") + "\n" + fence
}

func (h Heading) markdown(w *markdownWriter) {
	fmt.Fprintf(w, "\n## %s\n", w.line(Line{Text(string(h))}))
}

func (h Subheading) markdown(w *markdownWriter) {
	fmt.Fprintf(w, "\n### %s\n", w.line(Line{Text(string(h))}))
}

func (l Line) markdown(w *markdownWriter) { fmt.Fprintf(w, "\n%s\n", w.line(l)) }

func (n Notice) markdown(w *markdownWriter) { fmt.Fprintf(w, "\n> %s\n", w.line(n.Line)) }

func (l List) markdown(w *markdownWriter) {
	if len(l) > 0 {
		fmt.Fprintln(w)
	}
	for _, item := range l {
		fmt.Fprintf(w, "- %s\n", w.line(item))
	}
}

func (f Facts) markdown(w *markdownWriter) {
	var list List
	for _, fact := range f {
		if !fact.Value.empty() {
			list = append(list, append(Line{Text(fact.Name + ":")}, fact.Value...))
		}
	}
	list.markdown(w)
}

func (f Figures) markdown(w *markdownWriter) {
	t := Table{Rows: make([][]Line, 1)}
	for _, figure := range f {
		t.Head, t.Rows[0] = append(t.Head, figure.Label), append(t.Rows[0], Line{Text(figure.value())})
	}
	t.markdown(w)
}

func (t Table) markdown(w *markdownWriter) {
	fmt.Fprint(w, "\n|")
	for _, name := range t.Head {
		fmt.Fprintf(w, " %s |", w.line(Line{Text(name)}))
	}
	fmt.Fprintf(w, "\n|%s\n", strings.Repeat("---|", len(t.Head)))
	for _, row := range t.Rows {
		for _, cell := range row {
			fmt.Fprintf(w, "| %s ", w.join(cell, true))
		}
		fmt.Fprintln(w, "|")
	}
}

func (c Code) markdown(w *markdownWriter) {
	if c.Text != "" && c.Fold != "" {
		Line{Text(c.Fold + ":")}.markdown(w)
	}
	c.Text = printable.Text(w.apply(c.Text, c.Limit))
	fmt.Fprint(w, fenced(c))
}

func (f Fold) markdown(w *markdownWriter) {
	Line{Text("The appendix has " + f.Label + ".")}.markdown(w)
	w.folded = append(w.folded, f)
}

func (v Verbatim) markdown(w *markdownWriter) { Code{Text: string(v)}.markdown(w) }

// Prose is quoted, so that none of it can pass for the document's own words.
func (p Prose) markdown(w *markdownWriter) {
	var b strings.Builder
	for _, part := range passages(printable.Text(w.apply(string(p), 0))) {
		if part.fenced {
			b.WriteString(fenced(part.code))
			continue
		}
		b.WriteByte('\n')
		for _, line := range part.lines {
			rule := strings.TrimSpace(line[0].text)
			if len(line) == 1 && line[0].style == ordinary && strings.Trim(rule, "=-") == "" {
				b.WriteString(`\` + rule + "\n") // it would make a heading of the line above
				continue
			}
			for _, s := range line {
				b.WriteString(s.markdown(false))
			}
			b.WriteByte('\n')
		}
	}
	if text := strings.Trim(b.String(), "\n"); text != "" {
		fmt.Fprintf(w, "\n> %s\n", strings.ReplaceAll(text, "\n", "\n> "))
	}
}

func (c Card) markdown(w *markdownWriter) {
	level := "###"
	if c.Nested {
		level = "####"
	}
	title := w.line(c.Title)
	if c.Aside != "" {
		title += " · " + w.line(Line{Text(c.Aside)})
	}
	fmt.Fprintf(w, "\n%s %s\n", level, title)
	for _, b := range c.Blocks {
		b.markdown(w)
	}
}
