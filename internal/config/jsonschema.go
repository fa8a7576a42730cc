package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// A Shape is a JSON Schema.
type Shape = jsonschema.Schema

// A shaped type accepts something that its Go type does not show, such as either a word or an object.
type shaped interface {
	shape(g *shaper) *Shape
}

// A wordSet is a setting that is one of a few words. Both its read method and the schema take them from here.
type wordSet interface {
	words() []string
}

// A shaper derives shapes from types, as a decoder reads them.
type shaper struct {
	loader *loader
	defs   map[string]*Shape
	errs   []error
}

// Schema describes a config file, in both dialects.
func Schema() (*Shape, error) {
	g := &shaper{loader: blankLoader(Options{}), defs: map[string]*Shape{
		"placeholder": {Type: "string", Pattern: `\{(env|file):`},
	}}
	s := g.fields(reflect.TypeFor[document]())
	s.Schema, s.Title, s.Defs = "https://json-schema.org/draft/2020-12/schema", "ambit configuration", g.defs
	s.Extra = map[string]any{"allowComments": true, "allowTrailingCommas": true} // VS Code's words for JSONC
	for name, property := range s.Properties {
		if property.Description == "" {
			g.errs = append(g.errs, fmt.Errorf("the key %s has no description", name))
		}
	}
	s.Properties["$schema"] = &Shape{Type: "string", Description: "This schema's path, for editors"}
	return s, errors.Join(g.errs...)
}

func (g *shaper) of(t reflect.Type) *Shape {
	switch v := reflect.New(t).Interface().(type) {
	case shaped:
		return v.shape(g)
	case wordSet:
		return wordOf(v.words()...)
	case reader:
		if t.Kind() == reflect.Struct && !hasKeys(t) {
			g.errs = append(g.errs,
				fmt.Errorf("%s has a read method and no tagged field, and so needs a shape method", t))
			return &Shape{}
		}
	}
	switch t.Kind() {
	case reflect.String:
		return textShape()
	case reflect.Bool:
		return orPlaceholder(&Shape{Type: "boolean"})
	case reflect.Int:
		return orPlaceholder(&Shape{Type: "integer", Minimum: new(0.0)})
	case reflect.Float64:
		return orPlaceholder(&Shape{Type: "number", Minimum: new(0.0)})
	case reflect.Pointer:
		return g.of(t.Elem())
	case reflect.Slice:
		return listOf(g.of(t.Elem()))
	case reflect.Map:
		return mapOf(g.of(t.Elem()))
	case reflect.Struct:
		return g.fields(t)
	}
	g.errs = append(g.errs, fmt.Errorf("%s has no shape", t))
	return &Shape{}
}

func hasKeys(t reflect.Type) bool {
	return slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool {
		return f.Tag.Get("key") != ""
	})
}

// fields describes a struct. The schema allows unknown keys, because the loader does.
func (g *shaper) fields(t reflect.Type) *Shape {
	s := &Shape{Type: "object", Properties: map[string]*Shape{}}
	for _, k := range g.loader.keysOf(t) {
		if k.ignored {
			s.Properties[k.name] = &Shape{Description: "Loads, and does nothing in ambit"}
			continue
		}
		f := t.FieldByIndex(k.index)
		first, _, _ := strings.Cut(f.Tag.Get("key"), ",")
		property := *g.of(f.Type)
		property.Description = describe(t, first)
		s.Properties[k.name] = &property
	}
	return s
}

// named defines a shape that is used in several places, and returns a reference to it.
func (g *shaper) named(name string, s *Shape) *Shape {
	g.defs[name] = s
	return &Shape{Ref: "#/$defs/" + name}
}

func shapeOf[T any](g *shaper) *Shape  { return g.of(reflect.TypeFor[T]()) }
func fieldsOf[T any](g *shaper) *Shape { return g.fields(reflect.TypeFor[T]()) }

func textShape() *Shape             { return &Shape{Type: "string"} }
func anyOf(shapes ...*Shape) *Shape { return &Shape{AnyOf: shapes} }
func orPlaceholder(s *Shape) *Shape { return anyOf(s, &Shape{Ref: "#/$defs/placeholder"}) }
func mapOf(value *Shape) *Shape     { return &Shape{Type: "object", AdditionalProperties: value} }
func listOf(item *Shape) *Shape     { return anyOf(&Shape{Type: "array", Items: item}, item) }

func wordOf(words ...string) *Shape {
	s := &Shape{}
	for _, word := range words {
		s.Enum = append(s.Enum, word)
	}
	return orPlaceholder(s)
}

func statementOf(g *shaper, effect *Shape) *Shape {
	s := fieldsOf[statement](g)
	s.Properties["effect"], s.Required = effect, []string{"action", "resource", "effect"}
	return s
}

func (*rules) shape(g *shaper) *Shape {
	action := g.named("action", wordOf("allow", "ask", "deny"))
	byPattern := g.named("patterns", anyOf(action, mapOf(action)))
	byName := mapOf(byPattern)
	byName.Properties = map[string]*Shape{}
	for _, name := range permissionNames() {
		byName.Properties[name] = byPattern
	}
	return g.named("rules", anyOf(action, byName, &Shape{Type: "array", Items: statementOf(g, action)}))
}

func (*policies) shape(g *shaper) *Shape {
	return g.named("policies", listOf(statementOf(g, wordOf("allow", "deny"))))
}

func (*mcpServers) shape(g *shaper) *Shape {
	server := g.named("mcpServer", fieldsOf[mcpEntry](g))
	s := mapOf(server)
	s.Properties = map[string]*Shape{
		"servers": anyOf(mapOf(server), server),
		"timeout": anyOf(shapeOf[mcpTimeout](g), server),
	}
	return s
}

func (*cost) shape(g *shaper) *Shape {
	rate := shapeOf[float64](g)
	rates := map[string]*Shape{"input": rate, "output": rate, "cache_read": rate, "cache_write": rate}
	return listOf(&Shape{Type: "object", Properties: rates})
}

func (*modelName) shape(g *shaper) *Shape {
	return g.named("model", anyOf(textShape(), fieldsOf[modelParts](g)))
}

func (*Ephemeral) shape(*shaper) *Shape {
	return anyOf(&Shape{Type: "boolean"}, wordOf("required", "forbidden"))
}

func (*Audit) shape(g *shaper) *Shape {
	s := fieldsOf[auditFields](g)
	s.Properties["forward"] = wordOf("journald", "syslog")
	return s
}

func (*agentSpec) shape(g *shaper) *Shape   { return g.named("agent", fieldsOf[agentFields](g)) }
func (*commandSpec) shape(g *shaper) *Shape { return g.named("command", fieldsOf[commandFields](g)) }
func (*provider) shape(g *shaper) *Shape    { return g.named("provider", fieldsOf[provider](g)) }
func (*Discord) shape(g *shaper) *Shape     { return fieldsOf[discordFields](g) }
func (*Redact) shape(g *shaper) *Shape      { return fieldsOf[redactFields](g) }
func (*toolRules) shape(g *shaper) *Shape   { return mapOf(shapeOf[bool](g)) }
func (*MCPOAuth) shape(g *shaper) *Shape    { return anyOf(shapeOf[bool](g), fieldsOf[MCPOAuth](g)) }
func (*mcpTimeout) shape(g *shaper) *Shape {
	return anyOf(shapeOf[milliseconds](g), fieldsOf[mcpTimeout](g))
}
func (*milliseconds) shape(g *shaper) *Shape {
	return anyOf(shapeOf[float64](g), &Shape{Type: "boolean"})
}
func (*discordIDs) shape(*shaper) *Shape { return listOf(anyOf(textShape(), &Shape{Type: "integer"})) }
func (*tuning) shape(*shaper) *Shape     { return &Shape{Type: "object"} }

func (*modelSwitch) shape(*shaper) *Shape     { return anyOf(&Shape{Type: "boolean"}, textShape()) }
func (*modelList) shape(*shaper) *Shape       { return listOf(textShape()) }
func (*servedName) shape(*shaper) *Shape      { return textShape() }
func (*subagentDepth) shape(g *shaper) *Shape { return shapeOf[int](g) }
func (*routing) shape(g *shaper) *Shape {
	return g.named("routing", anyOf(fieldsOf[routingFields](g), textShape())) // Other services give it a name.
}
func (*routingSort) shape(*shaper) *Shape { return anyOf(textShape(), &Shape{Type: "object"}) }

func (*instructionPatterns) shape(*shaper) *Shape { return listOf(textShape()) }
func (*perimeters) shape(*shaper) *Shape          { return listOf(textShape()) }
func (*providerLists) shape(*shaper) *Shape       { return listOf(textShape()) }

func (*address) shape(*shaper) *Shape   { return textShape() }
func (*part) shape(*shaper) *Shape      { return textShape() }
func (*located) shape(*shaper) *Shape   { return textShape() }
func (*secret) shape(*shaper) *Shape    { return textShape() }
func (*Retention) shape(*shaper) *Shape { return textShape() }

func (*variants) shape(*shaper) *Shape { return listOf(&Shape{Type: "object"}) }
func (*Reserve) shape(g *shaper) *Shape {
	return anyOf(shapeOf[int](g), &Shape{Type: "string", Pattern: `^[1-9]\d?(\.\d+)?%$`})
}

func (*skillPaths) shape(*shaper) *Shape {
	paths := listOf(textShape())
	return anyOf(paths, &Shape{Type: "object", Properties: map[string]*Shape{"paths": paths}})
}

func (*UndoBudget) shape(*shaper) *Shape { return textShape() }
