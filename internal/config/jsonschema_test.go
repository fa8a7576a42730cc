package config

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

// validator fails if a key has no shape or no description.
func validator(t *testing.T) func(text []byte) error {
	t.Helper()
	shape, err := Schema()
	if err != nil {
		t.Fatal(err)
	}
	data, _ := json.Marshal(shape)
	var schema jsonschema.Schema
	if err := json.Unmarshal(data, &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	return func(text []byte) error {
		var value any
		if err := json.Unmarshal(text, &value); err != nil {
			t.Fatal(err)
		}
		return resolved.Validate(value)
	}
}

func TestSchemaAcceptsTheStartingPolicies(t *testing.T) {
	validate := validator(t)
	for _, name := range []string{"triage", "folder", "regulated", "ci"} {
		text, err := ReadJSONC(filepath.Join("../ui/cli/starters", name+".jsonc"))
		if err == nil {
			err = validate(text)
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSchemaChecksValues(t *testing.T) {
	validate := validator(t)
	for text, valid := range map[string]bool{
		`{"permission": "ask", "theme": 1, "compaction": {"auto": "{env:A}"}}`:      true,
		`{"permissions": [{"action": "shell", "resource": "*", "effect": "deny"}]}`: true,
		`{"mcp": {"servers": {"a": {"command": ["x"], "oauth": false}}}}`:           true,
		`{"permission": {"bash": {"rm *": "denied"}}}`:                              false,
		`{"permissions": [{"action": "shell"}]}`:                                    false,
		`{"agent": {"a": {"steps": "many"}}}`:                                       false,
		`{"commands": {"a": {"subagent": 3}}}`:                                      false,
		`{"discord": {"quorum": -1}}`:                                               false,
		`{"share": true}`:                                                           false,
	} {
		if err := validate([]byte(text)); (err == nil) != valid {
			t.Errorf("%s: %v", text, err)
		}
	}
}

type shapeless struct{}

func (*shapeless) read(*decoder, *node) {}

func TestAReaderNeedsAShape(t *testing.T) {
	var g shaper
	if g.of(reflect.TypeFor[shapeless]()); len(g.errs) != 1 || !strings.Contains(g.errs[0].Error(), "needs a shape") {
		t.Fatal(g.errs)
	}
}
