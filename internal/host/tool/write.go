package tool

import (
	_ "embed" // for the description
	"encoding/json"
	"fmt"
	"strings"

	"ambit/internal/host/files/safefile"
	"ambit/internal/host/files/textfile"
	"ambit/internal/policy/effect"
	"ambit/internal/redact"
)

//go:embed write.md
var writeDescription string

// Write is the tool that creates or replaces a file.
func (w *View) Write() Tool {
	schema := w.schema(`"filePath":{"type":"string"},"content":{"type":"string"}`, `"filePath","content"`)
	return Tool{Tool: function("write", writeDescription, schema), Permission: effect.Edit, Plan: w.planWrite}
}

func (w *View) planWrite(arguments json.RawMessage) (*Plan, error) {
	var args struct {
		fileArgument
		Content *String `json:"content"`
		Check   string  `json:"check"`
	}
	if err := Decode(arguments, &args); err != nil {
		return nil, err
	}
	p, err := w.resolveFile(args.fileArgument)
	if err != nil {
		return nil, err
	}
	if args.Content == nil {
		return nil, missing("content")
	}
	c := &change{w: w, verb: "write", path: p, revise: func(old safefile.Content) (*revision, error) {
		if err := w.mayReplace(p, old); err != nil {
			return nil, err
		}
		return w.rewrite(w.printed(p.Typed), old, string(*args.Content))
	}}
	if redact.Placeholder(string(*args.Content)) != "" {
		return c.plan(args.Check, effect.Edit, effect.Read) // whether it is restored tells what the file holds
	}
	return c.plan(args.Check, effect.Edit)
}

// rewrite gives a file new content, in the encoding and line ends that it has.
func (w *Workspace) rewrite(name string, old safefile.Content, content string) (*revision, error) {
	own := redact.Placeholder(content) == ""
	content, err := w.restore(content, old)
	if err != nil {
		return nil, err
	}
	if len(content) > maxEditable {
		return nil, errResultTooLarge()
	}
	lines := strings.Count(content, "\n")
	if content != "" && !strings.HasSuffix(content, "\n") {
		lines++
	}
	next := &revision{whole: true, own: own, report: fmt.Sprintf("Wrote %s to %s.", count(lines, "line"), name)}
	file, err := textfile.Parse(old.Data)
	if err != nil {
		file = textfile.Empty()
		next.diff = fmt.Sprintf("Replaces %s of binary content\n", byteSize(int64(len(old.Data))))
	}
	if strings.Contains(file.Text, "\n") {
		content = textfile.Normalize(content)
	}
	if form := file.Form(); form != "" {
		content = strings.TrimPrefix(content, "\ufeff")
		next.report += " It keeps its " + form + "."
	}
	data, diff, err := file.Apply(name, []textfile.Edit{{End: len(file.Text), New: content}})
	next.data, next.diff = data, next.diff+diff
	return next, err
}
