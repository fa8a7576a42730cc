package model_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"ambit/internal/model"
)

func TestAConversationNeverEndsWithTheModelsWords(t *testing.T) {
	for _, a := range adapters() {
		r := serve(t, a, stream(a.stop()))
		r.ask(t, model.Message{Role: model.Assistant, Text: "The disk is "})
		if _, rest, _ := strings.Cut(r.sent()[0], "The disk is "); !strings.Contains(rest, `"role":"user"`) {
			t.Errorf("%s: %s", a.name, r.sent()[0])
		}
	}
}

func TestAMisspeltCallDoesNotSpoilTheSession(t *testing.T) {
	for _, a := range adapters() {
		calls := []model.Call{{ID: "a", Name: "bash<|channel|>commentary"}, {ID: "b", Name: strings.Repeat("n", 300)}}
		r := serve(t, a, stream(a.stop()))
		r.ask(t, step(outcome{Reply: model.Reply{Calls: calls}})...)
		holds(t, r.sent()[0], `"bash__channel__commentary"`, `"`+strings.Repeat("n", 64)+`"`)
		if strings.Contains(r.sent()[0], "<|") || calls[0].Name != "bash<|channel|>commentary" {
			t.Errorf("%s: %s\n%v", a.name, r.sent()[0], calls)
		}
	}
}

func TestARefusedSchemaCostsOnlyItsPrecision(t *testing.T) {
	const (
		sound = `{"type":"object","properties":{"n":{"type":"integer","minimum":1}}}`
		odd   = `{"$schema":"x","type":"object","oneOf":[{"required":["tags"]}],` +
			`"required":["tags","$top"],"properties":{"$top":{},` +
			`"tags":{"type":"array","description":"Labels."},"any":true,` +
			`"kind":{"anyOf":[{"const":"a"},{"type":["string","null"],"enum":["b"]}]}}}`
	)
	plain := []string{
		`"description":"Also: {\"oneOf\":[{\"required\":[\"tags\"]}],\"properties\":{\"$top\":{}}}"`, `"any":{}`,
		`"kind":{"anyOf":[{"description":"Also: {\"const\":\"a\"}"},{"type":"string","enum":["b"]}]}`,
		`"tags":{"type":"array","description":"Labels.","items":{}}`, `"required":["tags"]`,
	}
	tools := []model.Tool{
		{Name: "read", Schema: json.RawMessage(sound)}, {Name: "db_Query", Schema: json.RawMessage(odd)},
	}
	for refusal, named := range map[string]bool{
		`tools.1.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level`:     true,
		`Invalid schema for function 'db_Query': In context=('properties', 'tags'), array schema missing items.`: true,
		`Unknown name "const" at 'tools[0].function_declarations[1].parameters': Cannot find field.`:             false,
	} {
		for _, a := range adapters() {
			r := serve(t, a, refuse(400, `{"error":{"message":`+quote(refusal)+`}}`), stream(a.stop()))
			for range 2 {
				if _, err := r.client.Stream(t.Context(), model.Request{Tools: tools}, nil); err != nil {
					t.Fatalf("%s: %v", a.name, err)
				}
			}
			sent := r.sent()
			holds(t, sent[0], sound, odd)
			holds(t, sent[2], plain...)
			if strings.Contains(sent[2], sound) != named {
				t.Errorf("%s, after %s: %s", a.name, refusal, sent[2])
			}
		}
	}
	r := serve(t, chatCompletions(), refuse(400, `{"error":"Invalid schema for function 'read'"}`))
	if _, err := r.client.Stream(t.Context(), model.Request{Tools: tools}, nil); err == nil || len(r.sent()) != 3 {
		t.Errorf("a refusal that nothing mends: %v after %d requests", err, len(r.sent()))
	}
}

func TestChatCompletionsMeetsAnotherModelsHistory(t *testing.T) {
	history := step(outcome{Reply: model.Reply{Calls: []model.Call{{ID: "functions.read:0", Name: "read"}}}})
	for refusal, c := range map[string]struct{ gone, added string }{
		`messages.1.content.0.tool_use.id: ` +
			`String should match pattern '^[a-zA-Z0-9_-]+$'`: {gone: `"functions.read:0"`},
		`Invalid 'messages[1].tool_calls[0].id': string too long. ` +
			`Expected a string with maximum length 40`: {gone: `"functions.read:0"`},
		`invalid temperature: ` +
			`only 1 is allowed for this model`: {gone: `"temperature"`},
		`thinking is enabled but reasoning_content is missing in assistant ` +
			`tool call message at index 1`: {added: `"reasoning_content":" "`},
	} {
		r := serve(t, chatCompletions(),
			refuse(400, `{"error":{"message":`+quote(refusal)+`}}`), stream(finish("stop")))
		_, err := r.client.Stream(t.Context(), model.Request{Messages: history, Temperature: new(0.2)}, nil)
		sent, part := r.sent(), cmp.Or(c.gone, c.added)
		if err != nil || strings.Contains(sent[0], part) != (c.gone != "") ||
			strings.Contains(sent[1], part) != (c.added != "") {
			t.Errorf("%s: %v\n%q", refusal, err, sent)
		}
	}
}

func TestOpenRouterPassesOnItsProvidersWords(t *testing.T) {
	ask := func(raw string) error {
		return serve(t, chatCompletions(), refuse(400,
			`{"error":{"message":"Provider returned error","code":400,"metadata":{"raw":`+quote(raw)+`}}}`)).ask(t).err
	}
	overflow, ok := errors.AsType[*model.OverflowError](
		ask(`{"error":{"message":"prompt is too long: 9001 tokens \u003e 9000 maximum"}}`))
	if !ok || overflow.Window != 9000 {
		t.Errorf("overflow: %v", overflow)
	}
	if err := ask("the region is closed"); !strings.Contains(err.Error(), "the region is closed") {
		t.Error(err)
	}
}

func TestAnAnswerThatItsVendorGaveUpIsNotTakenForWhole(t *testing.T) {
	for reason, want := range map[string]string{
		"insufficient_system_resource": "whole", "network_error": "whole",
		"function_call_filter: MALFORMED_FUNCTION_CALL": "whole",
		"content_filter: RECITATION":                    "content filter",
		"sensitive":                                     "content filter", "model_context_window_exceeded": "length",
	} {
		synctest.Test(t, func(t *testing.T) {
			a := chatCompletions()
			o := serve(t, a, stream(a.text("half"), finish(reason), event("[DONE]")),
				stream(a.text("whole"), a.stop())).ask(t)
			if o.err != nil && !strings.Contains(o.err.Error(), want) ||
				o.err == nil && !slices.Contains([]string{o.Text, string(o.Finish)}, want) {
				t.Errorf("%s: %+v", reason, o)
			}
		})
	}
}

func TestResponsesKeepsPhasesAndCountsCacheWrites(t *testing.T) {
	a := responsesAPI()
	message := func(phase, text string) string {
		item := `"item":{"type":"message","phase":"` + phase + `"}}`
		return event(`{"type":"response.output_item.added",`+item) +
			a.text(text) + event(`{"type":"response.output_item.done",`+item)
	}
	r := serve(t, a, stream(message("commentary", "One."), message("commentary", "Two."), a.call("a", "read", "{}"),
		event(`{"type":"response.completed","response":{"usage":{"input_tokens":100,`+
			`"input_tokens_details":{"cached_tokens":60,"cache_write_tokens":30}}}}`)))
	o := r.ask(t)
	if o.expect(t, "One.\n\nTwo.", "", "read {}"); o.Usage != (model.Usage{Input: 10, CacheRead: 60, CacheWrite: 30}) {
		t.Errorf("usage %+v", o.Usage)
	}
	r.ask(t, step(o)...)
	holds(t, r.sent()[1], `"role":"assistant","phase":"commentary"`)
}
