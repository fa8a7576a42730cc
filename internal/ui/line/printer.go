package line

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/text"
	"ambit/internal/text/printable"
)

const (
	outputLines = 6
	diffLines   = 40
	lineWidth   = 200
	firstWait   = 3 * time.Second
)

// A Printer shows a session's events as lines.
type Printer struct {
	// Text, if set, gets the model's words as they stream. Otherwise the words between tool calls go to Log, and the
	// caller prints the final answer.
	Text     io.Writer
	Log      io.Writer
	Style    Style
	Thinking bool

	mu      sync.Mutex
	open    io.Writer // has a line that is not ended
	held    string    // text that is the answer unless a tool call follows
	waiting *time.Timer
}

// Show prints one event.
func (p *Printer) Show(e agent.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopWaiting()
	indent := strings.Repeat("  ", e.Depth)
	switch what := e.What.(type) {
	case agent.StepStarted:
		p.flush()
		p.wait(what.Message.Model, time.Now(), firstWait)
	case agent.Streamed:
		p.stream(e.Depth, what.Delta)
	case agent.ToolStarted:
		p.flush()
		p.lines(indent, p.Style.Bold, "> "+what.Call.Tool+" "+what.Call.Title, diffLines)
	case agent.PartDone:
		if what.Part.Call != nil {
			p.result(indent+"  ", *what.Part.Call)
		} else if what.Part.Kind == transcript.Text && e.Depth == 0 && p.Text == nil {
			p.held = what.Part.Text
		}
		p.endLine()
	case agent.Notice:
		p.lines(indent, p.Style.Yellow, what.Text, diffLines)
	}
}

// Close ends the last line.
func (p *Printer) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopWaiting()
	p.endLine()
}

// wait reports that a slow model is still at work, at intervals that grow.
func (p *Printer) wait(name string, since time.Time, after time.Duration) {
	var timer *time.Timer
	timer = time.AfterFunc(after, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.waiting == timer {
			p.lines("", p.Style.Dim,
				fmt.Sprintf("waiting for %s (%s; Ctrl-C stops)", name, time.Since(since).Round(time.Second)), 1)
			p.wait(name, since, min(4*after, time.Minute))
		}
	})
	p.waiting = timer
}

func (p *Printer) stopWaiting() {
	if p.waiting != nil {
		p.waiting.Stop()
		p.waiting = nil
	}
}

func (p *Printer) stream(depth int, d model.Delta) {
	switch {
	case d.Retry != nil:
		p.lines("", p.Style.Yellow,
			fmt.Sprintf("%v; trying again in %s", d.Retry.Cause, d.Retry.Wait.Round(100*time.Millisecond)), outputLines)
	case depth > 0:
	case d.WasReasoning && p.Text != nil:
		p.lines("", p.Style.Dim, model.WasReasoningNote, 1)
	case d.Reasoning != "" && p.Thinking:
		p.write(p.Log, p.Style.Dim(printable.Text(d.Reasoning)))
	case d.Text != "" && p.Text != nil:
		p.write(p.Text, printable.Text(d.Text))
	}
}

func (p *Printer) write(w io.Writer, text string) {
	if p.open != w {
		p.endLine()
	}
	fmt.Fprint(w, text)
	if p.open = w; strings.HasSuffix(text, "\n") {
		p.open = nil
	}
}

func (p *Printer) endLine() {
	if p.open != nil {
		fmt.Fprintln(p.open)
		p.open = nil
	}
}

func (p *Printer) flush() {
	if p.held != "" {
		p.write(p.Log, printable.Text(p.held))
		p.held = ""
	}
	p.endLine()
}

func (p *Printer) result(indent string, c transcript.Call) {
	if c.Title == "" && c.Status == transcript.Failed { // it could not be planned, so it never started
		p.flush()
		p.lines(indent[2:], p.Style.Bold, "> "+c.Tool, 1)
	}
	switch {
	case c.Display.Refused:
		p.lines(indent, p.Style.Red, c.Output, diffLines)
	case c.Status == transcript.Failed:
		p.lines(indent, p.Style.Red, c.Output, outputLines)
	case c.Display.Diff != "":
		p.lines(indent, nil, c.Display.Diff, diffLines)
	case len(c.Display.Todos) > 0:
		for _, todo := range c.Display.Todos {
			p.lines(indent, p.Style.Dim, "["+todo.Status+"] "+todo.Content, 1)
		}
	case c.Display.Summary != "" && c.Display.Exit == nil:
		p.lines(indent, p.Style.Dim, c.Display.Summary, 1)
	default:
		p.lines(indent, p.Style.Dim, c.OwnOutput(), outputLines)
	}
	p.lines(indent, p.Style.Bold, c.Display.Changes, outputLines)
	for _, refusal := range c.Display.Stopped {
		p.lines(indent, p.Style.Red, refusal, outputLines)
	}
}

// lines prints about limit lines of text, leaving out the middle. With no paint it is a diff.
func (p *Printer) lines(indent string, paint func(string) string, output string, limit int) {
	if p.endLine(); output == "" {
		return
	}
	all := strings.Split(strings.TrimRight(printable.Text(output), "\n"), "\n")
	if cut := len(all) - limit; cut > 1 {
		all = append(append(all[:limit/2:limit/2], fmt.Sprintf("... %d more lines", cut)), all[limit/2+cut:]...)
	}
	var b strings.Builder
	for _, line := range all {
		if limit == outputLines {
			line = text.ShortenChars(line, lineWidth, "...")
		}
		if paint == nil {
			line = p.Style.diffLine(line)
		} else {
			line = paint(line)
		}
		b.WriteString(indent + line + "\n")
	}
	fmt.Fprint(p.Log, b.String())
}

func (s Style) diffLine(line string) string {
	switch {
	case strings.HasPrefix(line, "+"):
		return s.Green(line)
	case strings.HasPrefix(line, "-"):
		return s.Red(line)
	case strings.HasPrefix(line, "@@"):
		return s.Dim(line)
	}
	return line
}
