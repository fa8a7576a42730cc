package undo

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/dustin/go-humanize/english"

	"ambit/internal/host/undo/restore"
	"ambit/internal/host/undo/saved"
)

const maxRows = 40

// A Reversal tells people what an undo or a redo did, or would do.
type Reversal struct {
	Redone bool   // it was a redo
	Prompt string // the first words of the turn's prompt
	// Files are the first few that were restored. A folder stands for what is in it. Count takes in all.
	Files []FileChange
	Count int
	Left  []FileChange // each that was not restored, and why
	// Lasting is what the turn did besides, which no undo takes back.
	Lasting []string
	Over    bool // the next undo goes on to another turn
}

// A FileChange is a file, and what there is to say of it.
type FileChange struct{ Name, What string }

// Describe words a plan that has not been carried out.
func (h History) Describe(plan Plan) Reversal {
	r := h.tell(plan, false)
	r.Files, r.Count = h.rows(plan.Steps, func(a restore.Action) string { return string(a) })
	return r
}

// tell words what came of a plan.
func (h History) tell(plan Plan, applied bool) Reversal {
	r := Reversal{Redone: plan.Redo, Prompt: plan.Prompt, Lasting: plan.Lasting}
	if plan.Gone && len(plan.Steps) == 0 {
		r.Left = []FileChange{{"all of its files", saved.ErrGone.Error()}}
	} else if plan.Gone {
		r.Left = []FileChange{{"its earlier changes", saved.ErrGone.Error()}}
	}
	for _, s := range plan.Steps {
		if s.Obstacle != "" {
			why := strings.TrimSuffix(string(s.Obstacle)+": "+s.Detail, ": ")
			r.Left = append(r.Left, FileChange{h.nameOf(s), why})
		} else if s.Separate {
			r.Left = append(r.Left, FileChange{"the other names of " + h.nameOf(s), s.Detail})
		}
	}
	if applied {
		r.Files, r.Count = h.rows(plan.Steps, pastOf)
	}
	return r
}

func pastOf(a restore.Action) string {
	return cmp.Or(map[restore.Action]string{
		restore.Remove: "removed", restore.Recreate: "recreated", restore.MoveBack: "moved back",
		restore.Rewrite: "restored",
	}[a], string(a))
}

func (h History) nameOf(s restore.Step) string {
	if s.Folder {
		return h.Short(string(s.Path)) + "/"
	}
	return h.Short(string(s.Path))
}

// rows relies on a folder's step coming before those of its entries.
func (h History) rows(steps []restore.Step, verb func(restore.Action) string) (rows []FileChange, count int) {
	type group struct {
		restore.Step
		inside int
	}
	var groups []*group
	holders, movedBack := map[string]*group{}, map[saved.Path]bool{}
	for _, s := range steps {
		if s.Obstacle != "" {
			continue
		}
		if count++; s.Action == restore.MoveBack {
			movedBack[s.Path] = true
		}
		g := holders[path.Dir(string(s.Path))]
		if g != nil && g.Action == s.Action && s.Action != restore.MoveBack && !s.Separate {
			g.inside++
		} else {
			g = &group{Step: s}
			groups = append(groups, g)
		}
		if s.Folder {
			holders[string(s.Path)] = g
		}
	}
	shown := 0
	for _, g := range groups[:min(len(groups), maxRows)] {
		what := verb(g.Action)
		switch {
		case g.Action == restore.MoveBack:
			what += " from " + h.Short(string(g.From))
		case g.Action == restore.Reset:
			what += " mode, owner, time or attributes"
		case g.Separate:
			what += " as a copy"
		case g.Action == restore.Remove && movedBack[g.Path]:
			what += " the newer file of this name"
		}
		if shown += 1 + g.inside; g.inside > 0 {
			what += fmt.Sprintf(", with %d inside", g.inside)
		}
		rows = append(rows, FileChange{h.nameOf(g.Step), what})
	}
	if shown < count {
		rows = append(rows, FileChange{"…", fmt.Sprintf("and %d more", count-shown)})
	}
	return rows, count
}

// Counts sums it up in a few words.
func (r Reversal) Counts() string {
	text := english.Plural(r.Count, "file", "") + " restored"
	if len(r.Left) > 0 {
		text += fmt.Sprintf(", %d not", len(r.Left))
	}
	return text
}

// Few returns the first of a list, and says how many more there are.
func Few(files []FileChange) []FileChange {
	if len(files) <= maxRows {
		return files
	}
	return append(files[:maxRows:maxRows], FileChange{"…", fmt.Sprintf("and %d more", len(files)-maxRows)})
}

// Lines puts each file on a line.
func Lines(files []FileChange) string {
	var b strings.Builder
	for _, f := range files {
		fmt.Fprintf(&b, "%s: %s\n", strings.ReplaceAll(f.Name, "\n", `\n`), f.What)
	}
	return b.String()
}

func (r Reversal) listing() string {
	text := Lines(r.Files)
	if len(r.Left) > 0 {
		text += "Not restored:\n" + Lines(Few(r.Left))
	}
	return text
}

// ForModel tells the model what became of its changes.
func (r Reversal) ForModel() string {
	text := fmt.Sprintf("The user undid your changes for %q. Do not make them again unless asked.\n", r.Prompt)
	if r.Redone {
		text = fmt.Sprintf("The user put back your changes for %q, which had been undone.\n", r.Prompt)
	}
	if text += r.listing(); len(r.Lasting) > 0 {
		text += "Not taken back: " + strings.Join(r.Lasting, "; ")
	}
	return strings.TrimSpace(text)
}
