package audit

import (
	"encoding/json"
	"strings"
	"testing"
)

type canaryRedactor struct{}

func (canaryRedactor) Learn(string) {}

func (canaryRedactor) All(texts, _ []*string) int {
	for _, text := range texts {
		*text = strings.ReplaceAll(*text, "canary", "hidden")
	}
	return 0
}

func TestAResultsDiffAndChangesAreRedacted(t *testing.T) {
	files := Files{Count: 1, Names: []string{"canary"}}
	e := Entry{Result: &Result{Diff: "+canary", Changes: &Changes{files, files, files, files, files}}}
	clean, _ := e.redacted(canaryRedactor{})
	text, err := json.Marshal(clean)
	if err != nil || strings.Count(string(text), "hidden") != 6 || files.Names[0] != "canary" {
		t.Errorf("%s, from %v: %v", text, files, err)
	}
}
