package tool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// Decode reads a call's arguments into the struct that into points at. It
// forgives what small models do: no arguments at all, keys that it does not
// know, and an object encoded a second time as a string.
func Decode(arguments json.RawMessage, into any) error {
	data := bytes.TrimSpace([]byte(unquoted(arguments)))
	if len(data) == 0 {
		return nil
	}
	err := json.Unmarshal(data, into)
	if err == nil {
		return nil
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return fmt.Errorf("the arguments must be a JSON object, not %s; call the tool again", wrong.Value)
		}
		name := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		name = strings.ToLower(name[:1]) + name[1:] // a field with no tag has its Go name
		return fmt.Errorf("the argument %q must be %s, not %s; call the tool again",
			name, describe(wrong.Type), wrong.Value)
	}
	return fmt.Errorf("the arguments are not valid JSON (%w); call the tool again with one JSON object", err)
}

// unquoted returns the text of a JSON string, and any other value as it stands.
func unquoted(data []byte) string {
	var s string
	if data = bytes.TrimSpace(data); bytes.HasPrefix(data, []byte(`"`)) && json.Unmarshal(data, &s) == nil {
		return s
	}
	return string(data)
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	default:
		return "a whole number"
	}
}

func wrongType[T any](data []byte) error {
	return &json.UnmarshalTypeError{Value: clip(string(data), 40), Type: reflect.TypeFor[T]()}
}

// An Int is a whole number that may also be written "12" or 12.0.
type Int int

// UnmarshalJSON implements json.Unmarshaler.
func (n *Int) UnmarshalJSON(data []byte) error {
	s := strings.TrimSpace(unquoted(data))
	if s == "" || s == "null" {
		return nil
	}
	f, err := strconv.ParseFloat(s, 64)
	if err != nil || f != math.Trunc(f) {
		return wrongType[Int](data)
	}
	*n = Int(max(-math.MaxInt32, min(f, math.MaxInt32))) // so that sums and durations cannot overflow
	return nil
}

// A Bool is a boolean that may also be written "true", "False" or 1.
type Bool bool

// UnmarshalJSON implements json.Unmarshaler.
func (b *Bool) UnmarshalJSON(data []byte) error {
	s := strings.TrimSpace(unquoted(data))
	if s == "" || s == "null" {
		return nil
	}
	v, err := strconv.ParseBool(s)
	if err != nil {
		return wrongType[Bool](data)
	}
	*b = Bool(v)
	return nil
}

// A String is text that may also be written as a bare number, as in {"pattern": 404}.
type String string

// UnmarshalJSON implements json.Unmarshaler.
func (s *String) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '{', '[':
		return wrongType[String](data)
	case 'n':
	default:
		*s = String(unquoted(data))
	}
	return nil
}

// A List is an array that may also be encoded as a string, or be one bare object.
type List[T any] []T

// UnmarshalJSON implements json.Unmarshaler.
func (l *List[T]) UnmarshalJSON(data []byte) error {
	s := strings.TrimSpace(unquoted(data))
	if strings.HasPrefix(s, "{") {
		s = "[" + s + "]"
	}
	if !json.Valid([]byte(s)) {
		return wrongType[List[T]](data)
	}
	return json.Unmarshal([]byte(s), (*[]T)(l))
}
