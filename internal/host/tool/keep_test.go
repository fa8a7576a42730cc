package tool_test

import (
	"os"
	"strings"
	"testing"

	"ambit/internal/host/tool"
)

func TestKeptFilesCountTowardsTheLimit(t *testing.T) {
	w := &tool.Workspace{OutputDir: t.TempDir()}
	for range 1010 {
		if _, err := w.Keep("../a b.png", []byte("x")); err != nil {
			t.Fatal(err)
		}
	}
	if kept, _ := os.ReadDir(w.OutputDir); len(kept) != 1000 || !strings.HasSuffix(kept[0].Name(), "-.._a_b.png") {
		t.Errorf("%d files are kept, such as %v", len(kept), kept[0])
	}
}
