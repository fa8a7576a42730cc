package tui

import (
	"strings"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/text/printable"
	"ambit/internal/ui/tui/paint"
)

const (
	headingLines = 3
	outputLines  = 6
	diffLines    = 24
	toExpand     = " (Ctrl-O shows all)"
)

// A callView is a finished tool call as it goes to the scrollback.
type callView struct {
	call  transcript.Call
	home  string
	depth int
	width int
	took  time.Duration
	whole bool
	asked bool // a question has shown it already
}

// heading names a call in at most so many lines.
func heading(c transcript.Call, colour paint.Style, depth, width, limit int) []string {
	mark := "● "
	if colour == paint.Red {
		mark = "✗ " // so that it shows without colour too
	}
	lead := indent(depth) + colour.On(mark) + paint.Bold.On(paint.Cut(printable.Line(c.Tool), 24)) + " "
	room := max(width-paint.Width(lead), 8)
	lines := exact(c.Title[:min(len(c.Title), 4*room*(limit+1))], room)
	if len(lines) > limit {
		lines = lines[:limit]
		lines[limit-1] = paint.Cut(lines[limit-1]+" …", room)
	}
	if len(lines) == 0 {
		lines = []string{""}
	}
	return hang(lead, lines)
}

func (v callView) heading() []string {
	c, colour, limit := v.call, paint.Green, headingLines
	switch {
	case c.Status == transcript.Failed || len(c.Display.Stopped) > 0:
		colour = paint.Red
	case c.Status == transcript.Pending || c.Display.Exit != nil && *c.Display.Exit != 0:
		colour = paint.Yellow
	}
	if v.whole {
		limit = 1000
	} else if v.depth > 0 {
		limit = 1
	}
	if c.Title == "" && c.Status != transcript.Completed {
		c.Title = c.Input
	}
	lines := heading(c, colour, v.depth, v.width, limit)
	if facts := v.facts(); facts != "" {
		if last := len(lines) - 1; paint.Width(lines[last])+2+paint.Width(facts) <= v.width {
			lines[last] = strings.TrimSuffix(lines[last], " ") + "  " + facts
		} else if v.depth == 0 {
			lines = append(lines, indent(1)+paint.Cut(facts, v.width-2))
		}
	}
	return lines
}

// facts is the few words that follow the heading.
func (v callView) facts() string {
	var facts []string
	d := v.call.Display
	if added, removed, ok := strings.Cut(d.Summary, " -"); ok && d.Diff != "" { // the diff itself may be cut short
		facts = append(facts, paint.Green.On(printable.Line(added))+" "+paint.Red.On("-"+printable.Line(removed)))
	} else if d.Summary != "" {
		facts = append(facts, paint.Faint.On(printable.Line(d.Summary)))
	}
	if v.took >= 2*time.Second && !v.asked && v.call.Display.Exit != nil {
		facts = append(facts, paint.Faint.On(v.took.Round(time.Second).String()))
	}
	return strings.Join(facts, paint.Faint.On(" · "))
}

// body is what goes beneath the heading, and whether some of it was left out.
func (v callView) body() (lines []string, cut bool) {
	c, width := v.call, v.width-2*v.depth-2
	fit := func(all []string, limit int) {
		if lines = all; !v.whole {
			lines, cut = shorten(all, limit, toExpand)
		}
	}
	switch {
	case c.Status == transcript.Pending:
		lines = []string{paint.Faint.On("cut off before its result")}
	case c.Display.Refused:
		lines = v.refusal(c.Output, width)
	case c.Status == transcript.Failed:
		fit(styled(paint.Faint, v.output(width)), outputLines)
	case v.depth > 0 && !v.whole:
	case c.Display.Diff != "":
		if diff := paint.Diff(c.Display.Diff, width, false); !v.asked && len(diff) > 0 {
			if !strings.Contains(c.Display.Hosts, ",") { // the heading has the file's name
				diff = diff[1:]
			}
			fit(diff, diffLines)
		}
	case len(c.Display.Todos) > 0:
		lines = todoLines(c.Display.Todos, width)
	case c.Display.Summary != "" && c.Display.Exit == nil && !v.whole:
		cut = true
	default:
		fit(styled(paint.Faint, v.output(width)), outputLines)
	}
	if c.Display.Changes != "" {
		lines = append(lines, styled(paint.Yellow, wrapped(c.Display.Changes, width))...)
	}
	for _, refusal := range c.Display.Stopped {
		lines = append(lines, v.refusal(refusal, width)...)
	}
	return prefixed(indent(v.depth+1), lines), cut
}

// refusal rewords, for the person, the refusal that the model was given. A person who refused the call has just read
// the rules, so they are not repeated.
func (v callView) refusal(told string, width int) []string {
	if rest, own := strings.CutPrefix(told, "The user refused"); own && v.asked {
		first, _, _ := strings.Cut(rest, "\n")
		told = "You refused" + strings.TrimSuffix(first, ":")
	}
	return styled(paint.Red, wrapped(tildeSources(told, v.home), width))
}

func (v callView) output(width int) []string {
	var lines []string
	for line := range strings.Lines(strings.TrimRight(v.call.OwnOutput(), "\n")) {
		if line = outputLine(strings.TrimSuffix(line, "\n")); !v.whole {
			line = paint.Cut(line, width)
		}
		lines = append(lines, line)
	}
	if v.call.Status == transcript.Failed && len(lines) > 0 && !v.whole { // the error comes last, and is not cut
		last := strings.TrimRight(v.call.OwnOutput(), "\n")
		lines = append(lines[:len(lines)-1], wrapped(tail(last[strings.LastIndexByte(last, '\n')+1:], 1000), width)...)
	}
	return lines
}

func todoLines(todos []transcript.Todo, width int) []string {
	var lines []string
	for _, todo := range todos {
		mark, style := "○ ", paint.Plain
		switch todo.Status {
		case "in_progress":
			mark, style = paint.Cyan.On("▸ "), paint.Bold
		case "completed":
			mark, style = paint.Green.On("✓ "), paint.Faint
		case "cancelled":
			mark, style = paint.Faint.On("- "), paint.Faint
		}
		lines = append(lines, hang(mark, styled(style, wrapped(todo.Content, width-2)))...)
	}
	return lines
}

// tildeSources shortens the places of the rules that text cites.
func tildeSources(text, home string) string {
	if home == "" {
		return text
	}
	return strings.ReplaceAll(text, " ("+home+"/", " (~/")
}
