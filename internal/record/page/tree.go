package page

import (
	"bufio"
	"encoding/json"
	"io"

	"ambit/internal/text/printable"
)

// Stylesheet is that of every page, for a viewer of a Tree.
func Stylesheet() string { return stylesheet }

// Tree writes the main element of d's HTML as JSON, so that a viewer can build it without parsing markup.
// An element is [name, class, children...], and text is a string.
func (d Doc) Tree(to io.Writer) error {
	w := &htmlWriter{out: bufio.NewWriter(to), filter: d.Filter}
	w.tree = &treeWriter{out: w.out, strings: json.NewEncoder(w.out)}
	w.tree.strings.SetEscapeHTML(false)
	w.main(d, printable.Line(w.apply(d.Title, maxTitle)))
	return w.out.Flush()
}

// A treeWriter leaves its errors to out's Flush.
type treeWriter struct {
	out     *bufio.Writer
	strings *json.Encoder
	depth   int
}

func (t *treeWriter) text(s string) {
	if t.depth > 0 {
		_ = t.out.WriteByte(',')
		_ = t.strings.Encode(s)
	}
}

func (t *treeWriter) element(name tag, class string, content func()) {
	if t.depth > 0 {
		_ = t.out.WriteByte(',')
	}
	_, _ = t.out.WriteString(`["` + string(name) + `"`)
	t.depth++
	t.text(class)
	content()
	t.depth--
	_ = t.out.WriteByte(']')
}
