package tool

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"ambit/internal/host/tool/digest"
	"ambit/internal/text"
)

const (
	digestHeading = "[Its rare lines and failures, by line number; (xN) stands for N similar lines:]\n"
	digestEnding  = "[... its end:]\n"
	shortLine     = 40 // A head or tail has no more lines than if they were this long, as each costs tokens.
)

// cut returns the head, a digest of the middle, and the tail. The note says where the rest is.
func (o *Output) cut(note string) string {
	lines := func(size int) int { return min(o.maxLines/2, max(size/shortLine, 2)) }
	tailBytes := o.cutBytes / 4
	start, end := string(o.head), string(o.tail)
	to := len(headOf(start, lines(o.headBytes), o.headBytes))
	from := len(end) - len(tailOf(end, lines(tailBytes), tailBytes))
	// Bytes that are not UTF-8 take more room once they are shown.
	for len(validText(o.head[:to])) > o.headBytes {
		to = len(headOf(start, o.maxLines, to*3/4))
	}
	for len(validText(o.tail[from:])) > tailBytes {
		from = len(end) - len(tailOf(end, o.maxLines, (len(end)-from)*3/4))
	}
	if o.digest.Overflowed() {
		note += " (The counts below may be too low.)"
	}
	note = fmt.Sprintf("[... output cut: it has %s, %s. %s ...]\n", count(o.lines, "line"), byteSize(o.size), note)
	room := o.cutBytes - o.headBytes - tailBytes - len(note) - len(digestHeading) - len(digestEnding)
	rows := o.digest.Rows(int64(to), o.size-int64(len(end)-from), room)
	o.learnSecrets(rows)

	_, to = o.secrets.Whole(start, 0, to)
	from, _ = o.secrets.Whole(end, from, len(end))
	head := strings.TrimSuffix(validText(o.head[:to]), "\n") + "\n"
	tail := validText(o.tail[from:])
	middle := o.render(rows, room, o.maxLines-strings.Count(head+tail, "\n")-1)
	return o.secrets.Mark(head + note + middle + tail)
}

// render shows the first rows that fit, in the order of the output.
func (o *Output) render(rows []digest.Row, room, lines int) string {
	type shown struct {
		line int64
		text string
	}
	var kept []shown
	for _, row := range rows {
		if len(kept) >= lines || row.To-row.From > room {
			continue
		}
		text := row.Format(validText([]byte(o.secrets.Excerpt(row.Context, row.From, row.To))))
		if len(text) <= room {
			kept = append(kept, shown{row.Line, text})
			room -= len(text)
		}
	}
	if len(kept) == 0 {
		return ""
	}
	slices.SortStableFunc(kept, func(a, b shown) int { return cmp.Compare(a.line, b.line) })
	var b strings.Builder
	for _, row := range kept {
		b.WriteString(row.text)
	}
	return digestHeading + b.String() + digestEnding
}

// learnSecrets finds the values near what will be shown that another part of the output shows to be secret.
// That part must be nearby, in the saved start of the output, or the first line of its shape.
func (o *Output) learnSecrets(rows []digest.Row) {
	const (
		margin = 512
		chunk  = 1 << 20
	)
	var near strings.Builder
	near.Write(o.head)
	near.Write(o.tail)
	for _, row := range rows {
		near.WriteString(row.Context[max(0, row.From-margin):min(len(row.Context), row.To+margin)])
	}
	text := near.String()
	o.secrets.LearnShared(string(o.head), text)
	o.secrets.LearnShared(string(o.tail), text)
	var covered int64
	if f, err := os.Open(o.name); err == nil {
		defer f.Close()
		buf := make([]byte, min(o.saved, chunk+2*lookAround))
		for covered < o.saved {
			n, err := f.ReadAt(buf, covered)
			if err != nil && !errors.Is(err, io.EOF) {
				break
			}
			o.secrets.LearnShared(string(buf[:n]), text)
			covered += chunk
		}
	}
	for context := range o.digest.Contexts(covered) {
		o.secrets.LearnShared(context, text)
	}
}

// headOf returns the start of s within both limits. It ends at a line unless that would halve it.
func headOf(s string, lines, size int) string {
	if len(s) > size {
		s = text.Head(s, size)
		if i := strings.LastIndexByte(s, '\n'); i >= len(s)/2 {
			s = s[:i+1]
		}
	}
	end := 0
	for line := range strings.Lines(s) {
		if lines--; lines < 0 {
			break
		}
		end += len(line)
	}
	return s[:end]
}

// tailOf is headOf from the other end.
func tailOf(s string, lines, size int) string {
	if start := len(s) - size; start > 0 {
		if i := strings.IndexByte(s[start-1:], '\n'); i >= 0 && i <= size/2 {
			start += i
		}
		s = text.Tail(s, len(s)-start)
	}
	start := len(s)
	for ; lines > 0 && start > 0; lines-- {
		start = strings.LastIndexByte(s[:start-1], '\n') + 1
	}
	return s[start:]
}
