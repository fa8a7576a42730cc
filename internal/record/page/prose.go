package page

import "strings"

// A passage is a fenced block or a paragraph of Prose.
type passage struct {
	code   Code
	lines  []Line // their spans hold their own spaces
	fenced bool
}

// passages splits printable text. What it gets wrong can only look wrong, as every piece is escaped afterwards.
func passages(text string) []passage {
	var all []passage
	var fence string
	var code strings.Builder
	inParagraph := false
	closeFence := func() {
		all[len(all)-1].code.Text, fence = code.String(), ""
		code.Reset()
	}
	for line := range strings.Lines(text) {
		bare := strings.TrimSpace(line)
		info := strings.TrimLeft(bare, "`")
		switch {
		case fence != "" && info == "" && len(bare) >= len(fence):
			closeFence()
		case fence != "":
			code.WriteString(line)
		case strings.HasPrefix(bare, "```") && !strings.Contains(info, "`"):
			fence, inParagraph = bare[:len(bare)-len(info)], false
			all = append(all, passage{fenced: true, code: Code{Diff: info == "diff"}})
		case bare == "":
			inParagraph = false
		default:
			if !inParagraph {
				all, inParagraph = append(all, passage{}), true
			}
			last := &all[len(all)-1]
			last.lines = append(last.lines, proseLine(strings.TrimRight(line, " \t\n")))
		}
	}
	if fence != "" {
		closeFence()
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
