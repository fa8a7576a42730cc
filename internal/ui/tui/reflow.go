package tui

import (
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"ambit/internal/ui/tui/paint"
)

// A reflow corrects the cursor after the window has narrowed. A terminal that wraps the live lines again pushes the
// cursor down. Bubble Tea would then draw from too low, and leave their first rows on the screen.
type reflow struct {
	// rewraps is set if the terminal is known to wrap lines again. On any other, moving up would erase finished lines.
	rewraps bool
	lines   []string // the live lines, down to the cursor's
	column  int      // the cursor's
	wiped   time.Time
}

func rewraps(term string) bool {
	return strings.HasPrefix(term, "tmux") || strings.HasPrefix(term, "screen")
}

// wipe notes that the live lines are about to be drawn afresh.
func (r *reflow) wipe() { r.wiped = time.Now() }

// cursorUp returns the sequence that moves the cursor back to the row where Bubble Tea believes it to be. In doubt it
// moves fewer rows.
func (r *reflow) cursorUp(width int) string {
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
