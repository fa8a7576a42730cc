package page

import (
	"strings"

	"ambit/internal/text"
)

// A passage is a fenced block or a paragraph of Prose.
type passage struct {
	code   Code
	lines  []Line // their spans hold their own spaces
	fenced bool
}

// passages splits printable text. What it gets wrong can only look wrong, as every piece is escaped afterwards.
func passages(prose string) []passage {
	var all []passage
	var fence text.Fence
	var code strings.Builder
	inParagraph := false
	for line := range strings.Lines(prose) {
		kind := fence.Next(line)
		switch {
		case kind == text.Opening:
			code.Reset()
			all = append(all, passage{fenced: true, code: Code{Diff: fence.Language() == "diff"}})
		case kind == text.Code:
			code.WriteString(line)
			all[len(all)-1].code.Text = code.String()
		case kind == text.Closing, strings.TrimSpace(line) == "":
			inParagraph = false
		default:
			if !inParagraph {
				all, inParagraph = append(all, passage{}), true
			}
			last := &all[len(all)-1]
			last.lines = append(last.lines, proseLine(strings.TrimRight(line, " \t\n")))
		}
	}
	return all
}

func proseLine(text string) Line {
	if title := strings.TrimLeft(text, "#"); title != text && strings.HasPrefix(title, " ") {
		return Line{Strong(strings.TrimSpace(title))}
	}
	var line Line
	for _, outer := range between(text, "`", mono) {
		if outer.style == mono {
			line = append(line, outer)
		} else {
			line = append(line, between(outer.text, "**", strong)...)
		}
	}
	return line
}

// between gives the style to what stands between pairs of mark. If they do not pair up, all is ordinary text.
func between(text, mark string, inner style) Line {
	if strings.Count(text, mark)%2 != 0 || strings.Contains(text, mark+mark) {
		return Line{Text(text)}
	}
	var line Line
	for i, piece := range strings.Split(text, mark) {
		if piece != "" {
			line = append(line, Span{text: piece, style: [...]style{ordinary, inner}[i%2]})
		}
	}
	return line
}
