package tool

import (
	"context"
	"encoding/json"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/undo/saved"
	"ambit/internal/model"
	"ambit/internal/policy/effect"
)

// A Tool is one function that the model may call.
type Tool struct {
	model.Tool
	// Permission is the tool's main permission. If the policy always denies it, the tool is not offered.
	Permission effect.Permission
	// Plan checks a call's arguments and resolves its paths. It changes nothing
	// and reveals nothing about a file, not even that it exists.
	Plan func(arguments json.RawMessage) (*Plan, error)
}

// A Plan is a call that has not been allowed yet.
type Plan struct {
	Title   string // the command, path or URL
	Effects []effect.Effect
	// Prepare, if set, comes before Preview. It fails if the call lacks the rights, so nobody is asked in vain.
	Prepare func(ctx context.Context, pass Pass) error
	// Preview, if set, returns the diff that Run will then apply exactly. The
	// gate calls it once, after it has found that no rule denies the call.
	Preview func() (string, error)
	// Unsaved, if set, follows Preview, so that one question is enough. It returns the edit whose old state could not
	// be saved, if its Unsaved is set. Run puts to the Pass a loss that was not foreseen.
	Unsaved func(Saver) effect.Effect
	// Run does the work. An error is told to the model, so it names the cause and the next step.
	Run func(ctx context.Context, pass Pass) (Result, error)
}

// A Pass connects a running call to the gate. It is safe for concurrent use.
type Pass interface {
	// Allows reports whether an effect found on the way may happen with no
	// question, as grep asks of each file.
	Allows(e effect.Effect) bool
	// Request puts an effect found on the way to the gate, which may ask a person.
	Request(ctx context.Context, e effect.Effect) error
	// Dial checks a connection that the tool itself makes against the network denies. The address is the "ip:port",
	// and host is the "name:port" that led there, if any.
	Dial(ctx context.Context, host, address string) error
	// Progress shows live output to whoever is watching.
	Progress(text string)
	// Saver is nil if the call cannot change files.
	Saver() Saver

	// Monitor brings the effects of a command that the call starts to the gate, for as long as the command lives.
	Monitor() sandbox.Monitor
	// Stopped returns the command's effects that were refused since it was last called, each with its rule.
	// The advice tells the model what to do about them.
	Stopped() (refusals []string, advice string)
	// Changes sums up all that the command has changed so far, beneath sudo too. If the command still runs, how it has
	// left each file is noted now. It is empty if the call has no undo.
	Changes() saved.Summary
	// Waited is how long the command has spent waiting for people.
	Waited() time.Duration
}

// A Result keeps the model's text apart from what people see.
type Result struct {
	Output  string
	Advice  string // follows Output, for the model alone
	Images  []model.Image
	Display transcript.Display
	// Edited is the file that the tool itself has written. What its commands change is known to the Pass.
	Edited saved.Summary
}
