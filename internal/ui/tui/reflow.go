package tui

import (
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"ambit/internal/ui/tui/paint"
)

// A reflow makes up for what a narrower window does to the live lines. A terminal that wraps them anew
// pushes the cursor down, and Bubble Tea would then draw from too low, and leave their start behind.
type reflow struct {
	rewraps bool     // the terminal is known to; on any other, climbing would erase finished lines
	lines   []string // the live lines, down to the cursor's
	column  int      // the cursor's
	wiped   time.Time
}

func rewraps(term string) bool {
	return strings.HasPrefix(term, "tmux") || strings.HasPrefix(term, "screen")
}

// wipe notes that the live lines are about to be drawn afresh.
func (r *reflow) wipe() { r.wiped = time.Now() }

// climb returns what moves the cursor back to the row where Bubble Tea believes it to be. In doubt it climbs less.
func (r *reflow) climb(width int) string {
	defer r.wipe()
	const frames = 50 * time.Millisecond // until then, the lines may not be on the screen
	if !r.rewraps || time.Since(r.wiped) < frames {
		return ""
	}
	rows := 0
	for i, line := range r.lines {
		if line = strings.TrimRight(strip(line), " "); i == len(r.lines)-1 {
			line = ansi.Truncate(line, r.column+1, "")
		}
		rows += len(paint.Break(line, width)) - 1
	}
	if rows == 0 {
		return ""
	}
	return ansi.CursorUp(rows)
}
