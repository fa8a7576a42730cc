package textfile_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ambit/internal/host/files/textfile"
)

func TestApplyChangesOnlyWhatItShows(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1")
	}
	rapid.Check(t, func(t *rapid.T) {
		text := func(label string, pieces ...string) string {
			return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 30).Draw(t, label), "")
		}
		pieces := []string{"a", "b", "\n", "\r\n", "\xe9", "\x81"}
		head, middle, tail := text("head", pieces...), text("middle", pieces...), text("tail", pieces...)
		if whole := head + middle + tail; strings.Contains(whole, "\xe9\x81\x81") {
			t.Skip("that is UTF-8")
		}
		parse := func(s string) *textfile.File {
			f, err := textfile.Parse([]byte(s))
			if err != nil {
				t.Fatal(err)
			}
			return f
		}
		f, to := parse(head+middle+tail), text("to", "a", "c", "\n")
		e := textfile.Edit{Start: len(parse(head).Text), End: len(parse(head + middle).Text), New: to}
		data, diff, err := f.Apply("f", []textfile.Edit{e})
		got, want := string(data), f.Text[:e.Start]+to+f.Text[e.End:]
		if err != nil || !strings.HasPrefix(got, head) || !strings.HasSuffix(got, tail) {
			t.Fatalf("got %q, %v", got, err)
		}
		if !strings.Contains(got, "\xe9\x81\x81") && parse(got).Text != want {
			t.Fatalf("got %q, want the text %q", got, want)
		}
		if patched := patch(t, f.Text, diff); patched != want {
			t.Fatalf("%s gives %q, want %q", diff, patched, want)
		}
	})
}

// patch applies a unified diff, and allows no drift.
func patch(t *rapid.T, text, diff string) string {
	old, at := slices.Collect(strings.Lines(text)), 0
	var out []string
	rows := slices.Collect(strings.Lines(diff))
	for i := 2; i < len(rows); i++ {
		kind, line := rows[i][0], rows[i][1:]
		if i+1 < len(rows) && rows[i+1][0] == '\\' {
			line, i = strings.TrimSuffix(line, "\n"), i+1
		}
		switch kind {
		case '@':
			var start int
			_, _ = fmt.Sscanf(line, "@ -%d", &start)
			out, at = append(out, old[at:max(start-1, 0)]...), max(start-1, 0)
		case '+':
			out = append(out, line)
		default:
			if at >= len(old) || old[at] != line {
				t.Fatalf("%s does not fit %q", diff, text)
			}
			if at++; kind == ' ' {
				out = append(out, line)
			}
		}
	}
	return strings.Join(append(out, old[at:]...), "")
}
