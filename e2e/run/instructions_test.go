package run

import (
	"fmt"
	"strings"
	"testing"

	"ambit/internal/testkit"
)

func TestInstructionsThatAreLeftOutAreNamed(t *testing.T) {
	h := testkit.NewHost(t, `{"instructions": ["absent.md", "https://example.com/rules.md", "rules/*.md"]}`)
	h.Write("AGENTS.md", strings.Repeat("Be careful.\n", 30_000))
	for i := range 101 {
		h.Write(fmt.Sprintf("rules/%03d.md", i), "A rule.")
	}
	said := h.Run("run", "go").Stderr
	for _, want := range []string{"at most 256 KB", "past the limit of 100", "does not fetch instructions"} {
		testkit.Contains(t, said, want)
	}
	if strings.Contains(said, "absent.md") {
		t.Errorf("a pattern that matches nothing is no loss: %s", said)
	}
}
