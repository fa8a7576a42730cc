package session

import (
	"context"
	"strings"

	"ambit/internal/host/undo"
)

func (t *turn) undo(ctx context.Context, _ string) error {
	done, err := t.conversation().Undo(ctx, t.author())
	if err != nil && len(done.Files) == 0 {
		return err
	}
	t.result.Changes = reversed(done)
	if len(done.Files) > 0 {
		t.say(Note{Tone: Good, Title: "Undone: " + done.Prompt, Rows: rowsOf(done.Files)})
	} else {
		t.say(Note{Title: "No edit to restore for: " + done.Prompt, Text: "/undo again goes to the turn before."})
	}
	t.sayBeyond("Commands changed these, and ambit cannot restore them:", done.Beyond)
	return err
}

func (t *turn) redo(ctx context.Context, _ string) error {
	done, err := t.conversation().Redo(ctx, t.author())
	if err == nil || len(done.Files) > 0 {
		t.result.Changes = reversed(done)
		t.say(Note{Tone: Good, Title: "Redone: " + done.Prompt, Rows: rowsOf(done.Files)})
	}
	return err
}

func (t *turn) diff(ctx context.Context, _ string) error {
	net, err := t.conversation().Diff(ctx, t.author())
	if err != nil {
		return err
	}
	t.result.Changes = &Changes{Diff: net.Diff, Files: net.Skipped, Beyond: net.Beyond}
	if net.Diff == "" && len(net.Skipped) == 0 {
		t.say(Note{Text: "This session's edits come to no change."})
	} else {
		t.say(Note{
			Title: "Changes since this session first edited each file", Rows: rowsOf(net.Skipped), Diff: net.Diff,
		})
	}
	t.sayBeyond("Commands also changed these, of which ambit has no earlier copy:", net.Beyond)
	return nil
}

func reversed(r undo.Reversal) *Changes {
	return &Changes{Prompt: r.Prompt, Files: r.Files, Beyond: r.Beyond}
}

func rowsOf(files []undo.FileChange) [][2]string {
	var rows [][2]string
	for _, f := range files {
		rows = append(rows, [2]string{f.Name, f.What})
	}
	return rows
}

func (t *turn) sayBeyond(title string, names []string) {
	note := Note{Tone: Warning, Title: title}
	for _, name := range names {
		note.Rows = append(note.Rows, [2]string{name})
	}
	if len(names) > 0 {
		t.say(note)
	}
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
