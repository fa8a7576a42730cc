package text

import (
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A Tolerance says how near a word must be to a known one to count as a typing mistake for it.
type Tolerance int

const (
	// Strict is for places where an unknown word may be meant, such as a config's keys. It ignores case.
	Strict Tolerance = iota
	// Loose is for a name typed at a prompt. It also takes the start of a name, and two edits of a short one.
	Loose
)

const tooFar = math.MaxInt

// Nearest returns the known word that was most likely meant by word, or "". Of equally near ones, the first wins.
func Nearest(word string, known []string, tolerance Tolerance) string {
	costOf := strictCost
	if tolerance == Loose {
		costOf = looseCost
	}
	best, least := "", tooFar
	for _, candidate := range known {
		if cost := costOf(word, candidate); cost < least {
			best, least = candidate, cost
		}
	}
	return best
}

func strictCost(word, candidate string) int {
	word, candidate = strings.ToLower(strings.TrimSpace(word)), strings.ToLower(candidate)
	if len(word) > len(candidate)+2 {
		return tooFar
	}
	edits := levenshtein.ComputeDistance(word, candidate)
	switch {
	case edits <= 2 && sameLetters(word, candidate): // Swapped letters are the likeliest slip.
		return edits
	case edits == 1, edits == 2 && len(candidate) > 6: // Two edits turn most short words into other real words.
		return 2 + edits
	}
	return tooFar
}

func looseCost(word, candidate string) int {
	if strings.HasPrefix(candidate, word) {
		return 1
	}
	edits := levenshtein.ComputeDistance(word, candidate)
	if edits < 2 || edits == 2 && len(word) > 3 {
		return edits
	}
	return tooFar
}

func sameLetters(a, b string) bool {
	return slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b))))
}
