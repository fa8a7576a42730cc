package gate

import (
	"ambit/internal/host/tool"
	"ambit/internal/policy/effect"
)

// withLine adds a command line to those of a call. A change's check is one more, and a yes covers both.
func withLine(earlier *effect.Effect, e effect.Effect) *effect.Effect {
	if earlier != nil {
		e.Resource = earlier.Resource + "\n" + e.Resource
	}
	return &e
}

// checksEdit reports a call whose command line is only the check of an edit, and so does not tell it from others.
func (p *activeCall) checksEdit() bool { return p.call.Tool == "edit" || p.call.Tool == "write" }

// Saver implements tool.Pass.
func (p *activeCall) Saver() tool.Saver { return p.call.Undo }
