package openai

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/wire"
)

// A fragment is a piece of a tool call. Servers leave out, repeat or reuse any of its fields.
type fragment struct {
	Index    *int
	ID       string
	Extra    extra `json:"extra_content"`
	Function struct {
		Name      string
		Arguments wire.Arguments
	}
}

// A draft is a call that is still arriving.
type draft struct {
	index     int
	id, name  string
	signature string
	arguments []byte

	// Where the arguments stand as JSON, kept as they arrive so that nothing is scanned twice.
	depth                   int
	quoted, escaped, closed bool
}

func (d *draft) write(text string) {
	d.arguments = append(d.arguments, text...)
	for _, b := range []byte(text) {
		switch {
		case d.escaped:
			d.escaped = false
		case b == '"':
			d.quoted = !d.quoted
		case d.quoted:
			d.escaped = b == '\\'
		case b == '{':
			d.depth++
		case b == '}':
			d.depth--
			d.closed = d.closed || d.depth == 0
		}
	}
}

// An assembly puts fragments together into calls.
type assembly struct {
	tools  []model.Tool
	drafts []*draft
	size   int
}

func (a *assembly) addAll(fragments []fragment) error {
	for _, f := range fragments {
		a.add(f)
		a.size += len(f.ID) + len(f.Function.Name) + len(f.Function.Arguments) + len(f.Extra.Google.Signature)
		if signature := f.Extra.Google.Signature; signature != "" {
			a.latest(f).signature = signature
		}
		if err := wire.CheckReply(a.size, len(a.drafts)); err != nil {
			return err
		}
	}
	return nil
}

func (a *assembly) add(f fragment) {
	name, arguments := f.Function.Name, string(f.Function.Arguments)
	d := a.latest(f)
	if d == nil {
		a.start(f, name)
		return
	}
	otherID := f.ID != "" && d.id != "" && f.ID != d.id
	otherName := name != "" && d.name != "" && name != d.name
	opens := strings.HasPrefix(strings.TrimSpace(arguments), "{")
	reopens := d.closed && opens
	switch {
	case otherName && !otherID && len(d.arguments) == 0 && !a.offered(d.name) && a.offered(d.name+name):
		d.name += name
	case otherName, otherID && name != "" && (d.closed || opens || arguments == ""):
		a.start(f, name)
		return
	case reopens && f.ID != "" && f.ID == d.id && arguments == string(d.arguments):
		return // the whole call once more, in the last chunk
	case reopens && string(d.arguments) == "{}" && (name == "" || f.ID != "" && f.ID == d.id):
		*d = draft{index: d.index, id: d.id, name: d.name} // a placeholder came first
	case reopens:
		a.start(f, d.name)
		return
	}
	d.id, d.name = cmp.Or(d.id, f.ID), cmp.Or(d.name, name)
	d.write(arguments)
}

// latest returns the call that f would continue: the last at its index, or of those the last with its id.
func (a *assembly) latest(f fragment) *draft {
	var found *draft
	for _, d := range slices.Backward(a.drafts) {
		if f.Index != nil && *f.Index != d.index {
			continue
		}
		if f.ID == "" || f.ID == d.id {
			return d
		}
		found = cmp.Or(found, d)
	}
	return found
}

func (a *assembly) start(f fragment, name string) {
	d := &draft{id: f.ID, name: name}
	if f.Index != nil {
		d.index = *f.Index
	}
	d.write(string(f.Function.Arguments))
	a.drafts = append(a.drafts, d)
}

func (a *assembly) offered(name string) bool {
	return slices.ContainsFunc(a.tools, func(t model.Tool) bool { return t.Name == name })
}

// whole returns the calls. Broken arguments are kept, so that the model can be told of its mistake. If the answer was
// cut off, they are dropped, because they may be only half of what the model meant.
func (a *assembly) whole(cut bool) (calls []model.Call, signed []model.Thought) {
	for _, d := range a.drafts {
		if cut && !json.Valid(d.arguments) || d.name == "" && len(d.arguments) == 0 {
			continue
		}
		if d.signature != "" {
			signed = append(signed, model.Thought{Kind: googleThought, Signature: d.signature, After: len(calls)})
		}
		calls = append(calls, model.Call{ID: d.id, Name: d.name, Arguments: string(d.arguments)})
	}
	return calls, signed
}

// A Fragment is an entry of a chunk's "tool_calls", to be decoded from JSON.
type Fragment = fragment

// An Assembly makes whole calls for someone who reads a server's chunks themselves.
type Assembly struct{ calls assembly }

// NewAssembly takes the tools that the request offered.
func NewAssembly(tools []model.Tool) *Assembly { return &Assembly{assembly{tools: tools}} }

// Add takes the next fragments. It fails once they are past the limits of a reply.
func (a *Assembly) Add(fragments ...Fragment) error { return a.calls.addAll(fragments) }

// An Extra is a call's "extra_content", which its vendor wants back with it.
type Extra = extra

// Calls returns the calls so far, whose arguments may be broken, and any Extra by its call's index.
func (a *Assembly) Calls() ([]model.Call, map[int]Extra) {
	calls, signed := a.calls.whole(false)
	extras := map[int]Extra{}
	for _, t := range signed {
		var e Extra
		e.Google.Signature = t.Signature
		extras[t.After] = e
	}
	return calls, extras
}
