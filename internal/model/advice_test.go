package model_test

import (
	"strings"
	"testing"

	"ambit/internal/model"
	"ambit/internal/model/anthropic"
	"ambit/internal/model/openai"
	"ambit/internal/model/wire"
	"ambit/internal/text/hint"
)

func TestTheServerSaysWhetherToRetry(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		for _, status := range []int{429, 500, 529} {
			r := serve(t, a, refuse(status, "spent", "x-should-retry", "false"), stream(a.stop()))
			if o := r.ask(t); len(r.sent()) != 1 || o.err == nil || hint.Of(o.err) == "" {
				t.Errorf("%d: %d requests, %v", status, len(r.sent()), o.err)
			}
		}
		serve(t, a, refuse(409, "locked", "x-should-retry", "true"), stream(a.stop())).ask(t).expect(t, "", "")
	})
}

// A resumed session has reasoning to send before the server has shown which field it reads.
func TestReasoningReachesAnUnknownServerAfterAResume(t *testing.T) {
	const plain, content = `"reasoning":"hm"`, `"reasoning_content":"hm"`
	a := chatCompletions()
	a.client = func(e wire.Endpoint) model.Client { return openai.New(e, model.Options{Model: "m"}, openai.Unknown) }
	earlier := []model.Message{{Role: model.Assistant, Text: "x", Reasoning: "hm"}, {Role: model.User, Text: "go on"}}

	r := serve(t, a, stream(delta(`{"reasoning":"so"}`), finish("stop")))
	r.ask(t, earlier...).expect(t, "", "so")
	r.ask(t, earlier...)
	holds(t, r.sent()[0], plain, content)
	if second := r.sent()[1]; !strings.Contains(second, plain) || strings.Contains(second, content) {
		t.Errorf("once the field is known, sent %s", second)
	}
	for refused, kept := range map[string]string{"reasoning": content, "reasoning_content": plain} {
		r := serve(t, a, refuse(400, "property '"+refused+"' is unsupported"), stream(finish("stop")))
		r.ask(t, earlier...).expect(t, "", "")
		if second := r.sent()[1]; strings.Count(second, `"hm"`) != 1 || !strings.Contains(second, kept) {
			t.Errorf("after a refusal of %s, sent %s", refused, second)
		}
	}
}

func TestAnOlderClaudeThinksWithABudget(t *testing.T) {
	a := messagesAPI()
	a.client = func(e wire.Endpoint) model.Client {
		return anthropic.New(e, model.Options{Model: "m", Tuning: model.Tuning{Thinking: "adaptive", Effort: "high"}})
	}
	r := serve(t, a, refuse(400, "adaptive thinking is not supported on this model"),
		refuse(400, "This model does not support the effort parameter."), stream(a.stop()))
	r.ask(t).expect(t, "", "")
	if last := r.sent()[2]; !strings.Contains(last, `"budget_tokens":16000`) || strings.Contains(last, "effort") {
		t.Errorf("sent %s", last)
	}
}
