// Package toolcall is what passes between an agent's loop and a host: a call, its progress and its result.
//
// All of it is plain data that encodes as JSON. It holds no policy, no plan and no function, so the loop cannot
// widen what a host allows, and the two need not share a process.
package toolcall

import (
	"ambit/internal/agent/transcript"
	"ambit/internal/model"
)

// A Call asks a host to run one tool.
type Call struct {
	ID    string
	Tool  string
	Input string // as the model wrote it, which may not be valid JSON
	// Author is set if a person typed the call. That answers its ordinary asks, but lifts no deny.
	Author string
	// Repeated says that the model keeps making this very call, so the doom_loop rule applies as well.
	Repeated bool
}

// Progress is news of a call that has not ended yet.
type Progress struct {
	// Started is set once, when the arguments are understood and the call goes to the gate.
	Started bool
	Title   string // with Started: the command, path or URL
	Hosts   string // with Started: where it runs, if not on this machine, with commas between several
	Output  string // otherwise: a piece of live output
}

// A Result is how a call ended. It keeps the model's text apart from what people see.
type Result struct {
	Output  string // a call that failed may have some too
	Advice  string // follows Output, for the model alone
	Images  []model.Image
	Display transcript.Display
	Failure *Failure // nil if the call worked
}

// A Failure says why a call did not work. If the gate refused it, the Result's Display.Refused is set.
type Failure struct {
	Message string
	Hint    string // the next step, if one is known
	// NotStarted says that the call was interrupted before it could have any effect.
	NotStarted bool
}
