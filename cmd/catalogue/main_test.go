package main

import (
	"strings"
	"testing"
)

func TestGenerate(t *testing.T) {
	const usable = `"capabilities": {"tools": {"supported": true}},
		"api": {"responses": {"base_url": "https://p.test"}}`
	const catalogue = `{"other": {}, "p": {"models": {
		"b": {"type": "chat", "limit": {"context": 400, "input": 272}, ` + usable + `},
		"a": {"type": "chat", "limit": {"context": 100}, ` + usable + `},
		"painter": {"type": "image", "limit": {"context": 100}, ` + usable + `}}}}`
	table, err := generate(strings.NewReader(catalogue), []string{"p"})
	const rows = "\np\t@responses\thttps://p.test\np\ta\t100\tresponses\np\tb\t272\tresponses\n"
	if err != nil || !strings.HasSuffix(table, rows) || !strings.Contains(table, "models.dev") {
		t.Errorf("%v\n%s", err, table)
	}
	for _, input := range []string{"", "<html>", `{"p": {"models": {"a": {"tool_call": true}}}}`} {
		if _, err := generate(strings.NewReader(input), []string{"p"}); err == nil {
			t.Errorf("%q gave a table", input)
		}
	}
}
