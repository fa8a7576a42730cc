package model_test

import (
	"math"
	"strings"
	"testing"

	"ambit/internal/model"
	"ambit/internal/model/anthropic"
	"ambit/internal/model/openai"
	"ambit/internal/model/wire"
)

func holds(t *testing.T, body string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(body, part) {
			t.Errorf("no %s in %s", part, body)
		}
	}
}

func step(o outcome) []model.Message {
	messages := []model.Message{
		{Role: model.Assistant, Text: o.Text, Reasoning: o.Reasoning, Thoughts: o.Thoughts, Calls: o.Calls},
	}
	for _, call := range o.Calls {
		messages = append(messages, model.Message{Role: model.ToolResult, Answers: call, Text: "result of " + call.ID})
	}
	return messages
}

func TestMessagesKeepsBlocksInOrderAndMovesItsBreakpoints(t *testing.T) {
	a := messagesAPI()
	start := event(`{"type":"message_start","message":{"usage":{"input_tokens":3,` +
		`"output_tokens":1,"cache_read_input_tokens":50,"cache_creation_input_tokens":7}}}`)
	r := serve(t, a, stream(start, block(`{"type":"redacted_thinking","data":"HID"}`),
		a.call("a.0", "read", "{}"), a.signed("", "SIG"), a.call("b", "read", "{}"), a.end("stop", 0, 9)))
	o := r.ask(t)
	if want := (model.Usage{Input: 3, Output: 9, CacheRead: 50, CacheWrite: 7}); o.Usage != want {
		t.Errorf("usage %+v", o.Usage)
	}
	r.ask(t, append(step(o), step(outcome{Reply: model.Reply{Calls: []model.Call{{ID: "c", Name: "read"}}}})...)...)
	const mark = `,"cache_control":{"type":"ephemeral"}`
	holds(t, r.sent()[0], `"be brief"`+mark, `b>c?"`+mark)
	holds(t, r.sent()[1], `"be brief"`+mark, `b>c?"}`, `"result of b"`+mark,
		`"result of c"`+mark, `"tool_use_id":"`+wire.PlainID("a.0"),
		`[{"type":"redacted_thinking","data":"HID"},{"type":"tool_use"`,
		`{}},{"type":"thinking","thinking":"","signature":"SIG"},{"type":"tool_use","id":"b"`)
}

func TestMessagesLearnsWhatAModelTakes(t *testing.T) {
	a := messagesAPI()
	a.client = func(e wire.Endpoint) model.Client {
		return anthropic.New(e, model.Options{Tuning: model.Tuning{Thinking: "enabled", Budget: 16000}})
	}
	r := serve(t, a, refuse(400, `{"error":{"message":"max_tokens: 32000 > 8192, which is the maximum"}}`),
		refuse(400,
			`{"error":{"message":"\"thinking.type.enabled\" is not supported. Use \"thinking.type.adaptive\"."}}`),
		stream(a.stop()))
	r.ask(t).expect(t, "", "")
	r.ask(t)
	holds(t, r.sent()[1], `"max_tokens":8192`, `"budget_tokens":7168`)
	holds(t, r.sent()[3], `"max_tokens":8192`, `"thinking":{"type":"adaptive"}`)
}

func TestHalfACallNeverRuns(t *testing.T) {
	for _, a := range []adapter{messagesAPI(), responsesAPI()} {
		serve(t, a, stream(a.call("a", "read", "{}"), a.call("b", "bash", `{"command":"rm -r /srv`),
			a.end("length", 1, 1))).ask(t).expect(t, "", "", "read {}")
	}
}

func TestAnswersThatAreNotStreamed(t *testing.T) {
	serve(t, messagesAPI(),
		stream(`{"type":"message","content":[{"type":"text","text":"hi"},{"type":"tool_use",`+
			`"id":"a","name":"read","input":{"n":1}}],"stop_reason":"tool_use"}`)).
		ask(t).expect(t, "hi", "", `read {"n":1}`)
	r := serve(t, responsesAPI(),
		stream(`{"status":"completed","output":[{"type":"message","content":[{"type":"output_text",`+
			`"text":"hi"}]},{"type":"function_call","call_id":"a","name":"read","arguments":"{}"}]}`))
	r.ask(t).expect(t, "hi", "", "read {}")
	holds(t, r.sent()[0], `"store":false`, `"include":["reasoning.encrypted_content"]`, `"strict":false`)
}

func TestVendorsOfChatCompletions(t *testing.T) {
	call := chatCompletions().call("call_long_id", "read", "{}")
	for _, c := range []struct {
		vendor openai.Vendor
		answer string
		want   []string
	}{
		{
			openai.Google,
			delta(
				`{"tool_calls":[{"function":{"name":"read"},"extra_content":{"google":{"thought_signature":"SIG"}}}]}`),
			[]string{`"extra_content":{"google":{"thought_signature":"SIG"}}`},
		},
		{openai.Google, call, []string{"skip_thought_signature_validator", `"reasoning_effort":"low"`}},
		{openai.Mistral, call, []string{
			`"id":"` + wire.PlainID("call_long_id"),
			`"tool_call_id":"` + wire.PlainID("call_long_id"),
			`"I have the results."},{"role":"user"`,
		}},
		{openai.DeepSeek, call, []string{`"reasoning_content":" "`}},
		{openai.DeepSeek, delta(`{"reasoning_content":"hm"}`) + call, []string{`"reasoning_content":"hm"`}},
		{openai.OpenRouter, call, []string{`"reasoning":{"effort":"low"}`, `"cache_control"`}},
	} {
		a := chatCompletions()
		a.client = func(e wire.Endpoint) model.Client {
			return openai.New(e, model.Options{Model: "anthropic/m", Tuning: model.Tuning{Effort: "low"}}, c.vendor)
		}
		r := serve(t, a, stream(c.answer, a.stop()))
		r.ask(t, append(step(r.ask(t)), model.Message{Role: model.User, Text: "go on"})...)
		holds(t, r.sent()[1], c.want...)
	}
}

func TestCost(t *testing.T) {
	for cost, want := range map[string]bool{
		`,"cost":0.25`: true, `,"cost":0`: true, `,"cost":{"total":1}`: false, `,"cost":null`: false, "": false,
	} {
		o := serve(t, chatCompletions(), stream(finish("stop"), event(`{"usage":{"prompt_tokens":1`+cost+`}}`))).ask(t)
		if o.err != nil || o.Usage.Priced != want {
			t.Errorf("%s: %+v, %v", cost, o.Usage, o.err)
		}
	}
	price := model.Price{Input: new(3.0), Output: new(15.0), Long: &model.Price{Input: new(6.0)}}
	for u, want := range map[model.Usage]float64{
		{Input: 1000, Output: 60, Reasoning: 40}: 0.0045, {Input: 300_000}: 1.8,
		{Input: 1, CacheRead: 1}: 0, {Input: 1, Estimated: true}: 0,
	} {
		if got, known := price.Of(u); math.Abs(got-want) > 1e-9 || known != (want > 0) {
			t.Errorf("%+v costs %v, known: %v", u, got, known)
		}
	}
}
