package effect

import (
	"cmp"
	"reflect"
	"strings"
)

// A Grant is what a person answered Always to. Its pattern lifts asks as a rule would. For a command it may also
// have covers, which say what commands that match the pattern may then do.
type Grant struct {
	Permission string `json:"permission"`
	Prefix     string `json:"prefix"`             // literal text, in which "*" means nothing
	Open       bool   `json:"open,omitempty"`     // anything may follow Prefix
	Shallow    bool   `json:"shallow,omitempty"`  // but not a further folder
	Changing   bool   `json:"changing,omitempty"` // outside the project, it is for changes as well as reading

	Covers     []Cover `json:"covers,omitempty"`
	CoversOnly bool    `json:"coversOnly,omitempty"` // the pattern lifts nothing by itself
	// Call identifies the call that was answered. The covers hold for that call even if the pattern is not Open.
	Call string `json:"call,omitempty"`
	// Input identifies the files that a guarded call took its input from, as they were.
	Input string `json:"input,omitempty"`
	// Start says that the question came before the call started.
	Start bool `json:"start,omitempty"`
	// Text says what is granted, where the pattern does not.
	Text string `json:"text,omitempty"`
}

// Pattern shows the grant as a rule would spell it.
func (g Grant) Pattern() string {
	if g.Open {
		return g.Prefix + "*"
	}
	return g.Prefix
}

// String shows the grant to a person.
func (g Grant) String() string {
	text := g.Permission + " " + g.Pattern()
	if g.Shallow {
		text = g.Permission + " directly in " + g.Prefix
	}
	if g.Permission == string(External) && !g.Changing {
		text += " (reading)"
	}
	return cmp.Or(g.Text, text)
}

// Matches reports whether an open pattern takes in the text. "git log *" takes in the bare "git log" too.
func (g Grant) Matches(text string) bool {
	return g.Open && (strings.HasPrefix(text, g.Prefix) || text == g.Prefix[:len(g.Prefix)-1])
}

// Equal reports whether two grants are the same.
func (g Grant) Equal(other Grant) bool { return reflect.DeepEqual(g, other) }
