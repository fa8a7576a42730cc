package config

import (
	"strconv"
	"strings"
)

// Compaction says when a long conversation is summarised.
type Compaction struct {
	Auto     bool    `key:"auto"`
	Reserved Reserve `key:"reserved,buffer"`
}

// A Reserve is the part of the window to keep free. At most one field is set, and none means the default.
type Reserve struct {
	Tokens  int
	Percent float64
}

func (r *Reserve) read(d *decoder, n *node) {
	const want = `a number of tokens, or a share of the window from "1%" to "99%"`
	if !d.is(n, scalar, want) {
		return
	}
	digits, isShare := strings.CutSuffix(strings.TrimSpace(d.text(n)), "%")
	if !isShare {
		*r = Reserve{Tokens: int(d.number(n, true))}
		return
	}
	percent, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if inRange := percent >= 1 && percent < 100; err != nil || !inRange {
		d.fail(n.line, "%s must be %s, not %s", d.where(), want, n)
		return
	}
	*r = Reserve{Percent: percent}
}
