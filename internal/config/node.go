package config

import (
	"slices"
	"strconv"

	"ambit/internal/text"
)

// A node is a JSON or YAML value. It keeps lines, order and duplicate keys.
type node struct {
	kind     kind
	line     int
	text     string // of a scalar
	verbatim bool   // text holds no placeholders, whatever it looks like
	key      string // within its parent object
	keyLine  int
	children []*node
}

type kind uint8

const (
	null kind = iota
	scalar
	object
	list
)

// String describes the value for a message.
func (n *node) String() string {
	return [...]string{"an empty value", quote(n.text), "an object", "a list"}[n.kind]
}

// anywhere reports whether found is true of n or of a value inside it.
func (n *node) anywhere(found func(*node) bool) bool {
	return found(n) || slices.ContainsFunc(n.children, func(c *node) bool { return c.anywhere(found) })
}

// quote shortens s to fit in a message.
func quote(s string) string {
	const most = 200
	if len(s) > most {
		return strconv.Quote(text.Head(s, most)) + "..."
	}
	return strconv.Quote(s)
}
