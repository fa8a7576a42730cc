package session

import (
	"context"
	"fmt"
	"strings"

	"ambit/internal/host/undo"
	"ambit/internal/text/hint"
)

func (t *turn) undo(ctx context.Context, argument string) error {
	return t.reverse(ctx, false, argument)
}

func (t *turn) redo(ctx context.Context, argument string) error {
	return t.reverse(ctx, true, argument)
}

func (t *turn) reverse(ctx context.Context, redo bool, argument string) error {
	verb, scope := undo.Plan{Redo: redo}.Verb(), undo.AllOrNothing
	if strings.EqualFold(argument, "skip") {
		scope = undo.Skipping
	} else if argument != "" {
		return hint.Withf(fmt.Errorf("/%s does not take %q", verb, argument),
			"Type /%[1]s, or /%[1]s skip to leave out the files that cannot be restored.", verb)
	}
	done, err := t.conversation().Reverse(ctx, t.author(), redo, scope)
	if err != nil && done.Count == 0 {
		return err
	}
	left := undo.Few(done.Left)
	if !done.Over && err == nil {
		outcome := "No file was touched"
		if done.Count > 0 {
			outcome = done.Counts()
		}
		err := fmt.Errorf("cannot %s all of %q:\n%s", verb, done.Prompt, strings.TrimSpace(undo.Lines(left)))
		return hint.Withf(err,
			"%s. Remove the cause and try again, or type /%s skip to restore the others and leave these.",
			outcome, verb)
	}
	t.result.Changes = &Changes{Prompt: done.Prompt, Files: done.Files, Left: left, Lasting: done.Lasting}
	note := Note{Tone: Good, Title: "Undone: " + done.Prompt, Rows: rowsOf(done.Files)}
	if redo {
		note.Title = "Redone: " + done.Prompt
	}
	if done.Count == 0 {
		note.Text = "No file needed restoring. /" + verb + " again goes on to the next turn."
	}
	t.say(note)
	if len(left) > 0 {
		t.say(Note{Tone: Warning, Title: "Not restored", Rows: rowsOf(left)})
	}
	if len(done.Lasting) > 0 {
		t.say(Note{Tone: Warning, Title: lastingHeading, Text: strings.Join(done.Lasting, "\n")})
	}
	return err
}

const lastingHeading = "Undo restores only files. It did not take back:"

// List puts into plain lines all but the prompt and the diff.
func (c Changes) List() string {
	text := undo.Lines(c.Files)
	if len(c.Left) > 0 {
		text += "Not restored:\n" + undo.Lines(c.Left)
	}
	if len(c.Lasting) > 0 {
		text += lastingHeading + "\n" + strings.Join(c.Lasting, "\n") + "\n"
	}
	return text
}

func (t *turn) diff(ctx context.Context, _ string) error {
	net, err := t.conversation().Diff(ctx, t.author())
	if err != nil {
		return err
	}
	t.result.Changes = &Changes{Diff: net.Diff, Files: net.Other}
	if net.Diff == "" && len(net.Other) == 0 {
		t.say(Note{Text: "This session's work comes to no change in files."})
	} else {
		t.say(Note{Title: "What this session has changed", Rows: rowsOf(net.Other), Diff: net.Diff})
	}
	return nil
}

func rowsOf(files []undo.FileChange) [][2]string {
	var rows [][2]string
	for _, f := range files {
		rows = append(rows, [2]string{f.Name, f.What})
	}
	return rows
}

func (t *turn) export(ctx context.Context, name string) error {
	if n := len(name); n > 1 && name[0] == name[n-1] && strings.ContainsAny(name[:1], `"'`) {
		name = name[1 : n-1]
	} else {
		name = unescape(strings.TrimPrefix(name, "@"))
	}
	written, err := t.conversation().Export(ctx, t.author(), name)
	if err == nil {
		t.say(Note{
			Tone: Good,
			Text: "Exported to " + written + ". It holds all that the agent read, so look before you share it.",
		})
	}
	return err
}
