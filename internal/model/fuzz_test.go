package model_test

import (
	"testing"
	"testing/synctest"

	"ambit/internal/model"
)

func FuzzChatCompletions(f *testing.F) { fuzzStream(f, chatCompletions()) }
func FuzzOllama(f *testing.F)          { fuzzStream(f, nativeOllama()) }
func FuzzMessages(f *testing.F)        { fuzzStream(f, messagesAPI()) }
func FuzzResponses(f *testing.F)       { fuzzStream(f, responsesAPI()) }

// fuzzStream checks that whatever a server sends is an error, or a reply that the loop can use and send back.
func fuzzStream(f *testing.F, a adapter) {
	f.Add(a.thought("hm") + a.text("hello") +
		a.call("1", "bash", `{"command":"ls"}`) + a.call("", "read", "{}") + a.stop())
	f.Add(a.call("1", "bash", "{}") + a.end("length", 1, 1))
	f.Add(a.text("so") + a.failure("overloaded"))
	f.Add(a.text("so") + a.end("stop", 5, -1))
	for _, w := range writtenAnswers()[:5] {
		f.Add(a.text(w.answer) + a.stop())
	}
	if a.signed != nil {
		f.Add(a.signed("hm", "signature") + a.call("1", "bash", "{}") + a.stop())
	}
	f.Fuzz(func(t *testing.T, body string) {
		synctest.Test(t, func(t *testing.T) {
			r := serve(t, a, stream(body), stream(a.stop()))
			o := r.ask(t)
			if o.err != nil {
				return
			}
			if u := o.Usage; min(u.Input, u.Output, u.Reasoning, u.CacheRead, u.CacheWrite) < 0 {
				t.Errorf("usage %+v", u)
			}
			history := []model.Message{
				{Role: model.Assistant, Text: o.Text, Reasoning: o.Reasoning, Thoughts: o.Thoughts, Calls: o.Calls},
			}
			ids := map[string]bool{"": true}
			for _, c := range o.Calls {
				if ids[c.ID] || c.Name == "" || c.Arguments == "" {
					t.Errorf("calls %+v", o.Calls)
				}
				ids[c.ID] = true
				history = append(history, model.Message{Role: model.ToolResult, Answers: c, Text: "done"})
			}
			r.ask(t, history...).expect(t, "", "")
		})
	})
}
