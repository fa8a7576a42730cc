package model_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"ambit/internal/model"
	"ambit/internal/model/ollama"
)

func TestCallFragments(t *testing.T) {
	// f is a fragment: its index and id, its name as JSON, and a piece of its arguments.
	f := func(head, name, arguments string) string {
		return delta(`{"tool_calls":[{` + head + `"function":{"name":` +
			name + `,"arguments":` + quote(arguments) + `}}]}`)
	}
	const at0, at1, a0, b0, bash = `"index":0,`, `"index":1,`, `"index":0,"id":"a",`, `"index":0,"id":"b",`, `"bash"`
	one, two := []string{`bash {"n":1}`}, []string{`bash {"n":1}`, `bash {"n":2}`}
	for name, c := range map[string]struct {
		fragments, want []string
	}{
		"index always 0": {
			[]string{f(a0, bash, `{"n":`), f(at0, "null", `1}`), f(b0, bash, ""), f(at0, "null", `{"n":2}`)}, two,
		},
		"index missing": {
			[]string{f(`"id":"a",`, bash, `{"n":1}`), f(`"id":"b",`, bash, `{"n"`), f("", "null", `:2}`)}, two,
		},
		"no index and no id": {[]string{f("", bash, `{"n":1}`), f("", bash, ""), f("", "null", `{"n":2}`)}, two},
		"one id for both":    {[]string{f(a0, bash, `{"n":1}`), f(a0, bash, `{"n":2}`)}, two},
		"interleaved by index": {
			[]string{f(at0, bash, `{"n":`), f(at1, bash, `{"n":`), f(at0, `""`, `1}`), f(at1, `""`, `2}`)}, two,
		},
		"interleaved by id": {
			[]string{f(a0, bash, `{"n":`), f(b0, bash, `{"n":`), f(a0, "null", `1}`), f(b0, "null", `2}`)}, two,
		},
		"name repeated": {
			[]string{f(a0, bash, ""), f(at0, bash, `{"n"`), f(a0, bash, `:1}`), f(at0, bash, "")}, one,
		},
		"name late":      {[]string{f(a0, "null", `{"n"`), f(at0, bash, `:1}`)}, one},
		"name in pieces": {[]string{f(a0, `"ba"`, ""), f(at0, `"sh"`, `{"n":1}`)}, one},
		"a new id on each piece": {
			[]string{f(a0, bash, `{"n"`), f(b0, "null", `:1}`), f(`"index":0,"id":"c",`, "null", "")}, one,
		},
		"a new id and name on each": {[]string{f(a0, bash, `{"n"`), f(b0, bash, `:1}`)}, one},
		"sent again whole":          {[]string{f(a0, bash, `{"n":1}`), f(a0, bash, `{"n":1}`)}, one},
		"a placeholder first":       {[]string{f(a0, bash, `{}`), f(at0, "null", `{"n":1}`)}, one},
		"arguments as an object": {
			[]string{delta(`{"tool_calls":[{"function":{"name":"bash","arguments":{"n":1}}}]}`)}, one,
		},
		"braces in a string": {
			[]string{f(a0, bash, `{"n":"\"}`), f(at0, bash, `{}"}`)}, []string{`bash {"n":"\"}{}"}`},
		},
		"no arguments": {[]string{f(at0, bash, ""), f(at0, `"read"`, "")}, []string{"bash {}", "read {}"}},
		"broken, then a whole one": {
			[]string{f(a0, bash, `{"n`), f(b0, bash, `{"n":2}`)}, []string{`bash {"n`, `bash {"n":2}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			serve(t, chatCompletions(), stream(append(c.fragments, finish("tool_calls"))...)).ask(t).
				expect(t, "", "", c.want...)
		})
	}
	for _, half := range []string{"", `{"command":"rm -r /srv`} {
		o := serve(t, chatCompletions(), stream(f(at0, bash, `{"n":1}`), f(at1, bash, half), finish("length"))).ask(t)
		if o.expect(t, "", "", one...); o.Finish != model.Length {
			t.Errorf("finish %q", o.Finish)
		}
	}
}

func TestStreamFraming(t *testing.T) {
	const hi = `{"choices":[{"delta":{"content":"hi"}}]}`
	for name, body := range map[string]string{
		"CRLF, comments and a BOM": "\ufeffdata:" + hi + "\r\n\r\n: ping\r\nevent: x\r\ndata: [DONE]\r\n\r\n",
		"no blank lines":           "data: " + hi + "\ndata: [DONE]",
		"an event on two lines": "data: {\"choices\":\ndata: [{\"delta\":{\"content\":\"hi\"}}]}\n\n" +
			finish("stop"),
		"nulls": event(
			`{"choices":[{"delta":{"content":null,"tool_calls":null}}],"usage":null,"error":null}`) +
			event(hi) + finish("stop"),
		"content in parts": delta(`{"content":[{"type":"text","text":"hi"}]}`) + finish("stop"),
		"not streamed":     "{\n" + `"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}]}`,
	} {
		t.Run(name, func(t *testing.T) { serve(t, chatCompletions(), stream(body)).ask(t).expect(t, "hi", "") })
	}
}

func TestUsageDetailsDoNotOverlap(t *testing.T) {
	o := serve(t, chatCompletions(),
		stream(finish("stop"), event(`{"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":30,`+
			`"prompt_tokens_details":{"cached_tokens":80},"completion_tokens_details":{"reasoning_tokens":20}}}`))).
		ask(t)
	if want := (model.Usage{Input: 20, CacheRead: 80, Output: 10, Reasoning: 20}); o.Usage != want {
		t.Errorf("usage %+v, want %+v", o.Usage, want)
	}
}

func TestReasoningIsShownOnceAndReturnedInTheServersField(t *testing.T) {
	for sent, field := range map[string]string{
		`{"reasoning":"hm"}`: "reasoning", `{"reasoning_content":"hm"}`: "reasoning_content",
		`{"reasoning":"hm","reasoning_content":"hm"}`: "reasoning_content",
	} {
		r := serve(t, chatCompletions(), stream(delta(sent), finish("stop")))
		r.ask(t).expect(t, "", "hm")
		r.ask(t, model.Message{Role: model.Assistant, Text: "x", Reasoning: "hm"})
		if body := r.sent()[1]; strings.Count(body, `"hm"`) != 1 || !strings.Contains(body, `"`+field+`":"hm"`) {
			t.Errorf("after %s, sent %s", sent, body)
		}
	}
}

func TestAnOptionalPartThatAServerRejectsIsLeftOutFromThenOn(t *testing.T) {
	history := []model.Message{{Role: model.User, Text: "again"}, {Role: model.Assistant, Text: "x", Reasoning: "hm"}}
	for part, refusal := range map[string]http.HandlerFunc{
		`"stream_options"`: refuse(422,
			`{"detail":[{"loc":["body","stream_options"],"msg":"Extra inputs are not permitted"}]}`),
		`"reasoning_content"`: refuse(400, `{"error":{"message":"property 'reasoning_content' is unsupported"}}`),
		`"max_tokens"`:        refuse(400, `{"error":{"message":"Use 'max_completion_tokens' instead."}}`),
		`"content":"again"`:   refuse(500, `{"error":{"message":"Conversation roles must alternate user/assistant"}}`),
	} {
		r := serve(t, chatCompletions(), refusal, stream(finish("stop")))
		r.ask(t, history...).expect(t, "", "")
		r.ask(t, history...)
		sent := r.sent()
		if len(sent) != 3 || !strings.Contains(sent[0], part) ||
			strings.Contains(sent[1]+sent[2], part) || !strings.Contains(sent[2], "again") {
			t.Errorf("%s: sent %q", part, sent)
		}
	}
}

func TestTheOutputLimitNeverOverfillsTheWindow(t *testing.T) {
	r := serve(t, chatCompletions(), stream(finish("stop")))
	r.ask(t, model.Message{Role: model.User, Text: strings.Repeat("x", 3*(window-500))})
	if strings.Contains(r.sent()[0], "max_tokens") {
		t.Error("asked for more output than the window has room for")
	}
}

func TestOllamaNeverCutsInSilence(t *testing.T) {
	native := nativeOllama()
	r := serve(t, native, refuse(400, `{"error":"the input length exceeds the context length"}`))
	long := model.Message{Role: model.User, Text: strings.Repeat("word ", 50000)}
	for name, r := range map[string]*rig{
		"a refusal":                       r,
		"a version that ignores truncate": serve(t, native, stream(native.end("stop", window, 1))),
		"a reply that overran the window": serve(t, native, stream(native.end("stop", window-10, 11))),
		"/v1 behind a gateway": serve(t, chatCompletions(), stream(finish("stop"),
			event(
				`{"system_fingerprint":"fp_ollama","choices":[],`+
					`"usage":{"prompt_tokens":8192,"completion_tokens":1}}`))),
	} {
		err := r.ask(t, long).err
		if overflow, ok := errors.AsType[*model.OverflowError](err); !ok || overflow.Window != window {
			t.Errorf("%s: %v", name, err)
		}
	}
	if want := `"truncate":false,"options":{"num_ctx":8192,"num_predict":1024}`; !strings.Contains(r.sent()[0], want) {
		t.Errorf("the request lacks %s", want)
	}
	if strings.Contains(r.sent()[0], `"shift"`) {
		t.Error("the request sets shift, which makes Ollama reload a model that others use")
	}
}

func TestOllamaWindow(t *testing.T) {
	for name, c := range map[string]struct {
		details                  ollama.Details
		configured, loaded, want int
	}{
		"default":               {ollama.Details{Trained: 131072}, 0, 0, 32768},
		"a small model":         {ollama.Details{Trained: 8192}, 0, 0, 8192},
		"config wins":           {ollama.Details{Trained: 131072, Preset: 65536}, 6000, 20000, 6000},
		"config past the model": {ollama.Details{Trained: 40960}, 200000, 0, 40960},
		"no needless reload":    {ollama.Details{Trained: 131072}, 0, 20000, 20000},
		"loaded too small":      {ollama.Details{Trained: 131072}, 0, 4096, 32768},
		"the Modelfile's":       {ollama.Details{Trained: 131072, Preset: 65536}, 0, 20000, 65536},
		"a Modelfile for chat":  {ollama.Details{Preset: 2048}, 0, 0, 32768},
	} {
		if got := c.details.Window(c.configured, c.loaded); got != c.want {
			t.Errorf("%s: %d, want %d", name, got, c.want)
		}
	}
}
