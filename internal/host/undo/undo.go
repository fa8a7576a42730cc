package undo

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/rootfile"
	"ambit/internal/host/tool"
	"ambit/internal/policy/effect"
	"ambit/internal/record/store"
	"ambit/internal/text/hint"
)

const maxRestored = 16 << 20 // what the edit tools can write

// A History is the turns of one session that changed files.
type History struct {
	Store   *store.Store
	Session string
	Rescue  safefile.Rescue
	// Short names a file for people.
	Short func(path string) string
	// CheckRead fails if a rule denies reading the file. Its content is then neither shown nor logged.
	CheckRead func(path string) error
	// Sudo gives a call its way to root's files.
	Sudo func(tool.Pass) rootfile.Sudo

	root *rootAccess // of the reversal that is under way
}

// A Gate judges plan as a call of the tool "undo" or "redo", and runs it if that is allowed.
type Gate func(ctx context.Context, toolName string, plan *tool.Plan) error

// A Reversal tells what an undo or a redo did.
type Reversal struct {
	Redone bool   // it was a redo
	Prompt string // the first words of the turn's prompt
	Files  []FileChange
	// Beyond are files that the turn's commands changed, of which there is no copy.
	Beyond []string
}

// A FileChange is a file that an undo or a redo changed.
type FileChange struct{ Name, What string }

// A span is one file's way through a turn.
type span struct {
	path           string
	before         safefile.Content
	last           transcript.Change
	changedBetween bool // by something else, between two of the edits
}

// A swap takes a file from what it holds now to other content.
type swap struct {
	path     string
	from, to safefile.Content
}

// Undo takes back the edits of the last turn that changed files: all of them, or none.
func (h History) Undo(ctx context.Context, gate Gate) (Reversal, error) {
	turns, err := h.Store.Turns(ctx, h.Session)
	if err != nil {
		return Reversal{}, err
	}
	for _, turn := range slices.Backward(turns) {
		if turn.State == store.Applied {
			return h.reverse(ctx, gate, turn, store.Undone)
		}
	}
	return Reversal{}, hint.With(errors.New("there is nothing to undo"),
		"Undo restores what the agent's edit tools changed in this session.")
}

// Redo reverses the last Undo, unless a turn has changed files since.
func (h History) Redo(ctx context.Context, gate Gate) (Reversal, error) {
	turns, err := h.Store.Turns(ctx, h.Session)
	if err != nil {
		return Reversal{}, err
	}
	for _, turn := range turns {
		if turn.State == store.Undone {
			return h.reverse(ctx, gate, turn, store.Applied)
		}
	}
	return Reversal{}, hint.With(errors.New("there is nothing to redo"),
		"Redo reverses an undo, until a later turn changes files.")
}

func (h History) reverse(ctx context.Context, gate Gate, turn store.Turn, state store.TurnState) (Reversal, error) {
	h.root = &rootAccess{reads: map[string]bool{}, changes: map[string]bool{}}
	verb, find := "undo", h.undoSwaps
	if state == store.Applied {
		verb, find = "redo", h.redoSwaps
	}
	spans, err := h.spans(ctx, turn)
	if err != nil {
		return Reversal{}, err
	}
	var swaps []swap
	plan := &tool.Plan{Title: verb + ": " + turn.Prompt}
	for _, span := range spans {
		// The name is judged as it stands: a link that has appeared in it since is never followed.
		path, root := literal(span.path), rootfile.NeededToChange(span.path)
		plan.Effects = append(plan.Effects, effect.Effect{Permission: effect.Edit, Path: path, Root: root})
		if root {
			// The preview shows such a file only if it holds just what an approved edit found or left.
			h.root.changes[span.path], h.root.reads[span.path] = true, rootfile.NeededToRead(path)
			plan.Prepare = func(ctx context.Context, pass tool.Pass) error {
				h.root.sudo = h.Sudo(pass)
				return h.root.sudo.Check(ctx)
			}
		}
	}
	plan.Preview = func() (diff string, err error) {
		swaps, err = find(ctx, turn, spans)
		return h.diffOf(h.readable(swaps)), err
	}
	plan.Run = func(ctx context.Context, _ tool.Pass) (tool.Result, error) {
		return tool.Result{}, h.commit(ctx, turn, state, swaps)
	}
	if err := gate(ctx, verb, plan); err != nil {
		return Reversal{}, fmt.Errorf("cannot %s: %w", verb, err)
	}
	done := Reversal{Redone: state == store.Applied, Prompt: turn.Prompt}
	for _, w := range swaps {
		done.Files = append(done.Files, FileChange{h.Short(w.path), w.what()})
	}
	for _, name := range turn.Changed {
		if !slices.ContainsFunc(spans, func(sp *span) bool { return sp.path == name }) {
			done.Beyond = append(done.Beyond, h.Short(name))
		}
	}
	return done, nil
}

// readable leaves out the files that may not be read, whose content must stay out of the audit log.
func (h History) readable(swaps []swap) []swap {
	return slices.DeleteFunc(slices.Clone(swaps), func(w swap) bool {
		return h.CheckRead(w.path) != nil
	})
}

// ForModel tells the model what became of its edits.
func (r Reversal) ForModel() string {
	var b strings.Builder
	if !r.Redone {
		fmt.Fprintf(&b, "The user undid your edits for %q. Do not make them again unless asked.", r.Prompt)
	} else {
		fmt.Fprintf(&b, "The user put back your edits for %q, which had been undone.", r.Prompt)
	}
	for _, f := range r.Files {
		fmt.Fprintf(&b, "\n%s: %s", f.Name, f.What)
	}
	if len(r.Beyond) > 0 && !r.Redone {
		b.WriteString("\nWhat commands changed stays changed: " + strings.Join(r.Beyond, ", "))
	}
	return b.String()
}

func (h History) spans(ctx context.Context, turn store.Turn) ([]*span, error) {
	changes, err := h.Store.Changes(ctx, h.Session, turn.Message)
	var spans []*span
	byPath := map[string]*span{}
	for _, c := range changes {
		sp := byPath[c.Path]
		if sp == nil {
			sp = &span{path: c.Path, before: oldOf(c)}
			spans, byPath[c.Path] = append(spans, sp), sp
		} else if !sp.endsWith(oldOf(c)) {
			sp.changedBetween = true
		}
		sp.last = c
	}
	return spans, err
}

func oldOf(c transcript.Change) safefile.Content {
	return safefile.Content{Exists: c.Existed, Data: c.Old}
}

// endsWith reports whether now is what the last edit left. A copy is saved before its write, which can still fail.
func (sp *span) endsWith(now safefile.Content) bool {
	return now.Exists && sha256.Sum256(now.Data) == sp.last.NewHash || same(now, oldOf(sp.last))
}

func same(a, b safefile.Content) bool { return a.Exists == b.Exists && bytes.Equal(a.Data, b.Data) }

// undoSwaps passes over a file that is as it was already, so an undo that a crash cut short can be repeated.
func (h History) undoSwaps(ctx context.Context, turn store.Turn, spans []*span) ([]swap, error) {
	var swaps []swap
	var later []string
	for _, sp := range spans {
		now, err := h.load(ctx, sp.path)
		switch {
		case err != nil:
			return nil, h.unrestorable(sp.path, err)
		case same(now, sp.before):
		case sp.endsWith(now) && (!sp.changedBetween || slices.Contains(turn.Changed, sp.path)):
			swaps = append(swaps, swap{sp.path, now, sp.before})
		default:
			later = append(later, h.Short(sp.path))
		}
	}
	return swaps, changedSince(later, "the agent edited it")
}

func (h History) redoSwaps(ctx context.Context, turn store.Turn, spans []*span) ([]swap, error) {
	copies, err := h.Store.RedoCopies(ctx, h.Session, turn.Message)
	if err != nil {
		return nil, err
	}
	after := map[string]safefile.Content{}
	for _, c := range copies {
		after[c.Path] = oldOf(c)
	}
	var swaps []swap
	var later []string
	for _, sp := range spans {
		to, undone := after[sp.path]
		if !undone {
			continue
		}
		now, err := h.load(ctx, sp.path)
		switch {
		case err != nil:
			return nil, h.unrestorable(sp.path, err)
		case same(now, to):
		case same(now, sp.before):
			swaps = append(swaps, swap{sp.path, now, to})
		default:
			later = append(later, h.Short(sp.path))
		}
	}
	return swaps, changedSince(later, "the undo")
}

func changedSince(names []string, when string) error {
	if len(names) == 0 {
		return nil
	}
	err := fmt.Errorf("%s changed after %s, and that change would be lost", strings.Join(names, ", "), when)
	return hint.With(err,
		"No file was touched. /diff shows how they stand; take the later change back, then try again.")
}

func (h History) unrestorable(path string, err error) error {
	return hint.With(fmt.Errorf("%s: %w", h.Short(path), err),
		"No file was changed. Check it with ls -l, then try again.")
}

// commit makes all the swaps and marks the turn, or takes back those that it made.
func (h History) commit(ctx context.Context, turn store.Turn, state store.TurnState, swaps []swap) error {
	for _, w := range swaps {
		if state != store.Undone {
			break
		}
		kept := transcript.Change{
			Path: w.path, Existed: w.from.Exists, Old: w.from.Data, NewHash: sha256.Sum256(w.to.Data),
		}
		if err := h.Store.SaveRedo(ctx, h.Session, turn.Message, kept); err != nil {
			return err
		}
	}
	// Removals come last, since putting a file back would not restore its mode.
	ordered := slices.Concat(
		slices.DeleteFunc(slices.Clone(swaps), func(w swap) bool { return !w.to.Exists }),
		slices.DeleteFunc(slices.Clone(swaps), func(w swap) bool { return w.to.Exists }))
	for i, w := range ordered {
		if err := h.apply(ctx, w); err != nil {
			return h.rollBack(ctx, ordered[:i], h.unrestorable(w.path, err))
		}
	}
	if err := h.Store.MarkTurn(ctx, h.Session, turn.Message, state); err != nil {
		return h.rollBack(ctx, ordered, err)
	}
	return nil
}

func (h History) rollBack(ctx context.Context, made []swap, cause error) error {
	for _, w := range slices.Backward(made) {
		if err := h.apply(ctx, swap{w.path, w.to, w.from}); err != nil {
			cause = fmt.Errorf("%w; %s was already changed, and could not be put back: %w", cause, h.Short(w.path), err)
			cause = hint.With(cause, "Both versions are saved. Remove the cause and try again to finish.")
		}
	}
	return cause
}

func (w swap) what() string {
	switch {
	case !w.to.Exists:
		return "removed"
	case !w.from.Exists:
		return "created"
	}
	return "restored"
}
