package policy

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ambit/internal/policy/shell"
)

func drawn(t *rapid.T, alphabet, label string) string {
	return rapid.StringOfN(rapid.RuneFrom([]rune(alphabet)), 0, 9, -1).Draw(t, label)
}

// reference is the definition of matching, as a regular expression.
func reference(pattern, s string) bool {
	tail := ""
	if bare, ok := strings.CutSuffix(pattern, " *"); ok {
		pattern, tail = bare, "( .*)?"
	}
	expression := strings.NewReplacer(`\*`, ".*", `\?`, `[^\x00]`).Replace(regexp.QuoteMeta(pattern))
	return regexp.MustCompile(`(?s)^` + expression + tail + `$`).MatchString(s)
}

func TestMatchAgreesWithItsDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			pattern, s := drawn(t, "ab/é **?", "pattern"), drawn(t, "aab/é \n\x00", "text")
			if got, want := Match(pattern, s), reference(pattern, s); got != want {
				t.Fatalf("Match(%q, %q) = %v", pattern, s, got)
			}
		}
	})
}

// An allow that takes in an unknown argument must take in every value of it,
// and a deny that takes in some value must be seen as possible.
func TestUnknownTextIsSound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			pattern, vague := drawn(t, "ab **?", "pattern"), drawn(t, "ab \x00", "text")
			actual := strings.ReplaceAll(vague, shell.Unknown, drawn(t, "ab ", "value"))
			if Match(pattern, vague) && !Match(pattern, actual) || Match(pattern, actual) && !mayMatch(pattern, vague) {
				t.Fatalf("pattern %q, text %q, run as %q", pattern, vague, actual)
			}
		}
	})
}

func FuzzMatch(f *testing.F) {
	f.Add("git *", "git")
	f.Add("*?é*/", "aé//")
	f.Fuzz(func(t *testing.T, pattern, s string) {
		if strings.ContainsRune(pattern+"."+s, '\uFFFD') || strings.Contains(pattern, `\`) || len(pattern) > 100 {
			t.Skip()
		}
		if got, want := Match(pattern, s), reference(pattern, s); got != want {
			t.Fatalf("Match(%q, %q) = %v", pattern, s, got)
		}
	})
}
