package page

import (
	"bufio"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"strings"

	"ambit/internal/text/printable"
)

const maxTitle = 300

//go:embed style.css
var stylesheet string

// Policy is the Content-Security-Policy of every page: its own stylesheet, and nothing else.
// A server sends it as a header too.
func Policy() string {
	sum := sha256.Sum256([]byte(stylesheet))
	return "default-src 'none'; style-src 'sha256-" +
		base64.StdEncoding.EncodeToString(sum[:]) + "'; base-uri 'none'; form-action 'none'"
}

// HTML writes d as one page that has no script and loads nothing.
func (d Doc) HTML(to io.Writer) error {
	w := &htmlWriter{out: bufio.NewWriter(to), filter: d.Filter}
	title := printable.Line(w.apply(d.Title, maxTitle))
	fmt.Fprintf(w.out, `<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="%s">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<style>%s</style>
`, Policy(), stylesheet)
	w.leaf("title", "", d.Kind+": "+title)
	fmt.Fprint(w.out, "\n</head>\n<body>\n")
	w.main(d, title)
	fmt.Fprint(w.out, "</body>\n</html>\n")
	return w.out.Flush()
}

func (w *htmlWriter) main(d Doc, title string) {
	w.block("main", "", func() {
		w.block("header", "", func() {
			w.leaf("p", "kind", d.Kind)
			w.leaf("h1", "", title)
		})
		w.blocks(d.Blocks)
	})
}

// A tag is the name of an element. Only constants convert to it implicitly, so text cannot become a tag by accident.
type tag string

// An htmlWriter writes elements and escaped text, and leaves its errors to Flush.
type htmlWriter struct {
	out  *bufio.Writer
	tree *treeWriter // if set, it takes the place of markup
	filter
}

func (w *htmlWriter) text(s string) {
	if w.tree != nil {
		w.tree.text(s)
		return
	}
	_, _ = w.out.WriteString(html.EscapeString(s))
}

// markup is white space that only a parser of HTML needs.
func (w *htmlWriter) markup(space string) {
	if w.tree == nil {
		w.text(space)
	}
}

func (w *htmlWriter) element(name tag, class string, content func()) {
	if class = strings.TrimSpace(class); w.tree != nil {
		w.tree.element(name, class, content)
		return
	}
	if class == "" {
		fmt.Fprintf(w.out, "<%s>", name)
	} else {
		fmt.Fprintf(w.out, `<%s class="%s">`, name, html.EscapeString(class))
	}
	content()
	fmt.Fprintf(w.out, "</%s>", name)
}

func (w *htmlWriter) block(name tag, class string, content func()) {
	w.element(name, class, content)
	w.markup("\n")
}

func (w *htmlWriter) leaf(name tag, class, text string) {
	w.element(name, class, func() { w.text(text) })
}

func (w *htmlWriter) blocks(blocks []Block) {
	for _, b := range blocks {
		b.html(w)
	}
}

func (w *htmlWriter) span(s Span) {
	switch s.style {
	case mono:
		w.leaf("code", "", s.text)
	case strong:
		w.leaf("strong", "", s.text)
	case faint:
		w.leaf("span", "faint", s.text)
	case badge:
		w.leaf("span", "badge "+string(s.tone), s.text)
	default:
		w.text(s.text)
	}
}

func (w *htmlWriter) line(name tag, class string, l Line) {
	w.block(name, class, func() {
		for i, s := range w.spans(l) {
			if i > 0 {
				w.text(" ")
			}
			w.span(s)
		}
	})
}

func (h Heading) html(w *htmlWriter)    { w.line("h2", "", Line{Text(string(h))}) }
func (h Subheading) html(w *htmlWriter) { w.line("h3", "", Line{Text(string(h))}) }
func (l Line) html(w *htmlWriter)       { w.line("p", "", l) }
func (n Notice) html(w *htmlWriter)     { w.line("p", "notice "+string(n.Tone), n.Line) }

func (l List) html(w *htmlWriter) {
	if len(l) == 0 {
		return
	}
	w.block("ul", "", func() {
		for _, item := range l {
			w.line("li", "", item)
		}
	})
}

func (f Facts) html(w *htmlWriter) {
	w.block("dl", "", func() {
		name := ""
		for _, fact := range f {
			if fact.Value.empty() {
				continue
			}
			if fact.Name != name {
				name = fact.Name
				w.line("dt", "", Line{Text(name)})
			}
			w.line("dd", "", fact.Value)
		}
	})
}

func (f Figures) html(w *htmlWriter) {
	w.block("div", "figures", func() {
		for _, figure := range f {
			if figure.N == 0 {
				figure.Tone = Plain
			}
			class := string(figure.Tone)
			if figure.Text != "" {
				class += " words"
			}
			w.line("p", class, Line{Strong(figure.value()), Text(figure.Label)})
		}
	})
}

func (t Table) html(w *htmlWriter) {
	w.block("table", "", func() {
		w.block("thead", "", func() {
			w.element("tr", "", func() {
				for _, name := range t.Head {
					w.line("th", "", Line{Text(name)})
				}
			})
		})
		for _, row := range t.Rows {
			w.block("tr", "", func() {
				for _, cell := range row {
					w.line("td", "", cell)
				}
			})
		}
	})
}

func (c Code) html(w *htmlWriter) {
	c.Text = printable.Text(w.apply(c.Text, c.Limit))
	if c.Fold == "" || c.Text == "" {
		w.code(c)
		return
	}
	w.block("details", "", func() {
		w.line("summary", "", Line{Text(c.Fold)})
		w.code(c)
	})
}

func (w *htmlWriter) code(c Code) {
	switch text := strings.TrimRight(c.Text, "\n"); {
	case text == "":
	case !c.Diff:
		w.block("pre", "", func() {
			w.markup("\n") // a browser drops the first line feed
			w.text(text)
		})
	default:
		w.block("pre", "diff", func() {
			for line, tone := range DiffLines(text) {
				w.leaf("span", string(tone), line)
			}
		})
	}
}

func (f Fold) html(w *htmlWriter) {
	w.block("details", "", func() {
		w.line("summary", "", Line{Text(f.Label)})
		f.Block.html(w)
	})
}

func (v Verbatim) html(w *htmlWriter) {
	w.block("p", "prose", func() { w.text(strings.TrimRight(printable.Text(w.apply(string(v), 0)), "\n")) })
}

func (p Prose) html(w *htmlWriter) {
	for _, part := range passages(printable.Text(w.apply(string(p), 0))) {
		if part.fenced {
			w.code(part.code)
			continue
		}
		w.block("p", "prose", func() {
			for i, line := range part.lines {
				if i > 0 {
					w.text("\n")
				}
				for _, s := range line {
					w.span(s)
				}
			}
		})
	}
}

func (c Card) html(w *htmlWriter) {
	class := string(c.Tone)
	if c.Nested {
		class += " nested"
	}
	w.block("article", class, func() {
		w.block("header", "", func() {
			w.line("h3", "", c.Title)
			w.line("p", "faint", Line{Text(c.Aside)})
		})
		w.blocks(c.Blocks)
	})
}
