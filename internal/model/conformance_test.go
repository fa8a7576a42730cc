package model_test

import (
	"context"
	"errors"
	"flag"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"ambit/internal/model"
	"ambit/internal/model/reliable"
	"ambit/internal/model/wire"
	"ambit/internal/text/hint"
)

// conform runs a test against every adapter, on a clock that skips waits.
func conform(t *testing.T, test func(*testing.T, adapter)) {
	for _, a := range adapters() {
		t.Run(a.name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, a) }) })
	}
}

func TestTextReasoningAndUsage(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		o := serve(t, a, stream(a.thought("hm"), a.text("he"), a.text("llo"), a.stop())).ask(t)
		o.expect(t, "hello", "hm")
		if o.Finish != model.Stop || o.Usage != (model.Usage{Input: 10, Output: 2}) {
			t.Errorf("finish %q, usage %+v", o.Finish, o.Usage)
		}
	})
}

func TestMissingUsageIsEstimated(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		o := serve(t, a, stream(a.text("123456789"), a.end("stop", 0, 0))).ask(t)
		want := (model.Usage{Input: model.EstimateTokens(question().Bytes()), Output: 3, Estimated: true})
		if o.Usage != want {
			t.Errorf("usage %+v, want %+v", o.Usage, want)
		}
	})
}

func TestWholeCallsRunAfterStopWithUniqueIDs(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		r := serve(t, a,
			stream(a.call("", "bash", `{"n":1}`), a.call("", "bash", `{"n":2}`), a.call("old", "read", `{}`), a.stop()))
		old := model.Call{ID: "old", Name: "read", Arguments: "{}"}
		o := r.ask(t, model.Message{Role: model.Assistant, Calls: []model.Call{old}},
			model.Message{Role: model.ToolResult, Answers: old})
		o.expect(t, "", "", `bash {"n":1}`, `bash {"n":2}`, `read {}`)
		if o.Finish != model.ToolCalls || o.Calls[2].ID == "old" {
			t.Errorf("finish %q, calls %+v", o.Finish, o.Calls)
		}
		r.ask(t, model.Message{Role: model.Assistant, Calls: o.Calls[:1]},
			model.Message{Role: model.ToolResult, Answers: o.Calls[0]})
		if n := strings.Count(r.sent()[1], quote(o.Calls[0].ID)); n != 2 {
			t.Errorf("the made-up id appears %d times, want once for the call and once for its result", n)
		}
	})
}

func TestRequestIsOneThatServersAccept(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		thoughts := serve(t, a, stream(a.thought("my plan"), a.stop())).ask(t).Thoughts
		r := serve(t, a, stream(a.stop()))
		broken := model.Call{ID: "1", Name: "bash", Arguments: `{"command": "oops`}
		r.ask(t,
			model.Message{Role: model.Assistant, Reasoning: "my plan", Thoughts: thoughts, Calls: []model.Call{broken}},
			model.Message{Role: model.ToolResult, Answers: broken, Text: "bad arguments"},
			model.Message{Role: model.Assistant}).expect(t, "", "")
		if n := strings.Count(r.sent()[0], `"role":"assistant"`); n > 1 {
			t.Errorf("an empty message of the assistant's was sent: %s", r.sent()[0])
		}
		for text, want := range map[string]int{
			"be brief": 1, "bad arguments": 1, "a<b && b>c": 1, "my plan": 1, "oops": 0, `"content":[]`: 0,
		} {
			if got := strings.Count(r.sent()[0], text); got != want {
				t.Errorf("%s appears %d times, want %d, in %s", text, got, want, r.sent()[0])
			}
		}
	})
}

type written struct {
	answer, text, reasoning string
	calls                   []string
}

func writtenAnswers() []written {
	const ls = `<tool_call>{"name": "bash", "arguments": {"command":"ls"}}</tool_call>`
	answers := []written{
		{answer: "\n" + ls + "\n", calls: []string{`bash {"command":"ls"}`}},
		{answer: ls + "\n<tool_call>\n{\"name\":\"read\"}\n</tool_call>",
			calls: []string{`bash {"command":"ls"}`, "read {}"}},
		{answer: `<tool_call>{"name":"bash","parameters":"{\"command\":\"echo </tool_call>\"}"}</tool_call>`,
			calls: []string{`bash {"command":"echo </tool_call>"}`}},
		{
			answer: "<tool_call>\n<function=bash>\n<parameter=command>\n12\n</parameter>\n" +
				"<parameter=timeout>\n5\n</parameter>\n</function>\n</tool_call>",
			calls: []string{`bash {"command":"12","timeout":5}`},
		},
		{answer: " <think>\nif a<b</think>\n\n" + ls, reasoning: "if a<b", calls: []string{`bash {"command":"ls"}`}},
		{answer: "<think>" + ls + "</think>no", reasoning: ls, text: "no"},
		{answer: "I will look.\n" + ls, text: "I will look.\n", calls: []string{`bash {"command":"ls"}`}},
		{answer: "<tool_call>[]</tool_call>"},
		{answer: "Hm.\n</think>\n\nFull.", reasoning: "Hm.\n", text: "Full."},
		{answer: "</think>Full.</think>", text: "Full.</think>"},
		{answer: "Maybe " + ls + "</think>No.", reasoning: "Maybe " + ls, text: "No."},
		{answer: "Hm.</think>" + ls, reasoning: "Hm.", calls: []string{`bash {"command":"ls"}`}},
		{answer: strings.Replace(ls, "ls", "a</think>b", 1), calls: []string{`bash {"command":"a</think>b"}`}},
		{answer: "<|channel>thought\nHm.<channel|>Full.", reasoning: "Hm.", text: "Full."},
		{
			answer:    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Full.",
			reasoning: "Hm.", text: "Full.",
		},
		{answer: "<think>cut off </thi", reasoning: "cut off </thi"},
	}
	for _, prose := range []string{
		"The log says `" + ls + "`", "It says:\n```\n" + ls + "\n```\nOdd.",
		"a <tool_call> tag", "read", "{\"name\": 1}",
		"End with `</think>`.", "Like so:\n```\n</think>\n```\nSee?", "The tag </think> ends it.", "> </think>\nOdd.",
		"<to", "<b>x</b>", "use <think>x</think>", "  indented",
	} {
		answers = append(answers, written{answer: prose, text: prose})
	}
	return answers
}

func TestCallsAndThoughtsWrittenAsTextHoweverSplit(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	for _, a := range adapters() {
		for _, w := range writtenAnswers() {
			serve(t, a, stream(a.text(w.answer), a.stop())).ask(t).expect(t, w.text, w.reasoning, w.calls...)
		}
		rapid.Check(t, func(rt *rapid.T) {
			w := rapid.SampledFrom(writtenAnswers()).Draw(rt, "answer")
			var parts []string
			for piece := range slices.Chunk([]byte(w.answer), rapid.IntRange(1, 12).Draw(rt, "size")) {
				parts = append(parts, a.text(string(piece)))
			}
			serve(t, a, stream(append(parts, a.stop())...)).ask(t).expect(t, w.text, w.reasoning, w.calls...)
		})
	}
}

func TestWrittenCallIsLostIfCutShortOrNoToolIsOffered(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		const call = `<tool_call>{"name":"read"}</tool_call>`
		o := serve(t, a, stream(a.text(call), a.end("length", 1, 1))).ask(t)
		if o.expect(t, "", ""); o.Finish != model.Length || o.Lost == nil {
			t.Errorf("finish %q", o.Finish)
		}
		o = serve(t, a, stream(a.text(call), a.stop())).send(t, model.Request{})
		if o.expect(t, "", ""); o.Lost == nil || o.Lost.Text != call {
			t.Errorf("lost %+v", o.Lost)
		}
	})
}

func TestTransientFailuresAreRetried(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		for name, failure := range map[string]http.HandlerFunc{
			"500": refuse(500, "oops"), "429": refuse(429, `{"error":"maximum context length per minute"}`),
			"502": refuse(502, "<html>"),
			"529": refuse(529,
				`{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`),
			"no end":             stream(a.text("void"), a.call("1", "bash", "{}")),
			"half a line":        stream(a.text("void"), a.text("more")[:20]),
			"a damaged event":    stream(a.text("void"), strings.Replace(a.text("more"), `":`, `"?`, 1), a.stop()),
			"a damaged line":     stream(a.text("void"), "?"+a.text("more")[1:], a.stop()),
			"empty":              stream(),
			"error in a stream":  stream(a.text("void"), a.failure("the runner died")),
			"dropped connection": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
			"dropped in a stream": func(w http.ResponseWriter, _ *http.Request) {
				flush(w, a.text("void"))
				panic(http.ErrAbortHandler)
			},
		} {
			o := serve(t, a, failure, stream(a.text("ok"), a.stop())).ask(t)
			if o.expect(t, "ok", ""); len(o.retries) != 1 {
				t.Errorf("%s: %d retries", name, len(o.retries))
			}
		}
	})
}

func TestRetriesBackOffAndEndWithTheTextSoFar(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		o := serve(t, a, stream(a.text("so far"))).ask(t)
		if o.err == nil || hint.Of(o.err) == "" || o.Text != "so far" ||
			len(o.retries) != 4 || o.retries[3].Wait < 4*o.retries[0].Wait {
			t.Errorf("%+v", o)
		}
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		const date = "Mon, 01 Jan 2024 00:00:00 GMT"
		for value, want := range map[string]time.Duration{
			"7": 7 * time.Second, "0": 0, "Mon, 01 Jan 2024 00:01:30 GMT": 90 * time.Second,
		} {
			start := time.Now()
			serve(t, a, refuse(429, "", "Retry-After", value, "Date", date), stream(a.stop())).ask(t).expect(t, "", "")
			if got := time.Since(start); got != want {
				t.Errorf("Retry-After %s: waited %s", value, got)
			}
		}
		o := serve(t, a, refuse(429, "", "Retry-After", "86400")).ask(t)
		if len(o.retries) > 0 || !strings.Contains(hint.Of(o.err), "24h") {
			t.Errorf("a wait of a day: %+v", o)
		}
	})
}

func TestRefusalsNameTheNextStepAndAreNotRetried(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		for _, c := range []struct {
			status     int
			body, next string
		}{
			{401, `{"error":{"message":"bad key ` + secret + `"}}`, "ambit auth login local"},
			{404, `{"error":"model 'm' not found"}`, "ambit models local"},
			{404, "no such page \x1b[2J", "baseURL"},
			{400, `{"error":"m does not support tools"}`, "can call tools"},
			{400, `{"object":"error","message":"\"auto\" tool choice requires --enable-auto-tool-choice"}`,
				"--tool-call-parser"},
			{400, `{"error":"rate limit, please retry"}`, "log"},
			{429, `{"error":{"message":"no","type":"insufficient_quota"}}`, "credit"},
			{200, "<!doctype html>\n<p>Sign in", "baseURL"},
		} {
			o := serve(t, a, refuse(c.status, c.body)).ask(t)
			if o.err == nil || len(o.retries) > 0 || !strings.Contains(hint.Of(o.err), c.next) ||
				strings.Contains(o.err.Error(), secret) || strings.Contains(o.err.Error(), "\x1b") {
				t.Errorf("%d %q: %d retries, error %q, hint %q",
					c.status, c.body, len(o.retries), o.err, hint.Of(o.err))
			}
		}
	})
}

func TestOverflowIsTyped(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		for server, answer := range map[string]http.HandlerFunc{
			"llama-server": refuse(400,
				`{"error":{"code":400,"message":"too big","type":"exceed_context_size_error","n_ctx":4096}}`),
			"vLLM": refuse(400,
				`{"object":"error","message":"This model's maximum context length is 4096 tokens. `+
					`However, you requested 9000","code":400}`),
			"vLLM engine": refuse(400,
				`{"error":{"message":"The decoder prompt (length 9000) `+
					`is longer than the maximum model length of 4096."}}`),
			"OpenAI": refuse(400,
				`{"error":{"message":"The maximum context length is 4096 tokens.","code":"context_length_exceeded"}}`),
			"Anthropic": refuse(400,
				`{"type":"error","error":{"type":"invalid_request_error","message":"prompt is too long: `+
					`9000 tokens > 4096 maximum"}}`),
			"Google": refuse(400,
				`[{"error":{"code":400,`+
					`"message":"The input token count (9000) exceeds the maximum number of tokens allowed (4096)."}}]`),
			"LM Studio": refuse(400,
				`{"error":"The number of tokens to keep is greater than the context length (n_keep: `+
					`9000 >= n_ctx: 4096)."}`),
			"xAI": refuse(400,
				`{"error":"This model's maximum prompt length is 4096 but the request contains 9000 tokens."}`),
			"Kimi": refuse(400,
				`{"error":{"message":"Your request exceeded model token limit: 4096 (requested: 9000)"}}`),
			"Together": refuse(400,
				`{"error":{"message":"The input (9000 tokens) is longer `+
					`than the model's context length (4096 tokens)."}}`),
			"a 413": refuse(413,
				`{"error":{"message":"Request body too large for m model. Max size: 4096 tokens."}}`),
			"in a stream": stream(
				a.failure("the model is loaded with context length of only 4096 tokens, which is not enough")),
		} {
			o := serve(t, a, answer).ask(t)
			overflow, ok := errors.AsType[*model.OverflowError](o.err)
			if !ok || overflow.Window != 4096 || len(o.retries) > 0 {
				t.Errorf("%s: %v", server, o.err)
			}
		}
	})
}

func TestTheTimeoutIsForSilenceNotForTheWhole(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		slow := func(w http.ResponseWriter, _ *http.Request) {
			for _, part := range []string{a.text("a"), a.text("b"), a.stop()} {
				time.Sleep(wire.DefaultIdle - time.Second)
				flush(w, part)
			}
		}
		o := serve(t, a, slow).ask(t)
		if o.expect(t, "ab", ""); len(o.retries) > 0 {
			t.Errorf("retried: %v", o.retries[0].Cause)
		}
		for _, first := range []string{"", a.text("a")} {
			o := serve(t, a, hangAfter(first)).ask(t)
			if o.err == nil || !strings.Contains(o.err.Error(), "sent nothing for 10m") {
				t.Errorf("silence after %q: %v", first, o.err)
			}
		}
		start := time.Now()
		if serve(t, a, hangAfter(a.text("a")+a.stop())).ask(t).expect(t, "a", ""); time.Since(start) > time.Second {
			t.Errorf("waited %s for a finished stream to close", time.Since(start))
		}
	})
}

func hangAfter(part string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if part != "" {
			flush(w, part)
		}
		<-r.Context().Done()
	}
}

func TestCancellingEndsAnyWaitAtOnce(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		for _, c := range []struct {
			answer http.HandlerFunc
			text   string
		}{{hangAfter(""), ""}, {hangAfter(a.text("so far")), "so far"}, {refuse(503, "", "Retry-After", "200"), ""}} {
			ctx, cancel := context.WithCancel(t.Context())
			start := time.Now()
			time.AfterFunc(time.Minute, cancel)
			reply, err := serve(t, a, c.answer).client.Stream(ctx, question(), nil)
			if !errors.Is(err, context.Canceled) || reply.Text != c.text || time.Since(start) != time.Minute {
				t.Errorf("text %q, error %v, after %s", reply.Text, err, time.Since(start))
			}
		}
	})
}

func TestEndlessAnswersMeetALimit(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		block := strings.Repeat("x", 1<<16)
		for what, part := range map[string]string{
			"a line": block, "a reply": a.text(block), "tool calls": a.call("", "bash", `{"a":1}`),
		} {
			o := serve(t, a, func(w http.ResponseWriter, _ *http.Request) {
				for err := error(nil); err == nil; {
					_, err = io.WriteString(w, part)
				}
			}).ask(t)
			if limit, ok := errors.AsType[*wire.LimitError](o.err); !ok || limit.What != what || len(o.retries) > 0 {
				t.Errorf("%s: %v", what, o.err)
			}
		}
	})
}

func TestTheConnectionIsKept(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		r := serve(t, a, refuse(500, "oops"), func(w http.ResponseWriter, _ *http.Request) {
			flush(w, a.stop())
			time.Sleep(time.Millisecond)
		})
		for range 3 {
			r.ask(t).expect(t, "", "")
		}
		if r.dials != 1 {
			t.Errorf("%d connections", r.dials)
		}
	})
}

func TestSignedThoughtsGoBackUntilTheServerDisownsThem(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		if a.signed == nil {
			t.Skip("its server signs nothing")
		}
		ok := stream(a.stop())
		r := serve(t, a, stream(a.signed("hm", "SEAL"), a.call("c1", "read", "{}"), a.stop()), ok,
			refuse(400,
				`{"error":{"message":"messages.1.content.0: `+
					`invalid signature in thinking block, or encrypted content"}}`), ok)
		o := r.ask(t)
		o.expect(t, "", "hm", "read {}")
		for range 3 {
			r.ask(t, model.Message{Role: model.Assistant, Thoughts: o.Thoughts, Calls: o.Calls},
				model.Message{Role: model.ToolResult, Answers: o.Calls[0]}).expect(t, "", "")
		}
		sent := r.sent()
		if len(sent) != 5 || !strings.Contains(sent[1], `"hm"`) ||
			!strings.Contains(sent[1], `"SEAL"`) || strings.Contains(sent[3]+sent[4], "SEAL") {
			t.Errorf("sent %q", sent)
		}
	})
}

func TestImages(t *testing.T) {
	const attached, read = "QVRUQUNI", "UkVBRElU" // in base64
	call := model.Call{ID: "1", Name: "read"}
	history := func(required bool) []model.Message {
		return []model.Message{
			{
				Role:   model.User,
				Text:   "look",
				Images: []model.Image{{Type: "image/png", Data: []byte("ATTACH"), Required: required}},
			},
			{Role: model.Assistant, Calls: []model.Call{call}},
			{Role: model.ToolResult, Answers: call, Images: []model.Image{{Type: "image/png", Data: []byte("READIT")}}},
		}
	}
	conform(t, func(t *testing.T, a adapter) {
		for sight, want := range map[reliable.ImageRules][2]bool{
			{}: {true, true}, {OffHost: true}: {true, false}, {Blind: true}: {},
		} {
			seeing := a
			seeing.sight = sight
			r := serve(t, seeing, stream(a.stop()))
			r.ask(t, history(false)...).expect(t, "", "")
			body := r.sent()[0]
			got := [2]bool{strings.Contains(body, attached), strings.Contains(body, read)}
			if got != want || strings.Contains(body, "not sent") == want[1] {
				t.Errorf("%+v: sent %s", sight, body)
			}
		}
		blind := refuse(500, `{"error":{"message":"image input is not supported"}}`)
		o := serve(t, a, blind).ask(t, history(true)...)
		if len(o.retries) > 0 || !strings.Contains(hint.Of(o.err), "takes images") {
			t.Errorf("a new image: %v after %d retries", o.err, len(o.retries))
		}
		r := serve(t, a, blind, stream(a.stop()))
		if r.ask(t, history(false)...).expect(t, "", ""); strings.Contains(r.sent()[1], attached) {
			t.Errorf("an old image was sent again: %s", r.sent()[1])
		}
		r = serve(t, a, stream(a.stop()))
		r.ask(t, slices.Repeat(history(false)[:1], 30)...)
		if strings.Count(r.sent()[0], attached) != reliable.MaxImages {
			t.Errorf("sent %d images", strings.Count(r.sent()[0], attached))
		}
	})
}
