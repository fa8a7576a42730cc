package tui

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	llm "ambit/internal/model"
	"ambit/internal/session"
	"ambit/internal/text/printable"
	"ambit/internal/ui/tui/markdown"
	"ambit/internal/ui/tui/paint"
)

const (
	maxProse    = 110     // columns; longer lines are hard to read
	keptOutput  = 8 << 10 // bytes of a running call's output
	keptThought = 64 << 10
)

// A feed turns a session's events into finished lines, and keeps the few that are still changing.
type feed struct {
	out      *scrollback
	home     string
	width    int
	expanded bool
	thinking bool

	stream    *markdown.Stream // the reply, or the reasoning, on its way
	reasoning bool             // which of the two
	fresh     bool             // it has printed nothing yet
	thought   string           // the last reasoning that was not shown
	running   []*running
	phase     string
	since     time.Time
	todo      string           // the one in progress
	lastCut   *transcript.Call // the last call whose output was not all shown
	asked     string           // the call that the last question was about
}

// running is a call that has no result yet.
type running struct {
	call   transcript.Call
	depth  int
	output string
}

func (f *feed) event(e agent.Event) {
	switch what := e.What.(type) {
	case agent.Prompted:
		if e.Depth == 0 {
			f.userMessage(what.Message)
		}
	case agent.StepStarted:
		f.enter("Waiting for " + what.Message.Model)
	case agent.Streamed:
		f.streamed(e.Depth, what.Delta)
	case agent.ToolStarted:
		f.endStream()
		f.running = append(f.running, &running{call: what.Call, depth: e.Depth})
		f.enter("Running")
		if what.Call.Tool == "task" { // its subagent's calls go beneath it
			f.begin(e.Depth, heading(what.Call, paint.Cyan, e.Depth, f.width, headingLines))
		}
	case agent.ToolOutput:
		if i := f.find(what.CallID); i >= 0 {
			r := f.running[i]
			r.output = tail(r.output+tail(what.Text, keptOutput), keptOutput)
		}
	case agent.PartDone:
		if f.endStream(); what.Part.Call != nil {
			f.callDone(e.Depth, what.Part)
		}
	case agent.Notice:
		f.note(session.Note{Tone: session.Warning, Text: what.Text})
	}
}

func tail(s string, size int) string { return s[max(0, len(s)-size):] }

func (f *feed) enter(phase string) {
	if phase != f.phase || strings.HasPrefix(phase, "Waiting") || phase == "Running" {
		f.phase, f.since = phase, time.Now()
	}
}

func (f *feed) find(id string) int {
	for i, r := range slices.Backward(f.running) {
		if r.call.ID == id {
			return i
		}
	}
	return -1
}

func (f *feed) streamed(depth int, d llm.Delta) {
	switch {
	case d.Retry != nil:
		f.note(session.Note{
			Tone: session.Warning,
			Text: fmt.Sprintf("%v; trying again in %s", d.Retry.Cause, d.Retry.Wait.Round(100*time.Millisecond)),
		})
	case d.WasReasoning:
		if depth == 0 {
			f.takeBack()
		}
	case d.Reasoning != "":
		if f.phase != "Thinking" {
			f.thought = ""
		}
		if f.enter("Thinking"); depth == 0 && f.thinking {
			f.write(d.Reasoning, true)
		} else if depth == 0 && len(f.thought) < keptThought {
			f.thought += d.Reasoning
		}
	default:
		if f.enter("Writing"); depth == 0 {
			f.write(d.Text, false)
		}
	}
}

// takeBack drops the reply that is being streamed. Lines that are already in the terminal's scrollback cannot be
// removed, so a note explains them.
func (f *feed) takeBack() {
	if f.stream == nil || f.reasoning {
		return
	}
	f.stream = nil
	if !f.fresh {
		f.out.block(paint.Faint.On(llm.WasReasoningNote))
	}
}

func (f *feed) write(text string, reasoning bool) {
	if f.stream == nil || f.reasoning != reasoning {
		f.endStream()
		f.stream, f.reasoning, f.fresh = &markdown.Stream{}, reasoning, true
	}
	f.stream.Width = min(f.width, maxProse) - 2
	f.emit(f.stream.Write(text))
}

func (f *feed) emit(lines []string) {
	if len(lines) == 0 {
		return
	}
	if lines = f.styleReasoning(lines); f.fresh {
		f.out.block(lines...)
	} else {
		f.out.add(lines...)
	}
	f.fresh = false
}

// styleReasoning makes reasoning stand out less than the answer.
func (f *feed) styleReasoning(lines []string) []string {
	if !f.reasoning {
		return lines
	}
	dressed := make([]string, len(lines))
	for i, line := range lines {
		dressed[i] = paint.Faint.With(paint.Italic).On("┆ " + strip(line))
	}
	return dressed
}

func (f *feed) endStream() {
	if f.stream != nil {
		f.emit(f.stream.Close())
		f.stream = nil
	}
}

// settle ends what an interrupt or an error has left open.
func (f *feed) settle() {
	f.endStream()
	f.running, f.phase, f.todo = nil, "", ""
}

func (f *feed) begin(depth int, lines []string) {
	if depth == 0 {
		f.out.block(lines...)
	} else {
		f.out.add(lines...)
	}
}

func (f *feed) callDone(depth int, part transcript.Part) {
	c := *part.Call
	announced := false
	if i := f.find(c.ID); i >= 0 {
		announced, f.running = c.Tool == "task", slices.Delete(f.running, i, i+1)
		if c.Tool == "question" && c.Status == transcript.Completed {
			// The question and its answer are already shown just above.
			return
		}
	}
	if depth == 0 && c.Tool == "todowrite" {
		f.todo = ""
		i := slices.IndexFunc(c.Display.Todos, func(t transcript.Todo) bool { return t.Status == "in_progress" })
		if i >= 0 {
			f.todo = c.Display.Todos[i].Content
		}
	}
	view := callView{
		call:  c,
		home:  f.home,
		depth: depth,
		width: f.width,
		took:  part.End.Sub(part.Start),
		whole: f.expanded,
		asked: f.asked == c.ID,
	}
	body, cut := view.body()
	if cut {
		f.lastCut = &c
	}
	if !announced {
		f.begin(depth, view.heading())
	}
	f.out.add(body...)
}

// toggleOutput switches between short and whole output, and shows the last that was cut.
func (f *feed) toggleOutput() string {
	if f.expanded = !f.expanded; !f.expanded {
		return "Tool output is kept short."
	}
	if f.lastCut != nil {
		view := callView{call: *f.lastCut, home: f.home, width: f.width, whole: true}
		body, _ := view.body()
		f.out.block(append(view.heading(), body...)...)
		f.lastCut = nil
	}
	return "Tool output is shown whole. Ctrl-O shortens it again."
}

func (f *feed) toggleThinking() string {
	if f.thinking = !f.thinking; !f.thinking {
		return "Reasoning is hidden."
	}
	if f.thought != "" && f.stream == nil {
		if f.write(f.thought, true); f.phase != "Thinking" {
			f.endStream()
		}
		f.thought = ""
	}
	return "Reasoning is shown. Ctrl-T hides it again."
}

func (f *feed) userMessage(m transcript.Message) {
	for _, part := range m.Parts {
		if !part.Synthetic && part.Kind == transcript.Text {
			f.prompt(part.Text)
		}
	}
}

func (f *feed) prompt(text string) {
	f.endStream()
	lines, _ := shorten(wrapped(text, f.width-2), 12, "")
	for i, line := range lines {
		mark := "  "
		if i == 0 {
			mark = paint.Cyan.With(paint.Bold).On("› ")
		}
		lines[i] = mark + paint.Bold.On(line)
	}
	f.out.block(lines...)
}

// replay shows stored messages as they looked when they were new.
func (f *feed) replay(messages []transcript.Message) {
	for _, m := range messages {
		if m.Role == llm.User {
			f.userMessage(m)
			continue
		}
		if m.Summary {
			f.out.block(paint.Faint.On("Summary of the conversation before this point:"))
		}
		for _, part := range m.Parts {
			if part.Call != nil {
				f.callDone(0, part)
			} else if part.Kind == transcript.Text {
				f.write(part.Text, false)
				f.endStream()
			}
		}
	}
	f.todo = ""
}

func (f *feed) note(n session.Note) {
	f.endStream()
	f.out.block(noteLines(n, f.width)...)
}

func (f *feed) failure(cause, next string) {
	lines := hang(paint.Red.With(paint.Bold).On("✗ "), styled(paint.Red, wrapped(cause, f.width-2)))
	f.out.block(append(lines, hang("  ", wrapped(next, f.width-2))...)...)
}

// live is the unfinished text and the running call, in at most so many rows.
func (f *feed) live(rows int) []string {
	var lines []string
	if f.stream != nil {
		if lines = f.styleReasoning(f.stream.Pending()); f.fresh && len(lines) > 0 && !f.out.lastBlank {
			lines = append([]string{""}, lines...)
		}
	} else if n := len(f.running); n > 0 && f.running[n-1].call.Tool != "task" {
		r := f.running[n-1]
		if r.depth == 0 {
			lines = []string{""}
		}
		lines = append(lines, heading(r.call, paint.Cyan, r.depth, f.width, 1)...)
		shown := 4
		if f.expanded {
			shown = rows
		}
		output := strings.Split(strings.TrimRight(r.output, "\r\n"), "\n")
		for _, line := range output[max(0, len(output)-min(shown, max(0, rows-len(lines)))):] {
			if r.output != "" {
				lines = append(lines,
					indent(r.depth+1)+paint.Faint.On(paint.Cut(outputLine(line), f.width-2*r.depth-2)))
			}
		}
	}
	return lines[max(0, len(lines)-rows):]
}

var colourCodes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;]*[mK]`) })

// outputLine shows what a terminal would be left with after a progress bar, less its colours, and escapes the rest.
func outputLine(line string) string {
	line = strings.TrimRight(colourCodes().ReplaceAllString(line, ""), "\r")
	return expandTabs(printable.Text(line[strings.LastIndexByte(line, '\r')+1:]))
}
