package gateway

import (
	"encoding/json"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/textcall"
	"ambit/internal/model/wire"
)

const (
	callOpen, callClose = "<tool_call>", "</tool_call>"
	escapedOpen         = "&lt;tool_call>"
	unreadableText      = "\n[The hub withheld the rest of this answer: " +
		"the tool calls written in it cannot be judged.]\n"
)

// judgeText returns the text that a sieve held, with each call in it spelled anew or replaced by decide's notice.
// Quoted calls are judged too, because a client may not tell them apart.
func judgeText(held string, tools []model.Tool, decide func(model.Call) (model.Call, string)) string {
	var out strings.Builder
	passed := map[string]bool{}
	done, count := 0, 0
	for _, span := range textcall.Find(held, tools) {
		count += len(span.Calls)
		if span.Unread || count > wire.MaxCalls {
			return unreadableText
		}
		if span.Broken {
			continue
		}
		out.WriteString(escapeCallTags(held[done:span.Start]))
		done = span.End
		for _, call := range span.Calls {
			call, notice := decide(call)
			if notice != "" {
				out.WriteString(notice)
				continue
			}
			object := encodeCall(call)
			passed[object] = true
			if held[span.Start] != '{' {
				object = callOpen + "\n" + object + "\n" + callClose
			}
			out.WriteString(object)
		}
	}
	out.WriteString(escapeCallTags(held[done:]))
	// Broken markup on both sides of a replaced call could join into a new one.
	for _, span := range textcall.Find(out.String(), tools) {
		if span.Unread {
			return unreadableText
		}
		for _, call := range span.Calls {
			if !passed[encodeCall(call)] {
				return unreadableText
			}
		}
	}
	return out.String()
}

func escapeCallTags(text string) string { return strings.ReplaceAll(text, callOpen, escapedOpen) }

// encodeCall writes a call as JSON. Marshal escapes "<", so no argument can end the block around it.
func encodeCall(call model.Call) string {
	data, _ := json.Marshal(struct { // The arguments of a call that passed are valid JSON.
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
	}{call.Name, json.RawMessage(call.Arguments)})
	return string(data)
}
