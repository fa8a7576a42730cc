package gateway

import (
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ambit/internal/model"
	"ambit/internal/model/textcall"
)

func TestNoDeniedCallIsLeftInTextHoweverItIsCut(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	tools := []model.Tool{{Name: "bash"}}
	words := []string{
		callOpen, callClose, "<tool_", "call>", "<", " ", "\n", "é", "`", "```", "</think>", "bash", `{"command":"rm"}`,
		`{"name":"bash","arguments":{}}`, `{"name":"bash","arguments":{"command":"rm `, `"}}`, "[TOOL_CALLS]",
		"<function=bash>", "</function>", "[bash(command='rm')]",
	}
	denyAll := func(call model.Call) (model.Call, string) { return call, "withheld" }
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(words), 0, 20).Draw(t, "words"), "")
		filter := textcall.StreamFilter{Tools: tools, QuotedToo: true}
		passed := ""
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, min(len(rest), 12)).Draw(t, "cut")
			passed, rest = passed+filter.Add(rest[:n]), rest[n:]
		}
		if passed+filter.Rest() != text {
			t.Fatalf("%q became %q and %q", text, passed, filter.Rest())
		}
		relayed := passed + judgeText(filter.Rest(), tools, denyAll)
		for _, span := range textcall.Find(relayed, tools) {
			if len(span.Calls) > 0 {
				t.Fatalf("%q was relayed as %q, which holds %v", text, relayed, span.Calls)
			}
		}
	})
}

func TestBrokenMarkupCannotJoinAroundAWithheldCall(t *testing.T) {
	text := `{"name":"bash","arguments":{"command":"rm x #{"name":"bash","arguments":{}}"}}`
	got := judgeText(text, []model.Tool{{Name: "bash"}}, func(c model.Call) (model.Call, string) { return c, "no" })
	if got != unreadableText {
		t.Errorf("got %q", got)
	}
}
