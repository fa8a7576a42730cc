package reliable

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"ambit/internal/model"
	"ambit/internal/model/wire"
	"ambit/internal/text"
)

// maxSingleFixes is how many tools are simplified one by one before all are. A server names one fault at a time, and
// there may be dozens.
const maxSingleFixes = 2

// simplifying answers a refusal of a tool's schema with a plainer one. Each vendor takes its own
// part of JSON Schema, and one MCP tool outside that part would fail every request.
type simplifying struct {
	next  model.Client
	plain sync.Map // the names of the tools whose plain schema a server has taken
}

func (s *simplifying) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	req.Tools = slices.Clone(req.Tools)
	plain := map[string]bool{}
	simplifyTools := func(chosen func(i int, name string) bool) (changed bool) {
		for i, t := range req.Tools {
			if !plain[t.Name] && chosen(i, t.Name) {
				req.Tools[i].Schema, plain[t.Name], changed = marshal(simplify(wire.Schema(t), true)), true, true
			}
		}
		return changed
	}
	simplifyTools(func(_ int, name string) bool {
		_, known := s.plain.Load(name)
		return known
	})
	for refusals := 0; ; refusals++ {
		reply, err := s.next.Stream(ctx, req, on)
		if err == nil {
			for name := range plain {
				s.plain.Store(name, true)
			}
		}
		refusal, ok := errors.AsType[*wire.ServerError](err)
		const aboutSchemas = `(?i)schema|function_declarations|tools\W.*parameters`
		if !ok || reply.Text+reply.Reasoning != "" || !regexp.MustCompile(aboutSchemas).MatchString(refusal.Message) {
			return reply, err
		}
		named := func(i int, name string) bool {
			return refusals < maxSingleFixes &&
				(strings.Contains(refusal.Message, fmt.Sprintf("tools.%d.", i)) ||
					strings.Contains(refusal.Message, "function '"+name+"'"))
		}
		if !simplifyTools(named) && !simplifyTools(func(int, string) bool { return true }) {
			return reply, err
		}
	}
}

// A plainSchema has only the keywords that every vendor takes.
type plainSchema struct {
	Type        string                 `json:"type,omitempty"`
	Description string                 `json:"description,omitempty"`
	Enum        []string               `json:"enum,omitempty"`
	Items       *plainSchema           `json:"items,omitempty"`
	AnyOf       []plainSchema          `json:"anyOf,omitempty"`
	Properties  map[string]plainSchema `json:"properties,omitzero"`
	Required    []string               `json:"required,omitempty"`
}

// keywords are the parts of a schema that have not been moved into a plainSchema yet.
type keywords = map[string]json.RawMessage

// take removes a keyword and returns its value, if that is a T.
func take[T any](rest keywords, name string) T {
	var value, none T
	if json.Unmarshal(rest[name], &value) != nil {
		return none
	}
	delete(rest, name)
	return value
}

// simplify moves what has no place in a plainSchema into its description, where the model still reads it.
func simplify(schema json.RawMessage, root bool) plainSchema {
	var rest keywords
	_ = json.Unmarshal(schema, &rest) // `true` is a schema too, and says nothing
	delete(rest, "$schema")
	p := plainSchema{Type: take[string](rest, "type"), Description: take[string](rest, "description")}
	var types []string
	if json.Unmarshal(rest["type"], &types) == nil && len(types) == 2 && slices.Contains(types, "null") {
		p.Type = types[1-slices.Index(types, "null")]
		delete(rest, "type")
	}
	if !root {
		choices := append(take[[]json.RawMessage](rest, "anyOf"), take[[]json.RawMessage](rest, "oneOf")...)
		for _, choice := range choices {
			p.AnyOf = append(p.AnyOf, simplify(choice, false))
		}
	}
	switch p.Type {
	case "string":
		p.Enum = take[[]string](rest, "enum")
	case "array":
		p.Items = new(simplify(marshal(take[keywords](rest, "items")), false))
	case "object":
		p.takeProperties(rest)
	}
	if len(rest) > 0 {
		p.Description = strings.TrimSpace(p.Description + " Also: " + string(marshal(rest)))
	}
	return p
}

var propertyName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w.-]{1,64}$`) })

func (p *plainSchema) takeProperties(rest keywords) {
	p.Properties = map[string]plainSchema{}
	properties := take[keywords](rest, "properties")
	for name, schema := range properties {
		if propertyName().MatchString(name) {
			p.Properties[name] = simplify(schema, false)
			delete(properties, name)
		}
	}
	if len(properties) > 0 {
		rest["properties"] = marshal(properties)
	}
	p.Required = slices.DeleteFunc(take[[]string](rest, "required"), func(name string) bool {
		_, listed := p.Properties[name]
		return !listed
	})
}

func marshal[T string | map[string]json.RawMessage | plainSchema](v T) []byte {
	data, _ := text.JSON(v) // Strings and checked JSON always encode.
	return data
}
