package tool

import (
	"cmp"
	_ "embed" // for the description
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"ambit/internal/host/files/safefile"
	"ambit/internal/host/files/textfile"
	"ambit/internal/policy/effect"
)

//go:embed edit.md
var editDescription string

// Edit is the tool that replaces text in a file.
func (w *View) Edit() Tool {
	schema := w.schema(`"filePath":{"type":"string"},"oldString":{"type":"string"},`+
		`"newString":{"type":"string"},"replaceAll":{"type":"boolean"}`, `"filePath","oldString","newString"`)
	return Tool{Tool: function("edit", editDescription, schema), Permission: effect.Edit, Plan: w.planEdit}
}

func (w *View) planEdit(arguments json.RawMessage) (*Plan, error) {
	var args struct {
		fileArgument
		Old      *String `json:"oldString"`
		New      *String `json:"newString"`
		All      Bool    `json:"replaceAll"`
		SnakeOld *String `json:"old_string"`
		SnakeNew *String `json:"new_string"`
		SnakeAll Bool    `json:"replace_all"`
		Check    string  `json:"check"`
	}
	if err := Decode(arguments, &args); err != nil {
		return nil, err
	}
	p, err := w.resolveFile(args.fileArgument)
	if err != nil {
		return nil, err
	}
	from, to := cmp.Or(args.Old, args.SnakeOld), cmp.Or(args.New, args.SnakeNew)
	if from == nil {
		return nil, missing("oldString")
	}
	if to == nil {
		return nil, missing("newString")
	}
	r := replacement{
		textfile.Normalize(string(*from)), textfile.Normalize(string(*to)), bool(args.All || args.SnakeAll),
	}
	if r.from == r.to {
		return nil, errors.New("oldString and newString are the same, line ends aside, " +
			"so there is nothing to change; to convert line ends, use bash")
	}
	name := w.printed(p.Typed)
	c := &change{w: w, verb: "edit", path: p}
	if r.from != "" {
		c.blindDiff = r.blindDiff(name)
	}
	c.revise = func(old safefile.Content) (*revision, error) {
		if r.from == "" && len(old.Data) == 0 {
			return w.rewrite(name, old, string(*to))
		}
		if err := w.mayEdit(p, old); err != nil && !c.secret {
			return nil, err
		}
		from, fromErr := w.restore(r.from, old)
		to, toErr := w.restore(r.to, old)
		if err := cmp.Or(fromErr, toErr); err != nil && old.Exists {
			return nil, err
		}
		if c.blind && old.Exists && !occursIn(old, from) {
			// A near match would not be the change that the question showed.
			return nil, errors.New("oldString does not occur in it exactly. Read it with the read tool first")
		}
		next, err := replacement{from, to, r.all}.revise(name, old)
		if err != nil && c.secret && old.Exists { // The cause may quote the file.
			err = errors.New("oldString does not mark one place in a text file. Read it with the read tool first")
		}
		return next, err
	}
	return c.plan(args.Check, effect.Edit, effect.Read) // whether the text is found tells what the file holds
}

// occursIn is false only for a text file that lacks text.
func occursIn(old safefile.Content, text string) bool {
	file, err := textfile.Parse(old.Data)
	return err != nil || strings.Contains(file.Text, text)
}

func (r replacement) revise(name string, old safefile.Content) (*revision, error) {
	if !old.Exists {
		return nil, fs.ErrNotExist
	}
	if r.from == "" {
		return nil, errors.New("oldString is empty. Give the text to replace, or use write to replace the whole file")
	}
	file, err := textfile.Parse(old.Data)
	if err != nil {
		return nil, fmt.Errorf("%w. Use bash to change it", err)
	}
	r, unescaped, err := r.mendEscapes(file.Text)
	if err != nil {
		return nil, err
	}
	edits, exact, err := r.edits(file.Text)
	if err != nil {
		return nil, err
	}
	next := &revision{report: fmt.Sprintf("Edited %s at line %d.", name, lineAt(file.Text, edits[0].Start))}
	if len(edits) > 1 {
		next.report = fmt.Sprintf("Edited %s in %d places.", name, len(edits))
	} else if !exact {
		next.report = strings.TrimSuffix(next.report, ".") + ", where only the spacing differed from oldString."
	}
	if unescaped {
		next.report += ` Each \n was taken for a line break.`
	}
	next.data, next.diff, err = file.Apply(name, edits)
	return next, err
}
