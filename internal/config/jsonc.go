package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tailscale/hujson"
)

// ReadJSONC reads a file under the same rules and limits as a config. Comments
// and trailing commas become spaces, so every value keeps its line. A file with
// no value gives "null".
func ReadJSONC(path string) ([]byte, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, Unreadable(path, err)
	}
	value, _, err := parseHuJSON(path, data, false)
	if err != nil {
		return nil, err
	}
	value.Standardize()
	return value.Pack(), nil
}

func parseJSONC(name string, data []byte) (*node, error) {
	value, text, err := parseHuJSON(name, data, true)
	if err != nil {
		return nil, err
	}
	return (&lineCounter{text: text, line: 1}).node(value), nil
}

func parseHuJSON(name string, data []byte, placeholders bool) (hujson.Value, []byte, error) {
	text, err := toText(name, data)
	if err == nil {
		text, err = prepare(name, text, placeholders)
	}
	if err != nil {
		return hujson.Value{}, nil, err
	}
	value, err := hujson.Parse(text)
	if err != nil {
		return value, nil, syntaxError(name, text, err)
	}
	return value, text, nil
}

// prepare enforces the limits before the recursive parser runs. It quotes
// placeholders that stand for a whole value, as in `"context": {env:N}`, so
// that what they expand to is never parsed.
func prepare(name string, text []byte, placeholders bool) ([]byte, error) {
	out := make([]byte, 0, len(text)+8)
	depth, values, empty := 0, 0, true
	for rest := text; len(rest) > 0; {
		size, wrap := 1, ""
		switch c := rest[0]; {
		case bytes.HasPrefix(rest, []byte("//")):
			size = through(rest, 2, "\n")
		case bytes.HasPrefix(rest, []byte("/*")):
			size = through(rest, 2, "*/")
		case c == '"':
			size, empty = stringLength(rest), false
		case placeholders && (bytes.HasPrefix(rest, []byte(envMark)) || bytes.HasPrefix(rest, []byte(fileMark))):
			size, wrap, empty = through(rest, 1, "}"), `"`, false
		case c == '{' || c == '[':
			depth, values, empty = depth+1, values+1, false
		case c == '}' || c == ']':
			depth, empty = depth-1, false
		case c == ',':
			values, empty = values+1, false
		case c > ' ':
			empty = false
		}
		if depth > maxDepth || values > maxValues {
			return nil, tooComplex(name, 1+bytes.Count(out, []byte("\n")), depth)
		}
		out = append(append(append(out, wrap...), rest[:size]...), wrap...)
		rest = rest[size:]
	}
	out = append(out, '\n') // ends a comment on the last line
	if empty {
		out = append(out, "null"...)
	}
	return out, nil
}

func tooComplex(name string, line, depth int) error {
	if depth > maxDepth {
		return errorAt(name, line, "nested deeper than the limit of %d levels", maxDepth)
	}
	return errorAt(name, line, "holds more than the limit of %d values", maxValues)
}

// through is the length of text up to and including the first end after from.
func through(text []byte, from int, end string) int {
	if i := bytes.Index(text[from:], []byte(end)); i >= 0 {
		return from + i + len(end)
	}
	return len(text)
}

func stringLength(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

func syntaxError(name string, text []byte, err error) error {
	var line, column int
	if _, scanErr := fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column); scanErr != nil {
		return errorAt(name, 0, "not valid JSON: %v", err)
	}
	what := errors.Unwrap(err).Error()
	literal, isLiteral := strings.CutPrefix(what, "invalid literal: ")
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		line = min(line, 1+bytes.Count(bytes.TrimRight(text, " \t\n"), []byte("\n")))
		return errorAt(name, line, "not valid JSON: the file ends too soon; a closing quote or bracket is missing")
	// The message leaves out the literal, because it may be an API key.
	case isLiteral && strings.HasPrefix(literal, `"`):
		what = `a string is not closed, or holds a tab or a lone backslash (write \t or \\)`
	case isLiteral:
		what = "names and text need double quotes"
	case strings.ContainsAny(what, "“”‘’") || strings.Contains(what, `'\''`):
		what += `; use straight double quotes (")`
	case strings.Contains(what, "'`'"):
		what += "; remove the Markdown fence"
	case strings.Contains(what, "'#'"):
		what += "; a comment starts with //"
	case strings.Contains(what, `'\u00a0'`):
		what += "; replace the no-break space with a plain one"
	}
	return errorAt(name, line, "not valid JSON at column %d: %s", column, what)
}

// A lineCounter turns offsets, given in rising order, into lines.
type lineCounter struct {
	text         []byte
	offset, line int
}

func (c *lineCounter) at(offset int) int {
	c.line += bytes.Count(c.text[c.offset:offset], []byte("\n"))
	c.offset = offset
	return c.line
}

func (c *lineCounter) node(v hujson.Value) *node {
	n := &node{line: c.at(v.StartOffset)}
	switch v := v.Value.(type) {
	case *hujson.Object:
		n.kind = object
		for _, m := range v.Members {
			name := c.node(m.Name)
			child := c.node(m.Value)
			child.key, child.keyLine = name.text, name.line
			n.children = append(n.children, child)
		}
	case *hujson.Array:
		n.kind = list
		for _, element := range v.Elements {
			n.children = append(n.children, c.node(element))
		}
	case hujson.Literal:
		if v.Kind() != 'n' {
			n.kind, n.text = scalar, v.String()
		}
	}
	return n
}
