package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/wire"
	"ambit/internal/redact"
)

const placeholderNote = "Text such as [REDACTED:kind:hash] stands for a secret that you may not see. " +
	"Never put one in a tool call: edit around it, and let commands read secrets from their files."

// A request is a client's. Fields that the gateway does not know stay as they came, but for secrets.
type request struct {
	fields   map[string]json.RawMessage
	model    string
	stream   bool
	tools    []model.Tool
	messages []object
}

func parseRequest(body []byte) (*request, error) {
	r := &request{}
	if err := json.Unmarshal(body, &r.fields); err != nil {
		return nil, errors.New("the request is not a JSON object")
	}
	// Servers written in Go take "Model" for "model", and would read what the gateway did not.
	for key := range r.fields {
		for _, known := range []string{"model", "messages", "stream", "tools"} {
			if key != known && strings.EqualFold(key, known) {
				return nil, fmt.Errorf("the request has a field %q; write it %q", key, known)
			}
		}
	}
	var tools []wire.Tool
	for _, field := range []struct {
		key, want string
		into      any
	}{
		{"model", "a string", &r.model},
		{"stream", "true or false", &r.stream},
		{"tools", "a list of tools", &tools},
		{"messages", "a list of objects", &r.messages},
	} {
		if raw, given := r.fields[field.key]; given && decodeJSON(string(raw), field.into) != nil {
			return nil, fmt.Errorf("the request's %q must be %s", field.key, field.want)
		}
	}
	if r.model == "" || len(r.messages) == 0 {
		return nil, errors.New(`the request needs a "model" and at least one of "messages"`)
	}
	for _, t := range tools {
		r.tools = append(r.tools, model.Tool{Name: t.Function.Name, Schema: t.Function.Parameters})
	}
	return r, nil
}

// redact replaces the secrets in r. It returns how many, and the placeholders that the client does not know.
func (r *request) redact(redactor *redact.Redactor) (count int, made map[string]int) {
	var found requestTexts
	for _, message := range r.messages {
		found.gather("", map[string]any(message), nil)
	}
	// Servers take text for the model in fields of their own too, such as "system" and "documents".
	for key, raw := range r.fields {
		if key != "messages" && key != "model" {
			found.add(&found.documents, string(raw), func(text string) { r.fields[key] = json.RawMessage(text) })
		}
	}
	made = map[string]int{}
	tally := func(step int) {
		for _, text := range slices.Concat(found.texts, found.documents) {
			for p := range placeholders(*text) {
				made[p] += step
			}
		}
	}
	tally(-1)
	count = redactor.All(found.texts, found.documents)
	tally(+1)
	for _, store := range found.stores {
		store()
	}
	if count > 0 {
		r.explainPlaceholders()
	}
	r.fields["messages"] = json.RawMessage(encodeJSON(r.messages))
	return count, made
}

// explainPlaceholders adds to the system message if it can, as many templates allow only one.
func (r *request) explainPlaceholders() {
	first := r.messages[0]
	if first["role"] != "system" && first["role"] != "developer" {
		r.messages = slices.Insert(r.messages, 0, object{"role": "system", "content": placeholderNote})
	} else if text, ok := first["content"].(string); ok {
		first["content"] = text + "\n\n" + placeholderNote
	}
}

func placeholders(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for p := redact.Placeholder(text); p != "" && yield(p); p = redact.Placeholder(text) {
			_, text, _ = strings.Cut(text, p)
		}
	}
}

// requestTexts are copies of the texts in a request, and the ways to put them back.
type requestTexts struct {
	texts, documents []*string
	stores           []func()
}

func (p *requestTexts) add(to *[]*string, text string, store func(string)) {
	*to, p.stores = append(*to, &text), append(p.stores, func() { store(text) })
}

// gather takes every string but ids, signatures and encoded media, which a change would only break.
func (p *requestTexts) gather(key string, value any, set func(any)) {
	switch v := value.(type) {
	case string:
		switch key {
		case "role", "type", "id", "tool_call_id", "signature",
			"thought_signature", "encrypted_content", "data", "file_data":
		case "arguments":
			p.add(&p.documents, v, func(text string) { set(text) })
		default:
			if !strings.HasSuffix(key, "url") || !strings.HasPrefix(v, "data:") {
				p.add(&p.texts, v, func(text string) { set(text) })
			}
		}
	case []any:
		for i, item := range v {
			p.gather("", item, func(changed any) { v[i] = changed })
		}
	case map[string]any:
		if key == "arguments" {
			p.add(&p.documents, encodeJSON(v), func(text string) { set(json.RawMessage(text)) })
			return
		}
		for name, member := range v {
			p.gather(name, member, func(changed any) { v[name] = changed })
		}
	}
}
