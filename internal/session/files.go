package session

import (
	"context"
	"strings"

	"ambit/internal/host/undo"
)

func (c *Console) undo(ctx context.Context, _ string) error {
	done, err := c.session().Undo(ctx, c.app.Operator())
	if err != nil && len(done.Files) == 0 {
		return err
	}
	if len(done.Files) > 0 {
		c.ui.Say(Note{Tone: Good, Title: "Undone: " + done.Prompt, Rows: rowsOf(done.Files)})
	} else {
		c.ui.Say(Note{Title: "No edit to restore for: " + done.Prompt, Text: "/undo again goes to the turn before."})
	}
	c.sayBeyond("Commands changed these, and ambit cannot restore them:", done.Beyond)
	return err
}

func (c *Console) redo(ctx context.Context, _ string) error {
	done, err := c.session().Redo(ctx, c.app.Operator())
	if err == nil || len(done.Files) > 0 {
		c.ui.Say(Note{Tone: Good, Title: "Redone: " + done.Prompt, Rows: rowsOf(done.Files)})
	}
	return err
}

func (c *Console) diff(ctx context.Context, _ string) error {
	net, err := c.session().Diff(ctx)
	if err != nil {
		return err
	}
	if net.Diff == "" && len(net.Skipped) == 0 {
		c.ui.Say(Note{Text: "This session's edits come to no change."})
	} else {
		c.ui.Say(Note{Title: "Changes since this session first edited each file", Rows: rowsOf(net.Skipped), Diff: net.Diff})
	}
	c.sayBeyond("Commands also changed these, of which ambit has no earlier copy:", net.Beyond)
	return nil
}

func rowsOf(files []undo.FileChange) [][2]string {
	var rows [][2]string
	for _, f := range files {
		rows = append(rows, [2]string{f.Name, f.What})
	}
	return rows
}

func (c *Console) sayBeyond(title string, names []string) {
	note := Note{Tone: Warning, Title: title}
	for _, name := range names {
		note.Rows = append(note.Rows, [2]string{name})
	}
	if len(names) > 0 {
		c.ui.Say(note)
	}
}

func (c *Console) export(ctx context.Context, name string) error {
	if n := len(name); n > 1 && name[0] == name[n-1] && strings.ContainsAny(name[:1], `"'`) {
		name = name[1 : n-1]
	} else {
		name = unescape(strings.TrimPrefix(name, "@"))
	}
	written, err := c.session().Export(ctx, c.app.Operator(), name)
	if err == nil {
		c.ui.Say(Note{Tone: Good, Text: "Exported to " + written + ". It holds all that the agent read, so look before you share it."})
	}
	return err
}
