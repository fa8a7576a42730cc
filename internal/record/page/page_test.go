package page

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
	"pgregory.net/rapid"
)

func everywhere(s string) Doc {
	line := Line{Text("a"), Text(s), Mono(s), Mono(s), Strong(s), Faint(s), Badge(Bad, s)}
	return Doc{Kind: "Test", Title: s, Blocks: []Block{
		Heading(s), line, Notice{Line: line}, Facts{{Name: "Name", Value: line}},
		Table{Head: []string{s, "b"}, Rows: [][]Line{{line, line}}},
		Card{
			Title:  line,
			Aside:  s,
			Blocks: []Block{Code{Text: s, Fold: "Fold"}, Code{Text: s, Diff: true}, Verbatim(s), Prose(s)},
		},
		Heading("End"),
	}}
}

func TestMarkdownStaysText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"`", "``", "```", "~~~", "\n", "\n\n",
		"\r", " ", "    ", "\t", "\\", "|", "**", "_", "- ", "1. ", "> ", "# ",
		"===", "---", "<img src=x>", "<!--", "![a](b)", "[a]: b", "[a]", "!", "<http://a>", "&lt;", "a"})
	parser := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser()
	rapid.Check(t, func(t *rapid.T) {
		var out bytes.Buffer
		err := everywhere(strings.Join(rapid.SliceOfN(pieces, 1, 14).Draw(t, "text"), "")).Markdown(&out)
		if err != nil {
			t.Fatal(err)
		}
		root, headings := parser.Parse(text.NewReader(out.Bytes())), 0
		_ = ast.Walk(root, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
			if slices.Contains([]ast.NodeKind{
				ast.KindRawHTML, ast.KindHTMLBlock, ast.KindImage, ast.KindLink, ast.KindAutoLink,
			}, n.Kind()) {
				t.Fatalf("%s in:\n%s", n.Kind(), &out)
			}
			if entering && n.Kind() == ast.KindHeading && n.Parent() == root {
				headings++
			}
			return ast.WalkContinue, nil
		})
		if headings != 4 {
			t.Fatalf("%d headings in:\n%s", headings, &out)
		}
	})
}

func TestFilterSeesEveryTextBeforeItIsCut(t *testing.T) {
	const secret = "SECRET\nSECRET"
	doc := everywhere(secret)
	doc.Blocks = append(doc.Blocks, Line{Mono(secret).Cut(7)}, Code{Text: secret, Limit: 7})
	doc.Filter = func(s string) string { return strings.ReplaceAll(s, secret, "hidden") }
	for _, write := range []func(io.Writer) error{doc.HTML, doc.Markdown} {
		var out strings.Builder
		err := write(&out)
		if err != nil || strings.Contains(out.String(), "SECRET") || !strings.Contains(out.String(), "hidden") {
			t.Errorf("%v\n%s", err, out.String())
		}
	}
}
