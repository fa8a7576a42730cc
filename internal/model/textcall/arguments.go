package textcall

import (
	"encoding/json"
	"strconv"
	"strings"

	"ambit/internal/model"
	"ambit/internal/text"
)

const maxNesting = 32

type fields map[string]json.RawMessage

// arguments reads a JSON object, a list of keys and values in brackets, or a tag for each key.
func (p *parser) arguments(tool model.Tool) (string, bool) {
	if p.sees("{") {
		if data, ok := p.json(); ok {
			return data, true
		}
	}
	if p.sees("{", "(") {
		data, ok := p.value(0)
		return string(data), ok
	}
	return p.taggedArguments(tool)
}

func (p *parser) taggedArguments(tool model.Tool) (string, bool) {
	var schema struct {
		Properties map[string]struct{ Type string }
	}
	_ = json.Unmarshal(tool.Schema, &schema) // A value of unknown type stays a string.
	arguments := fields{}
	for {
		ahead := *p
		t, ok := ahead.tag()
		if !ok || !t.opensArgument() {
			// Without a closing tag, more arguments may have been meant to follow.
			return string(marshal(arguments)), ok && t.endsCall()
		}
		key, value, ok := p.taggedArgument()
		if !ok {
			return "", false
		}
		if kind := schema.Properties[key].Type; kind != "" && kind != "string" && json.Valid([]byte(value)) {
			arguments[key] = json.RawMessage(value)
		} else {
			arguments[key] = marshal(value)
		}
	}
}

func (p *parser) taggedArgument() (key, value string, ok bool) {
	p.sees()
	opening := p.rest[1:]
	t, _ := p.tag()
	if t.name == "arg_key" {
		key, ok = p.until("</arg_key>")
		if !ok || !p.take("<arg_value>") {
			return "", "", false
		}
		value, ok = p.until("</arg_value>")
		return strings.TrimSpace(key), value, ok
	}
	_, attributes := cutTagName(opening)
	value, ok = p.until("</" + strings.TrimSuffix(opening, attributes) + ">")
	if strings.HasPrefix(attributes, "=") { // Qwen gives the value lines of its own.
		// A key inside the value means that this one was not closed.
		ok = ok && !strings.Contains(value, "\n<parameter=")
		value = strings.TrimSuffix(strings.TrimPrefix(value, "\n"), "\n")
	}
	return t.value, value, ok
}

// value reads Gemma's {key:<|"|>text<|"|>} and Llama's (key="text"), and returns JSON.
func (p *parser) value(depth int) (json.RawMessage, bool) {
	for _, quote := range []string{`<|"|>`, "<escape>"} {
		if p.take(quote) {
			text, ok := p.until(quote)
			return marshal(text), ok
		}
	}
	switch {
	case depth > maxNesting:
		return nil, false
	case p.take("{"):
		return p.object("}", depth)
	case p.take("("):
		return p.object(")", depth)
	case p.take("["):
		return p.list(depth)
	case p.sees(`"`, "'"):
		text, ok := p.quoted()
		return marshal(text), ok
	}
	literal := json.RawMessage(strings.ToLower(p.word()))
	return literal, json.Valid(literal)
}

func (p *parser) object(end string, depth int) (json.RawMessage, bool) {
	object := fields{}
	for !p.take(end) {
		key := p.word()
		if key == "" && p.sees(`"`, "'") {
			key, _ = p.quoted()
		}
		if key == "" || !p.take(":") && !p.take("=") {
			return nil, false
		}
		value, ok := p.value(depth + 1)
		if !ok || !p.take(",") && !p.sees(end) {
			return nil, false
		}
		object[key] = value
	}
	return marshal(object), true
}

func (p *parser) list(depth int) (json.RawMessage, bool) {
	list := []json.RawMessage{}
	for !p.take("]") {
		value, ok := p.value(depth + 1)
		if !ok || !p.take(",") && !p.sees("]") {
			return nil, false
		}
		list = append(list, value)
	}
	return marshal(list), true
}

// quoted reads a string in either kind of quote. An escape that it does not know is an error, not a guess.
func (p *parser) quoted() (string, bool) {
	quote := p.rest[0]
	p.rest = p.rest[1:]
	var text strings.Builder
	for p.rest != "" && p.rest[0] != quote {
		r, _, rest, err := strconv.UnquoteChar(p.rest, quote)
		if err != nil {
			return "", false
		}
		text.WriteRune(r)
		p.rest = rest
	}
	return text.String(), p.take(string(quote))
}

func marshal[T string | fields | []json.RawMessage](v T) json.RawMessage {
	data, _ := text.JSON(v) // Strings and checked JSON always encode.
	return data
}
