package discord

import (
	"flag"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func markdown() *rapid.Generator[string] {
	piece := rapid.SampledFrom([]string{
		"```", "```go\n", "\n```\n", "`", "\n", "\n\n", " ", "!", "É", "😀", strings.Repeat("?", 47),
		strings.Repeat(" ", 60),
	})
	return rapid.Map(rapid.SliceOfN(piece, 0, 120), func(all []string) string { return strings.Join(all, "") })
}

func TestSplittingLosesNothingAndKeepsTheLimits(t *testing.T) {
	words := strings.NewReplacer("`", "", "g", "", "o", "", "\n", "", " ", "")
	rapid.Check(t, func(t *rapid.T) {
		text := markdown().Draw(t, "text")
		messages := split(text, 100)
		for _, m := range messages {
			if Length(m) > 100 || strings.TrimSpace(m) == "" || strings.Count(m, fence)%2 != 0 || !utf8.ValidString(m) {
				t.Fatalf("message %q", m)
			}
		}
		if words.Replace(strings.Join(messages, "")) != words.Replace(text) {
			t.Fatalf("got %q", messages)
		}
	})
}

func TestACutBlockKeepsItsLanguageAndLines(t *testing.T) {
	const line = "  key: value\n"
	got := Split("Look:\n```yaml\n" + strings.Repeat(line, 200) + "```\nDone.")
	if len(got) != 2 || !strings.HasSuffix(got[0], line+fence) || !strings.HasPrefix(got[1], "```yaml\n"+line) ||
		!strings.HasSuffix(got[1], "```\nDone.") {
		t.Errorf("%q", got)
	}
	if got := Split(strings.Repeat("a", MaxContent)); len(got) != 1 {
		t.Errorf("a full message became %d", len(got))
	}
}

func TestABlockCannotBeClosedFromInside(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := markdown().Draw(t, "text")
		block := CodeBlock(markdown().Draw(t, "language"), text)
		if strings.Count(block, "``") != 2 || !strings.Contains(strings.ReplaceAll(block, "\u200b", ""), text) {
			t.Fatalf("%q", block)
		}
	})
}

func TestEscape(t *testing.T) {
	got, want := Escape("-# *a*\n[b](https://c) <@1> `d`"), "\\-\\# \\*a\\* \\[b\\](https\\://c) \\<@\u200b1\\> \\`d\\`"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestACrashLoopStaysFarBelowTheIdentifyLimit(t *testing.T) {
	var past []time.Time
	start := time.Now()
	for now := start; now.Sub(start) < 24*time.Hour && len(past) < 1000; now = now.Add(identifyDelay(past, now)) {
		past = append(past, now)
	}
	if len(past) > 600 {
		t.Errorf("%d identifies in a day", len(past))
	}
}
