package tool

import (
	"fmt"
	"path"
	"strings"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/undo/saved"
	"ambit/internal/text/printable"
)

const (
	namedChanges = 3
	// largeSaved is the size from which it matters that deleting has freed no space yet.
	largeSaved = 32 << 20
)

// describeChanges says in a line or two what a command did to files, or returns "".
func describeChanges(s saved.Summary, short func(string) string) string {
	name := func(p saved.Path) string { return printable.Line(printable.Bytes(short(string(p)))) }
	var groups, lines []string
	for i, g := range []saved.Group{s.Deleted, s.Changed, s.Moved, s.Created} {
		if g.Count > 0 {
			groups = append(groups, []string{"deleted ", "changed ", "moved ", "created "}[i]+describeGroup(g, name))
		}
	}
	if len(groups) > 0 {
		lines = append(lines, "Files: "+strings.Join(groups, "; "))
	}
	if len(s.Unsaved) > 0 {
		first, more := s.Unsaved[0], ""
		if s.UnsavedCount > 1 {
			more = fmt.Sprintf(" and %d more", s.UnsavedCount-1)
		}
		lines = append(lines, "Cannot be undone: "+name(first.Path)+more+", as "+string(first.Reason))
	}
	if s.Bytes >= largeSaved {
		lines = append(lines, "Kept for undo, so not yet free on the disk: "+byteSize(s.Bytes))
	}
	return strings.Join(lines, "\n")
}

func describeGroup(g saved.Group, name func(saved.Path) string) string {
	listed := map[string]bool{}
	var outermost []string
	for _, p := range g.Names {
		if listed[string(p)] = true; !listed[path.Dir(string(p))] {
			outermost = append(outermost, name(p))
		}
	}
	shown, where := outermost[:min(len(outermost), namedChanges)], name(g.Where)
	switch {
	case g.Count == len(outermost) && g.Count <= namedChanges:
		return strings.Join(shown, ", ")
	case g.Count <= len(g.Names) && len(outermost) == 1:
		return fmt.Sprintf("%s with %d inside", shown[0], g.Count-1)
	case g.Count > len(g.Names) || len(outermost) > namedChanges:
		shown = append(shown, "…")
	}
	if where == "." || where == "/" {
		return fmt.Sprintf("%d (%s)", g.Count, strings.Join(shown, ", "))
	}
	for i := range shown {
		shown[i] = strings.TrimPrefix(shown[i], where+"/")
	}
	return fmt.Sprintf("%d under %s (%s)", g.Count, where, strings.Join(shown, ", "))
}

func withChanges(output, changes string) string {
	if changes == "" {
		return output
	}
	return joinLines(output, changes)
}

// ownOutput is the output without what ambit has added about changes and refusals.
func (r Result) ownOutput() string {
	return transcript.Call{Output: r.Output, Display: r.Display}.OwnOutput()
}
