// Package webpage turns the body of an HTTP response into text for a model.
package webpage

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/JohannesKaufmann/dom"
	htmltomarkdown "github.com/JohannesKaufmann/html-to-markdown/v2"
	"github.com/JohannesKaufmann/html-to-markdown/v2/collapse"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
	"golang.org/x/net/html/charset"

	"ambit/internal/host/files/textfile"
)

// A Format is a way to show an HTML page. Other text is shown as it is.
type Format string

// The formats.
const (
	Markdown Format = "markdown"
	Text     Format = "text"
	HTML     Format = "html"
)

// The converter's work grows faster than the page, so one past these limits is shown as Text.
const (
	maxDepth = 64
	maxNodes = 100_000
	maxScans = 200_000_000
)

// Render returns the body that was served from base, as text.
func Render(body []byte, contentType string, base *url.URL, format Format) (string, error) {
	kind, _, _ := strings.Cut(strings.ToLower(cmp.Or(contentType, http.DetectContentType(body))), ";")
	kind = strings.TrimSpace(kind)
	// With nothing declared, the library's guess rests on the first kilobyte alone.
	if encoding, _, certain := charset.DetermineEncoding(body, contentType); certain || !utf8.Valid(body) {
		var err error
		if body, err = encoding.NewDecoder().Bytes(body); err != nil {
			return "", err
		}
	}
	if body = bytes.TrimPrefix(body, []byte("\ufeff")); textfile.Binary(body) || kind == "application/pdf" {
		return "", fmt.Errorf("it is not text but %.60q; download it with bash", kind)
	}
	if format == HTML || kind != "text/html" && kind != "application/xhtml+xml" {
		return string(body), nil
	}
	page, err := html.Parse(bytes.NewReader(body))
	if err != nil {
		return "", fmt.Errorf("%w; ask for the format html", err)
	}
	if nodes, depth := tidy(page); format == Text || nodes > maxNodes || depth > maxDepth || scans(page) > maxScans {
		return plain(page), nil
	}
	markdown, err := htmltomarkdown.ConvertNode(page, converter.WithDomain(base.String()))
	return string(markdown), err
}

// tidy removes what a reader would not see, and turns each table row into a line. It measures what is left.
func tidy(n *html.Node) (nodes, depth int) {
	for child, next := n.FirstChild, (*html.Node)(nil); child != nil; child = next {
		next = child.NextSibling
		switch child.DataAtom {
		case atom.Script, atom.Style, atom.Noscript, atom.Template, atom.Svg, atom.Iframe:
			n.RemoveChild(child)
			continue
		case atom.Img:
			if strings.HasPrefix(dom.GetAttributeOr(child, "src", ""), "data:") {
				n.RemoveChild(child)
				continue
			}
		case atom.Tr:
			child.DataAtom, child.Data = atom.Div, "div"
		case atom.Td, atom.Th:
			child.DataAtom, child.Data = atom.Span, "span"
			if dom.NextSiblingElement(child) != nil {
				child.AppendChild(&html.Node{Type: html.TextNode, Data: " | "})
			}
		}
		inside, below := tidy(child)
		nodes, depth = nodes+inside, max(depth, below)
	}
	return nodes + 1, depth + 1
}

// scans estimates the most work that the converter spends looking for closing marks. For each opening mark, it may
// search to the end of the block.
func scans(page *html.Node) (total int64) {
	var marks int64
	for n := range page.Descendants() {
		switch {
		case n.Type == html.TextNode && n.Parent.DataAtom != atom.Pre && n.Parent.DataAtom != atom.Code:
			for _, c := range []byte(n.Data) {
				if total += marks; strings.IndexByte("[`~*_-=#", c) >= 0 {
					marks++
				}
			}
		case dom.NameIsBlockNode(dom.NodeName(n)):
			marks = 0
		}
	}
	return total
}

func plain(page *html.Node) string {
	collapse.Collapse(page, nil)
	var b strings.Builder
	var write func(n *html.Node)
	write = func(n *html.Node) {
		breaks := n.DataAtom == atom.Br || n.DataAtom == atom.Title || dom.NameIsBlockNode(dom.NodeName(n))
		endLine := func() {
			if breaks && b.Len() > 0 && !strings.HasSuffix(b.String(), "\n") {
				b.WriteByte('\n')
			}
		}
		endLine()
		if n.Type == html.TextNode {
			b.WriteString(n.Data)
		}
		for child := range n.ChildNodes() {
			write(child)
		}
		endLine()
	}
	write(page)
	return strings.TrimSpace(b.String())
}
