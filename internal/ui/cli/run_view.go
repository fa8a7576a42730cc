package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"ambit/internal/agent"
	"ambit/internal/record/export"
	"ambit/internal/session"
	"ambit/internal/text/printable"
	"ambit/internal/ui/line"
)

// A view shows a run in one of the formats.
type view struct {
	printer *line.Printer
	events  *export.Events // set for --format json
	stdout  io.Writer
	err     error // the first failure to write an event
}

func (c *cli) newView(o runOptions) *view {
	v := &view{
		stdout:  c.stdout,
		printer: &line.Printer{Log: c.stderr, Style: line.StyleFor(c.stderr, c.getenv), Thinking: o.thinking},
	}
	if o.format == "json" {
		v.events = export.NewEvents(c.stdout)
	} else if isTerminal(c.stdout) {
		v.printer.Text = c.stdout
	}
	return v
}

func (v *view) show(e agent.Event) {
	_, notice := e.What.(agent.Notice)
	if streamed, _ := e.What.(agent.Streamed); notice || streamed.Retry != nil || v.events == nil {
		v.printer.Show(e)
		return
	}
	if e.Depth > 0 || v.err != nil {
		return
	}
	switch what := e.What.(type) {
	case agent.StepStarted:
		v.err = v.events.StepStart(e.Session, what.Message)
	case agent.PartDone:
		v.err = v.events.Part(e.Session, what.MessageID, what.Part)
	case agent.StepFinished:
		v.err = v.events.StepFinish(e.Session, what.Message)
	}
}

func (v *view) answer(text string) error {
	v.printer.Close()
	if text = strings.TrimRight(text, "\n"); text == "" {
		v.printer.Show(agent.Event{What: agent.Notice{Text: session.NoAnswer}})
	} else if v.events == nil && v.printer.Text == nil {
		_, v.err = fmt.Fprintln(v.stdout, printable.Text(text))
	}
	return v.err
}

func (v *view) close(id string, err error) {
	v.printer.Close()
	if v.events == nil || err == nil || errors.As(err, new(exitStatus)) {
		return
	}
	name := "UnknownError"
	switch exitCode(err) {
	case exitInterrupted:
		name = "MessageAbortedError"
	case exitUsage:
		name = "ConfigInvalidError"
	}
	_ = v.events.Error(id, name, err.Error()) // standard error gets it too
}
