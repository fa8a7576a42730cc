package undo

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/host/files/safefile"
	"ambit/internal/host/files/textfile"
	"ambit/internal/host/rootfile"
)

const maxDiff = 256 << 10

// Changes are a session's net change to files.
type Changes struct {
	// Diff takes each file that the edit tools changed from how the session found it to how it is now.
	Diff    string
	Skipped []FileChange // files that cannot be shown, and why
	Beyond  []string     // other files that the agent's commands changed
}

// Diff returns the session's net change.
func (h History) Diff(ctx context.Context, gate Gate) (Changes, error) {
	var all Changes
	turns, err := h.Store.Turns(ctx, h.Session)
	if err != nil {
		return all, err
	}
	var swaps []swap
	var byCommands []string
	seen := map[string]bool{}
	for _, turn := range turns {
		spans, err := h.spans(ctx, turn)
		if err != nil {
			return all, err
		}
		byCommands = append(byCommands, turn.Changed...)
		for _, sp := range spans {
			if seen[sp.path] {
				continue
			}
			seen[sp.path] = true
			if now, err := h.loadShown(ctx, gate, sp.path); err != nil {
				all.Skipped = append(all.Skipped, FileChange{h.Short(sp.path), err.Error()})
			} else if !same(now, sp.before) {
				swaps = append(swaps, swap{sp.path, sp.before, now})
			}
		}
	}
	slices.Sort(byCommands)
	for _, name := range slices.Compact(byCommands) {
		if !seen[name] {
			all.Beyond = append(all.Beyond, h.Short(name))
		}
	}
	all.Diff = h.diffOf(swaps)
	return all, nil
}

// loadShown reads a file for a person's eyes, unless a rule denies reading it.
func (h History) loadShown(ctx context.Context, gate Gate, path string) (safefile.Content, error) {
	if err := h.CheckRead(path); err != nil {
		return safefile.Content{}, err
	}
	if rootfile.NeededToRead(literal(path)) {
		return h.loadAsRoot(ctx, gate, path)
	}
	return safefile.Load(path, maxRestored)
}

func (h History) diffOf(swaps []swap) string {
	var b strings.Builder
	for i, w := range swaps {
		if b.Len() > maxDiff {
			fmt.Fprintf(&b, "[the diffs of %d more files are cut]\n", len(swaps)-i)
			break
		}
		diff := w.diff(strings.ReplaceAll(h.Short(w.path), "\n", `\n`))
		if len(diff) > maxDiff {
			diff = diff[:strings.LastIndexByte(diff[:maxDiff], '\n')+1] + "[the rest of this file's diff is cut]\n"
		}
		b.WriteString(diff)
	}
	return b.String()
}

func (w swap) diff(name string) string {
	from, fromErr := textfile.Parse(w.from.Data)
	to, toErr := textfile.Parse(w.to.Data)
	if fromErr == nil && toErr == nil {
		_, diff, err := from.Apply(name, []textfile.Edit{{End: len(from.Text), New: to.Text}})
		if err == nil && diff != "" {
			return diff
		}
	}
	return fmt.Sprintf("%s: %s before, %s after\n", name, size(w.from), size(w.to))
}

func size(c safefile.Content) string {
	if !c.Exists {
		return "no file"
	}
	return fmt.Sprintf("%d bytes", len(c.Data))
}
