package conversation

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/policy/effect"
	"ambit/internal/record/store"
	"ambit/internal/text/hint"
)

const maxRestored = 16 << 20 // what the edit tools can write

// A Reversal tells what an undo or a redo did.
type Reversal struct {
	Prompt string // the first words of the turn's prompt
	Files  []FileChange
	// Beyond are files that the turn's commands changed, of which there is no copy.
	Beyond []string
}

// A FileChange is a file that an undo or a redo changed.
type FileChange struct{ Name, What string }

// A span is one file's way through a turn.
type span struct {
	path          string
	before        safefile.Content
	last          transcript.Change
	changedAmidst bool // by something else, between two of the edits
}

// A swap takes a file from what it holds now to other content.
type swap struct {
	path     string
	from, to safefile.Content
}

// Undo takes back the edits of the last turn that changed files: all of them, or none.
func (s *Session) Undo(ctx context.Context, author string) (Reversal, error) {
	turns, err := s.app.Store.Turns(ctx, s.loop.Session)
	if err != nil {
		return Reversal{}, err
	}
	for _, turn := range slices.Backward(turns) {
		if turn.State == store.Applied {
			return s.reverse(ctx, author, turn, store.Undone)
		}
	}
	return Reversal{}, hint.With(errors.New("there is nothing to undo"), "Undo restores what the agent's edit tools changed in this session.")
}

// Redo reverses the last Undo, unless a turn has changed files since.
func (s *Session) Redo(ctx context.Context, author string) (Reversal, error) {
	turns, err := s.app.Store.Turns(ctx, s.loop.Session)
	if err != nil {
		return Reversal{}, err
	}
	for _, turn := range turns {
		if turn.State == store.Undone {
			return s.reverse(ctx, author, turn, store.Applied)
		}
	}
	return Reversal{}, hint.With(errors.New("there is nothing to redo"), "Redo reverses an undo, until a later turn changes files.")
}

func (s *Session) reverse(ctx context.Context, author string, turn store.Turn, state store.TurnState) (Reversal, error) {
	verb, find := "undo", s.undoSwaps
	if state == store.Applied {
		verb, find = "redo", s.redoSwaps
	}
	spans, err := s.spans(ctx, turn)
	if err != nil {
		return Reversal{}, err
	}
	var swaps []swap
	plan := &tool.Plan{Title: verb + ": " + turn.Prompt}
	for _, span := range spans {
		// The name is judged as it stands: a link that has appeared in it since is never followed.
		plan.Effects = append(plan.Effects, effect.Effect{Permission: effect.Edit, Path: fspath.Path{Typed: span.path, Real: span.path}})
	}
	plan.Preview = func() (diff string, err error) {
		swaps, err = find(ctx, turn, spans)
		return s.diffOf(s.readable(swaps)), err
	}
	plan.Run = func(ctx context.Context, _ tool.Pass) (tool.Result, error) {
		return tool.Result{}, s.commit(ctx, turn, state, swaps)
	}
	if _, err := s.gate.Run(ctx, s.personsCall(author, verb, plan.Title), plan); err != nil {
		return Reversal{}, fmt.Errorf("cannot %s: %w", verb, err)
	}
	done := Reversal{Prompt: turn.Prompt}
	for _, w := range swaps {
		done.Files = append(done.Files, FileChange{s.Short(w.path), w.what()})
	}
	for _, name := range turn.Changed {
		if !slices.ContainsFunc(spans, func(sp *span) bool { return sp.path == name }) {
			done.Beyond = append(done.Beyond, s.Short(name))
		}
	}
	if len(done.Files) == 0 {
		return done, nil
	}
	defer s.measure()
	return done, s.loop.Tell(ctx, done.forModel(state))
}

// readable leaves out the files that may not be read, whose content must stay out of the audit log.
func (s *Session) readable(swaps []swap) []swap {
	return slices.DeleteFunc(slices.Clone(swaps), func(w swap) bool {
		return s.unreadable(fspath.Path{Typed: w.path, Real: w.path})
	})
}

func (s *Session) personsCall(author, toolName, input string) gate.Call {
	r := s.current.Load()
	return gate.Call{Session: r.session, Agent: r.Name, ID: transcript.NewID("call"), Tool: toolName, Input: input, Policy: s.profile(r).Policy, Author: author}
}

func (r Reversal) forModel(state store.TurnState) string {
	var b strings.Builder
	if state == store.Undone {
		fmt.Fprintf(&b, "The user undid your edits for %q. Do not make them again unless asked.", r.Prompt)
	} else {
		fmt.Fprintf(&b, "The user put back your edits for %q, which had been undone.", r.Prompt)
	}
	for _, f := range r.Files {
		fmt.Fprintf(&b, "\n%s: %s", f.Name, f.What)
	}
	if len(r.Beyond) > 0 && state == store.Undone {
		b.WriteString("\nWhat commands changed stays changed: " + strings.Join(r.Beyond, ", "))
	}
	return b.String()
}

func (s *Session) spans(ctx context.Context, turn store.Turn) ([]*span, error) {
	changes, err := s.app.Store.Changes(ctx, s.loop.Session, turn.Message)
	var spans []*span
	byPath := map[string]*span{}
	for _, c := range changes {
		sp := byPath[c.Path]
		if sp == nil {
			sp = &span{path: c.Path, before: oldOf(c)}
			spans, byPath[c.Path] = append(spans, sp), sp
		} else if !sp.endsWith(oldOf(c)) {
			sp.changedAmidst = true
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
func (s *Session) undoSwaps(_ context.Context, turn store.Turn, spans []*span) ([]swap, error) {
	var swaps []swap
	var later []string
	for _, sp := range spans {
		now, err := safefile.Load(sp.path, maxRestored)
		switch {
		case err != nil:
			return nil, s.unrestorable(sp.path, err)
		case same(now, sp.before):
		case sp.endsWith(now) && (!sp.changedAmidst || slices.Contains(turn.Changed, sp.path)):
			swaps = append(swaps, swap{sp.path, now, sp.before})
		default:
			later = append(later, s.Short(sp.path))
		}
	}
	return swaps, changedSince(later, "the agent edited it")
}

func (s *Session) redoSwaps(ctx context.Context, turn store.Turn, spans []*span) ([]swap, error) {
	copies, err := s.app.Store.RedoCopies(ctx, s.loop.Session, turn.Message)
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
		now, err := safefile.Load(sp.path, maxRestored)
		switch {
		case err != nil:
			return nil, s.unrestorable(sp.path, err)
		case same(now, to):
		case same(now, sp.before):
			swaps = append(swaps, swap{sp.path, now, to})
		default:
			later = append(later, s.Short(sp.path))
		}
	}
	return swaps, changedSince(later, "the undo")
}

func changedSince(names []string, when string) error {
	if len(names) == 0 {
		return nil
	}
	return hint.With(fmt.Errorf("%s changed after %s, and that change would be lost", strings.Join(names, ", "), when),
		"No file was touched. /diff shows how they stand; take the later change back, then try again.")
}

func (s *Session) unrestorable(path string, err error) error {
	return hint.With(fmt.Errorf("%s: %w", s.Short(path), err), "No file was changed. Check it with ls -l, then try again.")
}

// commit makes all the swaps and marks the turn, or takes back those that it made.
func (s *Session) commit(ctx context.Context, turn store.Turn, state store.TurnState, swaps []swap) error {
	for _, w := range swaps {
		if state != store.Undone {
			break
		}
		kept := transcript.Change{Path: w.path, Existed: w.from.Exists, Old: w.from.Data, NewHash: sha256.Sum256(w.to.Data)}
		if err := s.app.Store.SaveRedo(ctx, s.loop.Session, turn.Message, kept); err != nil {
			return err
		}
	}
	// Removals come last, since putting a file back would not restore its mode.
	ordered := slices.Concat(
		slices.DeleteFunc(slices.Clone(swaps), func(w swap) bool { return !w.to.Exists }),
		slices.DeleteFunc(slices.Clone(swaps), func(w swap) bool { return w.to.Exists }))
	for i, w := range ordered {
		if err := w.apply(s.app.rescue()); err != nil {
			return s.rollBack(ordered[:i], s.unrestorable(w.path, err))
		}
	}
	if err := s.app.Store.MarkTurn(ctx, s.loop.Session, turn.Message, state); err != nil {
		return s.rollBack(ordered, err)
	}
	return nil
}

func (s *Session) rollBack(made []swap, cause error) error {
	for _, w := range slices.Backward(made) {
		if err := (swap{w.path, w.to, w.from}).apply(s.app.rescue()); err != nil {
			cause = hint.With(fmt.Errorf("%w; %s was already changed, and could not be put back: %w", cause, s.Short(w.path), err),
				"Both versions are saved. Remove the cause and try again to finish.")
		}
	}
	return cause
}

func (w swap) apply(rescue safefile.Rescue) error {
	if w.to.Exists {
		return rescue.WriteUntil(context.Background(), w.path, w.from, w.to.Data, nil)
	}
	dir, err := fspath.Open(filepath.Dir(w.path), unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	now, err := safefile.Load(w.path, maxRestored)
	if err != nil {
		return err
	}
	if !same(now, w.from) {
		return safefile.ErrChanged
	}
	return unix.Unlinkat(int(dir.Fd()), filepath.Base(w.path), 0)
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
