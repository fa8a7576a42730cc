package tool

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"ambit/internal/text"
)

// clip shortens s to about size bytes, between characters.
func clip(s string, size int) string { return text.Shorten(s, size, "...") }

// count is n with its noun: "1 line", "2 matches".
func count[N int | int64](n N, noun string) string {
	return fmt.Sprintf("%d %s", n, english.PluralWord(int(n), noun, ""))
}

func byteSize(n int64) string {
	if n < 1<<10 {
		return count(n, "byte")
	}
	size, units := float64(n)/(1<<10), "KMGT"
	for size >= 1<<10 && len(units) > 1 {
		size, units = size/(1<<10), units[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", size), ".0") + " " + units[:1] + "iB"
}
