package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"ambit/internal/text"
)

// An object is a JSON object of unknown shape. What is encoded from one has no
// duplicate key and no broken text, so every reader takes it the same way.
type object map[string]any

func decodeJSON(text string, into any) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows the value")
	}
	return nil
}

func encodeJSON(value any) string {
	data, _ := text.JSON(value) // Every value here was decoded from JSON, or is plain data.
	return string(data)
}

// asObject reads a call's arguments, however often they were wrapped in a string.
func asObject(value any) (object, error) {
	const mostWrappings = 4
	for range mostWrappings {
		switch v := value.(type) {
		case nil:
			return object{}, nil
		case map[string]any:
			return v, nil
		case string:
			if value = nil; strings.TrimSpace(v) != "" && decodeJSON(v, &value) != nil {
				return nil, errors.New("its arguments are not valid JSON")
			}
		}
	}
	return nil, errors.New("its arguments are not a JSON object")
}

// fold normalises a key, so that all spellings that some client accepts compare equal.
func fold(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(strings.ToUpper(key))) // upper first, for the likes of "ſ"
}

// keys returns those of o that are any spelling of the folded names.
func (o object) keys(names string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o)), func(key string) bool {
		return !slices.Contains(strings.Fields(names), fold(key))
	})
}

// texts returns the values under all spellings of the names, since clients differ in which they take.
func (o object) texts(names string) ([]string, error) {
	const mostSpellings = 8
	var texts []string
	for _, key := range o.keys(names) {
		switch v := o[key].(type) {
		case nil:
		case json.Number:
			texts = append(texts, v.String())
		case string:
			if strings.ContainsRune(v, 0) {
				return nil, fmt.Errorf("its argument %q holds a NUL character", key)
			}
			texts = append(texts, v)
		default:
			return nil, fmt.Errorf("its argument %q is not a string", key)
		}
	}
	if len(texts) > mostSpellings {
		return nil, errors.New("it gives one argument in too many spellings")
	}
	return texts, nil
}

// required is texts for an argument without which there is nothing to judge.
func (o object) required(names string) ([]string, error) {
	texts, err := o.texts(names)
	if err == nil && len(texts) == 0 {
		err = fmt.Errorf("it has no %q argument", strings.Fields(names)[0])
	}
	return texts, err
}

// folders is texts for a folder argument. It adds the start folder if the usual key is empty, because a client that
// knows only that key runs there.
func (o object) folders(usual, names string) ([]string, error) {
	texts, err := o.texts(names)
	if given, _ := o[usual].(string); given == "" {
		texts = append(texts, ".")
	}
	return texts, err
}

// objects returns the entries of the lists under the names, and leaves each list in o as it was read.
func (o object) objects(names string) ([]object, error) {
	var all []object
	for _, key := range o.keys(names) {
		value := o[key]
		if text, ok := value.(string); ok && decodeJSON(text, &value) != nil {
			value = nil
		}
		list, ok := value.([]any)
		if !ok {
			return nil, fmt.Errorf("its argument %q is not a list", key)
		}
		for i := range list {
			entry, err := asObject(list[i])
			if err != nil {
				return nil, err
			}
			list[i], all = map[string]any(entry), append(all, entry)
		}
		o[key] = list
	}
	return all, nil
}
