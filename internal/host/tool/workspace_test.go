package tool_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"ambit/internal/host/tool"
)

func TestDefinitionsAreSmall(t *testing.T) {
	w, size := new(tool.Workspace), 0
	small := w.View("")
	small.Brief = true
	for _, each := range []tool.Tool{
		small.Read(), small.Write(), small.Edit(), w.Glob(), w.Grep(), w.WebFetch(&http.Client{}),
		w.TodoWrite(),
	} {
		data, err := json.Marshal(fields{
			"type":     "function",
			"function": fields{"name": each.Name, "description": each.Description, "parameters": each.Schema},
		})
		if err != nil {
			t.Fatal(each.Name, err)
		}
		size += len(data)
		if _, err := each.Plan(nil); err == nil || !strings.Contains(err.Error(), "is missing") {
			t.Errorf("%s with no arguments: %v", each.Name, err)
		}
	}
	if t.Log(size, "bytes"); size > 2700 {
		t.Error("the limit is 2,700")
	}
}

func TestDecode(t *testing.T) {
	type arguments struct {
		N tool.Int
		B tool.Bool
		S tool.String
		L tool.List[struct{ A int }]
	}
	full := arguments{3, true, "404", []struct{ A int }{{1}}}
	for input, want := range map[string]arguments{
		``: {}, `null`: {}, `""`: {}, `{"n":null,"b":"","s":null,"l":null,"extra":1}`: {},
		`{"n":3,"b":true,"s":"404","l":[{"a":1}]}`:            full,
		`{"n":"3","b":"True","s":404,"l":"[{\"a\":1}]"}`:      full,
		`"{\"n\":3.0,\"b\":1,\"s\":\"404\",\"l\":{\"a\":1}}"`: full,
	} {
		var got arguments
		if err := tool.Decode([]byte(input), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", input, got, err)
		}
	}
	for input, want := range map[string]string{
		`{"n":"ten"}`: `"n" must be a whole number`, `{"n":1.5}`: "whole number", `{"b":"maybe"}`: "true or false",
		`{"s":{}}`: "a string", `{"l":"x"}`: "an array", `[1]`: "JSON object", `{"n":`: "not valid JSON",
	} {
		if err := tool.Decode([]byte(input), new(arguments)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", input, err, want)
		}
	}
}

func TestOutputKeepsHeadAndTail(t *testing.T) {
	d := newDesk(t, nil)
	d.MaxLines, d.MaxBytes = 4, 101
	collect := func(s string, piece int) (string, string) {
		out := d.NewOutput()
		for ; s != ""; s = s[min(piece, len(s)):] {
			fmt.Fprint(out, s[:min(piece, len(s))])
		}
		return out.Finish()
	}
	text, file := collect("a\n\xffb\n", 1)
	d.is(text+file, "a\n\\xffb\n")
	if _, err := os.Stat(d.OutputDir); err == nil {
		t.Error("short output made the folder")
	}
	for _, input := range []string{
		"1\n2\n3\n4\n5", "1\n2\n" + strings.Repeat("x\n", 999) + "4\n5", strings.Repeat("世", 999),
	} {
		for _, piece := range []int{1, 7, 150, 1 << 20} {
			text, file := collect(input, piece)
			d.says(text, file)
			if !utf8.ValidString(text) || strings.Contains(text, `\x`) || len(text) > 101+100+len(file) {
				t.Errorf("got %q", text)
			}
			if input[0] == '1' && (!strings.HasPrefix(text, "1\n2\n[") || !strings.HasSuffix(text, "]\n4\n5")) {
				t.Errorf("got %q", text)
			}
			saved, err := os.ReadFile(file)
			d.must(err)
			d.is(string(saved), input)
		}
	}
	d.OutputDir = "/dev/null/out"
	text, file = collect("1\n2\n3\n4\n5", 3)
	d.says(text, "could not be saved", "\n5")
	d.is(file, "")
}

func TestOutputIsBounded(t *testing.T) {
	d := newDesk(t, nil)
	d.must(os.Mkdir(d.OutputDir, 0o700))
	old := filepath.Join(d.OutputDir, "output-0.txt")
	d.must(os.WriteFile(old, nil, 0o600))
	d.must(os.Truncate(old, 250<<20))
	chunk, out := bytes.Repeat([]byte("y\n"), 16<<10), d.NewOutput()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range 1 << 30 / len(chunk) {
		_, _ = out.Write(chunk)
	}
	text, file := out.Finish()
	runtime.ReadMemStats(&after)
	d.says(text, "536870912 lines, 1 GiB", "first 16 MiB")
	info, err := os.Stat(file)
	d.must(err)
	if used := after.TotalAlloc - before.TotalAlloc; used > 32<<20 || info.Size() != 16<<20 || info.Mode() != 0o600 {
		t.Errorf("allocated %d, saved %d with mode %v", used, info.Size(), info.Mode())
	}
	if _, err := os.Stat(old); err == nil {
		t.Error("the oldest file did not make room")
	}
}

func TestTodoWrite(t *testing.T) {
	d := newDesk(t, nil)
	d.says(d.call(d.TodoWrite(), fields{
		"todos": `[{"content":"a","status":"In Progress"},{"content":"b","status":"done"}]`,
	}), "1 of 2 open")
	d.says(d.call(d.TodoWrite(), fields{"todos": []fields{}}), "0 of 0 open")
	d.says(d.call(d.TodoWrite(), fields{"todos": []fields{{"content": "a", "status": "later"}}}), "error:", "later")
}
