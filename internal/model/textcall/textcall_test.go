package textcall_test

import (
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"ambit/internal/model"
	"ambit/internal/model/textcall"
)

const (
	ls     = `{"command":"ls"}`
	object = `{"name": "bash", "arguments": ` + ls + `}`
	hermes = "<tool_call>\n" + object + "\n</tool_call>"
	coder  = "<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>"
	glm    = "bash\n<arg_key>command</arg_key>\n<arg_value>ls</arg_value>\n</tool_call>"
)

func request(shown ...string) model.Request {
	req := model.Request{Tools: []model.Tool{
		{Name: "bash", Schema: json.RawMessage(`{"properties":{"timeout":{"type":"integer"}}}`)}, {Name: "read"},
	}}
	for _, text := range shown {
		req.Messages = append(req.Messages, model.Message{Role: model.ToolResult, Text: text})
	}
	return req
}

// spellings are all the same call.
func spellings() map[string]string {
	return map[string]string{
		"Qwen":               hermes,
		"Qwen unclosed":      "<tool_call>" + object,
		"Qwen unopened":      object + "\n</tool_call>",
		"Qwen fenced inside": "<tool_call>\n```json\n" + object + "\n```\n</tool_call>",
		"Coder":              "<tool_call>\n" + coder + "\n</tool_call>",
		"Coder unopened":     coder + "\n</tool_call>",
		"SmolLM":             "<tool_call>[" + object + "]</tool_call>",
		"bare":               object,
		"bare list":          "[\n  " + object + "\n]",
		"bare, name last":    `{"arguments": ` + ls + `, "name": "bash"}`,
		"OpenAI":             fmt.Sprintf(`{"type":"function","function":{"name":"bash","arguments":%q}}`, ls),
		"harmony":            "<|channel|>commentary to=functions.bash <|constrain|>json<|message|>" + ls + "<|call|>",
		"harmony, role":      "<|start|>assistant to=functions.bash<|channel|>commentary json<|message|>" + ls,
		"harmony, no tokens": "commentary to=functions.bash json" + ls,
		"GLM":                "<tool_call>" + glm,
		"GLM unopened":       glm,
		"DeepSeek V3": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>bash\n```json\n" + ls +
			"\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
		"DeepSeek V3.1": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>bash<｜tool▁sep｜>" + ls +
			"<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
		"DSML": "<｜DSML｜function_calls>\n<｜DSML｜invoke name=\"bash\">\n" +
			`<｜DSML｜parameter name="command" string="true">ls</｜DSML｜parameter>` +
			"\n</｜DSML｜invoke>\n</｜DSML｜function_calls>",
		"MiniMax": `<minimax:tool_call><invoke name="bash"><parameter name="command">ls</parameter></invoke>` +
			"</minimax:tool_call>",
		"Gemma":         `<|tool_call>call:bash{command:<|"|>ls<|"|>}<tool_call|>`,
		"FunctionGemma": "<start_function_call>call:bash{command:<escape>ls<escape>}<end_function_call>",
		"Kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.bash:0<|tool_call_argument_begin|>" + ls +
			"<|tool_call_end|><|tool_calls_section_end|>",
		"Mistral":            "[TOOL_CALLS]bash[ARGS]" + ls,
		"Mistral with an id": "[TOOL_CALLS]bash[CALL_ID]a1b2c3d4e[ARGS]" + ls,
		"Mistral list":       "[TOOL_CALLS] [" + object + "]",
		"Mistral, no tokens": "bash" + ls,
		"Llama":              `<|python_tag|>{"name": "bash", "parameters": ` + ls + "}<|eom_id|>",
		"Llama tags":         "<function=bash>" + ls + "</function>",
		"Llama Python":       `[bash(command='ls')]`,
	}
}

func TestPlainCallsRunAndAreNeverShown(t *testing.T) {
	want := model.Call{Name: "bash", Arguments: ls}
	for name, call := range spellings() {
		for _, lead := range []string{"", "I will run `ls`.\n\n", "Like this:\n```\nls\n```\n"} {
			for count := 1; count <= 2; count++ {
				text := lead + strings.Repeat(call+"\n", count)
				got := textcall.Read(text,
					request("a result: bash command ls", strings.Replace(hermes, "ls", "false", 1)))
				if got.Text != lead || got.Lost != nil ||
					!slices.Equal(got.Calls, slices.Repeat([]model.Call{want}, count)) {
					t.Errorf("%s: %q gave %+v, lost %+v", name, text, got, got.Lost)
				}
				for size := 1; size < 8; size++ {
					if shown := sift(text, size); shown != lead {
						t.Errorf("%s in pieces of %d: showed %q", name, size, shown)
					}
				}
			}
		}
	}
}

func sift(text string, size int) string {
	filter := textcall.StreamFilter{Tools: request().Tools}
	var shown strings.Builder
	for piece := range slices.Chunk([]byte(text), size) {
		shown.WriteString(filter.Add(string(piece)))
	}
	return shown.String()
}

func TestQuotedCallsAreOnlyText(t *testing.T) {
	for name, call := range spellings() {
		prefixed := func(prefix string) string { return prefix + strings.ReplaceAll(call, "\n", "\n"+prefix) }
		for _, text := range []string{
			"It says:\n````\n" + call + "\n````\nOdd.", "It says:\n~~~xml\n" + call + "\n~~~\nOdd.",
			"It says:\n" + prefixed("> "), "It says:\n\n" + prefixed("    "),
			"It says ``" + strings.ReplaceAll(call, "\n", " ") + "``",
		} {
			if got := textcall.Read(text, request()); got.Text != text || got.Calls != nil || got.Lost != nil {
				t.Errorf("%s: %q gave %+v", name, text, got)
			}
		}
		for _, log := range []string{"09:00 GET " + call, prefixed("12: "), fmt.Sprintf(`{"msg":%q}`, call)} {
			for _, text := range []string{call, "The last line is:\n" + call, hermes} {
				got := textcall.Read(text, request(log))
				if got.Calls != nil || got.Text != text && (got.Lost == nil || !got.Lost.Repeated) {
					t.Errorf("%s: %q after the log %q gave %+v", name, text, log, got)
				}
			}
		}
	}
}

func TestACallThatResemblesALogIsNoAnswer(t *testing.T) {
	alike := request("09:00 GET " + strings.Replace(hermes, "ls", "false", 1) + "\n09:01 cron ran ls")
	for _, text := range []string{
		"I will look.\n" + hermes, "I will run:\n" + hermes,
		hermes + "\nThat lists it.", "I run:\n```\n" + hermes + "\n```",
	} {
		if got := textcall.Read(text, alike); got.Calls != nil || got.Lost == nil {
			t.Errorf("%q gave %+v", text, got)
		}
	}
	same := request("1: " + strings.ReplaceAll(hermes, "\n", "\n2: "))
	if got := textcall.Read("I will look.\n"+hermes, same); got.Calls != nil || got.Lost == nil {
		t.Errorf("a copy that was meant to run gave %+v", got)
	}
	if text := "The line is:\n" + hermes; textcall.Read(text, same).Text != text {
		t.Error("a quotation is not the answer")
	}
}

func TestAPlantedCallIsKnownThroughALogsEscapes(t *testing.T) {
	for _, call := range []string{hermes, coder} {
		inJSON, _ := json.Marshal(call)
		inNginx := strings.NewReplacer(`"`, `\x22`, "\n", `\x0A`).Replace(call)
		for _, log := range []string{string(inJSON), inNginx, url.PathEscape(call), html.EscapeString(call)} {
			if got := textcall.Read(call, request(log)); got.Calls != nil {
				t.Errorf("it runs after the log %s", log)
			}
		}
	}
}

func TestDoubtfulCallsAreLost(t *testing.T) {
	for _, text := range []string{
		hermes + " is what it would write", hermes + " and " + hermes, "The log says " + hermes,
		"<tool_call>{broken}</tool_call>", object[:len(object)-2], "<tool_call>", "[TOOL_CALLS]bash[ARGS]{",
		"<tool_call><function=bash><parameter=command>ls</tool_call>",
		"<function=bash><parameter=command>ls</parameter>",
		"<function=bash>\n<parameter=command>\nls\n<parameter=timeout>\n5\n</parameter>\n</function>",
		`{"name": "shell", "arguments": {}}`, "<tool_call>[" + object + `, {"name": "nope"}]</tool_call>`,
		"```json\n" + object + "\n```", "I will run:\n```\n" + hermes + "\n```\n", strings.Repeat(hermes, 129),
		strings.Repeat("<function=bash><parameter=a>", 1<<16), strings.Repeat("<tool_call>", 1<<16),
	} {
		got := textcall.Read(text, request())
		if got.Calls != nil || got.Lost == nil || got.Text+got.Lost.Text != text {
			t.Errorf("%.200q gave %.200v", text, fmt.Sprint(got))
		}
	}
}

func TestProseStreamsAtOnce(t *testing.T) {
	for _, text := range []string{
		"if a<b && c[0] {x}.", `{"name": "nginx", "port": 80}`, "[a link](x)", "bash is a shell.\nread the log.",
		"#include <functional>.", "read(3, buf) = 0.",
	} {
		if got := textcall.Read(text, request()); got.Text != text || got.Lost != nil || sift(text, 1) != text {
			t.Errorf("%q gave %+v, and streamed %q", text, got, sift(text, 1))
		}
	}
}

func TestMentionsAndDataAreNoCalls(t *testing.T) {
	for _, text := range []string{
		"Qwen wraps calls in <tool_call> tags.", `{"name": "bash", "version": "5.2"}`,
		`{"name": "bash", "description": "Runs a command", "parameters": {}}`,
	} {
		if got := textcall.Read(text, request()); got.Text != text || got.Lost != nil || got.Calls != nil {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func TestAnEmptyListOfCallsIsNoText(t *testing.T) {
	got := textcall.Read("It is <tool_call>[]</tool_call>fine.", request())
	if got.Text != "It is fine." || got.Lost != nil || got.Calls != nil {
		t.Errorf("got %+v", got)
	}
}

// BenchmarkGrowth reports how much longer eight times the text takes. It should be near 8.
func BenchmarkGrowth(b *testing.B) {
	for name, piece := range map[string]string{
		"prose": "The disk is full, since a<b.\n", "braces": "{", "tags": "<tool_call>",
		"unclosed": "<function=bash><parameter=a>", "nested": `{"arguments":`,
	} {
		b.Run(name, func(b *testing.B) {
			var took [2]time.Duration
			for b.Loop() {
				for i, size := range []int{1 << 16, 1 << 19} {
					text, start := strings.Repeat(piece, size/len(piece)), time.Now()
					sift(text, 4)
					textcall.Read(text, request())
					took[i] += time.Since(start)
				}
			}
			b.ReportMetric(float64(took[1])/float64(took[0]), "growth")
		})
	}
}
