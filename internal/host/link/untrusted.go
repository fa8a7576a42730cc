package link

import (
	"errors"
	"slices"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/toolcall"
	"ambit/internal/model"
	"ambit/internal/session/question"
	"ambit/internal/text"
	"ambit/internal/text/printable"
)

// What a host sends is rebuilt here from the parts that it has a right to set.

const (
	maxListed = 1000
	maxImages = 8

	// MaxInstructions is the most bytes of instructions that a model gets from hosts.
	MaxInstructions = 32 << 10
)

func cleanText(s string) string { return printable.Text(text.Shorten(s, 8<<10, "…")) }
func cleanLine(s string) string { return printable.Line(text.Shorten(s, 2<<10, "…")) }

// cleanResult leaves out all that this machine would take for its own: a saved file, a subagent, a list of tasks.
func cleanResult(sent toolcall.Result) toolcall.Result {
	shown := sent.Display
	result := toolcall.Result{
		Output: sent.Output, Advice: cleanText(sent.Advice),
		Display: transcript.Display{
			Summary: cleanLine(shown.Summary), Diff: shown.Diff, Exit: shown.Exit, Refused: shown.Refused,
			Stopped: shown.Stopped[:min(len(shown.Stopped), maxListed)], CutShort: shown.CutShort,
			Changes: cleanText(shown.Changes),
		},
	}
	if f := sent.Failure; f != nil {
		message := text.Shorten(f.Message, 16<<10, "…")
		result.Failure = &toolcall.Failure{Message: message, Hint: cleanText(f.Hint), NotStarted: f.NotStarted}
	}
	for _, image := range sent.Images[:min(len(sent.Images), maxImages)] {
		if checked, err := model.NewImage(image.Data); err == nil {
			result.Images = append(result.Images, checked)
		}
	}
	return result
}

// cleanQuestion names the host in the title, and words the options itself. The request is the one that the question
// belongs to, if any does.
func cleanQuestion(name string, sent question.Question, from *request) (question.Question, error) {
	title := cleanLine(sent.Title)
	if from == nil {
		title = "(outside any running call) " + title
	}
	q := question.Question{Kind: sent.Kind, Title: Stamp(name) + title, Subject: sent.Subject, Hosts: name}
	if from != nil {
		q.Session, q.Agent = from.Guest.Conversation, from.Guest.Agent
	}
	if sent.Kind == question.Password {
		q.Secret, q.Subject = true, Stamp(name)+cleanLine(sent.Subject)
		return q, nil
	}
	if sent.Kind != question.Approval || len(sent.Rows) > maxListed {
		return q, errors.New("a host may ask only for an approval or a password")
	}
	q.Guard, q.Diff, q.Tool = cleanLine(sent.Guard), sent.Diff, cleanLine(sent.Tool)
	if from == nil {
		q.Agent = name
	} else if from.Op == opCall {
		q.Call, q.Tool = from.Call.ID, from.Call.Tool
	}
	for _, row := range sent.Rows {
		q.Rows = append(q.Rows, question.Row{Label: printable.Line(text.Head(row.Label, 16)), Text: row.Text})
	}
	for _, option := range sent.Options {
		own, known := question.ApprovalOption(option.Choice)
		if !known || slices.Contains(q.Options, own) {
			return q, errors.New("its options are not those of an approval")
		}
		q.Options = append(q.Options, own)
	}
	last := len(q.Options) - 1
	if last < 1 || q.Options[0].Choice != question.Once || q.Options[last].Choice != question.Deny {
		return q, errors.New("its options are not those of an approval")
	}
	return q, nil
}
