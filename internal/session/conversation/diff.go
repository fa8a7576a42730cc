package conversation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/files/textfile"
	"ambit/internal/host/gate"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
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
func (s *Session) Diff(ctx context.Context) (Changes, error) {
	var net Changes
	turns, err := s.app.Store.Turns(ctx, s.loop.Session)
	if err != nil {
		return net, err
	}
	var swaps []swap
	var byCommands []string
	seen := map[string]bool{}
	for _, turn := range turns {
		spans, err := s.spans(ctx, turn)
		if err != nil {
			return net, err
		}
		byCommands = append(byCommands, turn.Changed...)
		for _, sp := range spans {
			if seen[sp.path] {
				continue
			}
			seen[sp.path] = true
			if now, err := s.loadShown(sp.path); err != nil {
				net.Skipped = append(net.Skipped, FileChange{s.Short(sp.path), err.Error()})
			} else if !same(now, sp.before) {
				swaps = append(swaps, swap{sp.path, sp.before, now})
			}
		}
	}
	slices.Sort(byCommands)
	for _, name := range slices.Compact(byCommands) {
		if !seen[name] {
			net.Beyond = append(net.Beyond, s.Short(name))
		}
	}
	net.Diff = s.diffOf(swaps)
	return net, nil
}

// loadShown reads a file for a person's eyes, unless a rule denies reading it.
func (s *Session) loadShown(path string) (safefile.Content, error) {
	verdicts, err := gate.Judge(s.Policy(), effect.Effect{Permission: effect.Read, Path: fspath.Path{Typed: path, Real: path}})
	if err != nil {
		return safefile.Content{}, err
	}
	if denies := verdicts.With(policy.Deny); len(denies) > 0 {
		return safefile.Content{}, fmt.Errorf("reading it is denied by %s", denies[0].Because())
	}
	return safefile.Load(path, maxRestored)
}

func (s *Session) diffOf(swaps []swap) string {
	var b strings.Builder
	for i, w := range swaps {
		if b.Len() > maxDiff {
			fmt.Fprintf(&b, "[the diffs of %d more files are cut]\n", len(swaps)-i)
			break
		}
		diff := w.diff(strings.ReplaceAll(s.Short(w.path), "\n", `\n`))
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
		if _, diff, err := from.Apply(name, []textfile.Edit{{End: len(from.Text), New: to.Text}}); err == nil && diff != "" {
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
