package text

import (
	"bytes"
	"encoding/json"
)

// JSON is json.Marshal that leaves <, > and & as they are, for text that a person or a model reads.
func JSON[T any](v T) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// JSONString returns s as a JSON string, with its quotes.
func JSONString(s string) string {
	data, _ := JSON(s) // A string always encodes.
	return string(data)
}
