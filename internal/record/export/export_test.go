package export

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/text/printable"
)

func sample(text string) (transcript.Session, []transcript.Message) {
	at := time.UnixMilli
	display := transcript.Display{
		Summary: text, Diff: text, OutputFile: text, Todos: []transcript.Todo{{Content: text}},
	}
	return transcript.Session{
			ID: "ses_1", Title: text, Directory: text, Created: at(1), Updated: at(9),
		}, []transcript.Message{
			{
				ID:      "msg_1",
				Role:    model.User,
				Created: at(1),
				Parts:   []transcript.Part{{ID: "prt_1", Kind: transcript.Text, Text: text}},
			},
			{
				ID: "msg_2", Role: model.Assistant, Model: "local/org/m",
				Finish: model.ToolCalls, Created: at(2), Completed: at(5),
				Usage: model.Usage{Input: 1, Output: 2, CacheRead: 4},
				Parts: []transcript.Part{{ID: "prt_2", Kind: transcript.Tool,
					Start: at(3), End: at(4), Call: &transcript.Call{
						ID: "c1", Tool: "bash", Input: `{"command": "` + text + `"}`,
						Status: transcript.Completed, Title: text,
					}}},
			},
			{ID: "msg_3", Role: model.Assistant, Error: text, Parts: []transcript.Part{
				{Kind: transcript.Reasoning, Text: text},
				{Kind: transcript.Tool, Call: &transcript.Call{
					Input: "{" + text, Status: transcript.Failed, Output: text, Display: display,
				}},
			}},
		}
}

func sameJSON(t *testing.T, got, want string) {
	t.Helper()
	var g, w any
	if err := errors.Join(json.Unmarshal([]byte(got), &g), json.Unmarshal([]byte(want), &w)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(w, g); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

const (
	ids   = `"messageID": "msg_2", "sessionID": "ses_1"`
	spent = `"cost": 0, "costUnknown": true, "tokens": {"total": 7, "input": ` +
		`1, "output": 2, "reasoning": 0, "cache": {"read": 4, "write": 0}}`
	startPart = `{"id": "prt_2start", ` + ids + `, "type": "step-start"}`
	endPart   = `{"id": "prt_2finish", ` + ids + `, "type": "step-finish", "reason": "tool-calls", ` + spent + `}`
	toolPart  = `{"id": "prt_2", ` + ids +
		`, "type": "tool", "tool": "bash", "callID": "c1", "state": {"status": "completed",
		"input": {"command": "df"}, "output": "", "title": "df", "metadata": {}, "time": {"start": 3, "end": 4}}}`
)

func TestSessionShape(t *testing.T) {
	s, messages := sample("df")
	var out strings.Builder
	if err := (Session{Info: s, Messages: messages[:2]}).JSON(&out); err != nil {
		t.Fatal(err)
	}
	sameJSON(t, out.String(),
		`{"info": {"id": "ses_1", "title": "df", "directory": "df", "time": {"created": 1, "updated": 9}},
		"usage": {"calls": 1, "input": 1, "output": 2, "reasoning": 0, "cacheRead": `+
			`4, "cacheWrite": 0, "cost": 0, "unpricedCalls": 1, "estimatedCalls": 0},
		"messages": [
		{"info": {"id": "msg_1", "sessionID": "ses_1", "role": "user", "time": {"created": 1}},
		 "parts": [{"id": "prt_1", "messageID": "msg_1", "sessionID": "ses_1", "type": "text", "text": "df"}]},
		{"info": {"id": "msg_2", "sessionID": "ses_1", "role": `+
			`"assistant", "time": {"created": 2, "completed": 5}, "parentID": "msg_1",
		          "finish": "tool-calls", "providerID": "local", "modelID": "org/m", `+spent+`},
		 "parts": [`+startPart+`,`+toolPart+`,`+endPart+`]}]}`)
}

func TestEventShapes(t *testing.T) {
	_, messages := sample("df")
	var out strings.Builder
	e, m := NewEvents(&out), messages[1]
	pending := transcript.Part{Kind: transcript.Tool, Call: &transcript.Call{Status: transcript.Pending}}
	err := errors.Join(e.StepStart("ses_1", m), e.Part("ses_1", m.ID, pending), e.Part("ses_1", m.ID, m.Parts[0]),
		e.StepFinish("ses_1", m), e.Error("ses_1", "APIError", "down"))
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if err != nil || len(lines) != 4 {
		t.Fatal(err, lines)
	}
	for i, want := range []string{
		`"type": "step_start", "part": ` + startPart, `"type": "tool_use", "part": ` + toolPart,
		`"type": "step_finish", "part": ` + endPart,
		`"type": "error", "error": {"name": "APIError", "data": {"message": "down"}}`,
	} {
		var got struct{ Timestamp json.Number }
		if err := json.Unmarshal([]byte(lines[i]), &got); err != nil {
			t.Fatal(err)
		}
		sameJSON(t, lines[i], `{"sessionID": "ses_1", "timestamp": `+got.Timestamp.String()+`, `+want+`}`)
	}
}

func TestSanitizeWithholdsAllContent(t *testing.T) {
	s, messages := sample("MARKER")
	s.Rules = []string{"bash:MARKER:deny"}
	whole := Session{Info: s, Messages: messages, Subagents: []Session{{Info: s, Messages: messages}}}
	for sanitized, session := range map[bool]Session{false: whole, true: whole.Sanitized()} {
		for _, write := range []func(io.Writer) error{session.JSON, session.Page().HTML, session.Page().Markdown} {
			var out strings.Builder
			if err := write(&out); err != nil || strings.Contains(out.String(), "MARKER") == sanitized {
				t.Errorf("sanitized=%v: %v\n%s", sanitized, err, out.String())
			}
		}
	}
}

func TestInputIsAlwaysAnObject(t *testing.T) {
	for input, want := range map[string]string{
		"": `{}`, `{"a": 1`: `{"raw": "{\"a\": 1"}`, `[1]`: `{"raw": "[1]"}`, " {}\n": `{}`,
	} {
		sameJSON(t, string(inputObject(input)), want)
	}
	s, messages := sample("df")
	messages[1].Parts[0].Call.Input = `{"a":` + strings.Repeat("[", 3000) + strings.Repeat("]", 3000) + "}"
	var out bytes.Buffer
	if err := (Session{Info: s, Messages: messages}).JSON(&out); err != nil || out.Len() > 20_000 {
		t.Errorf("deeply nested input gave %d bytes: %v", out.Len(), err)
	}
}

func TestJSONIsSafeOnATerminal(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"a", "é", "😀", "\x7f", "\u0085", "\u009b", "\u202e", "\u2066", "\u061c", "\u2028", "\x9b", "\xe2\x80",
	})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), "")
		var out bytes.Buffer
		var got []string
		err := JSON(&out, []any{text + "\x1b", json.RawMessage(`"` + text + `"`)}, true)
		if err := errors.Join(err, json.Unmarshal(out.Bytes(), &got)); err != nil {
			t.Fatal(err)
		}
		if want := string([]rune(text)); got[0] != want+"\x1b" || got[1] != want {
			t.Fatalf("%q came back as %q", text, got)
		}
		if !utf8.Valid(out.Bytes()) || printable.Text(out.String()) != out.String() {
			t.Fatalf("unsafe output %q", out.String())
		}
	})
}
