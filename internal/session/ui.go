// Package session is an interactive session without its looks: start-up, prompts,
// slash commands and completion. The terminal UI and the plain line mode both stand on it.
package session

import (
	"context"
	"errors"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/host"
	"ambit/internal/host/sandbox"
)

// A UI shows things and asks things. All text given to it is raw, so it must escape it. Its methods may be called from any goroutine.
type UI interface {
	host.Person
	// Show gets the session's events.
	Show(agent.Event)
	// Replay shows the end of a session that has been resumed.
	Replay([]transcript.Message)
	// Say shows ambit's own words.
	Say(Note)
	// Choose returns the index of the item picked, or ErrCancelled.
	Choose(ctx context.Context, m Menu) (int, error)
	// Input returns a line of text, or ErrCancelled.
	Input(ctx context.Context, f Field) (string, error)
	// Progress shows how far a download has got, until the next call or the end of the command.
	Progress(label string, done, total int64)
	// Copy puts text on the clipboard of the person's own machine.
	Copy(text string)
}

var (
	// ErrCancelled says that a person backed out of a menu or a field.
	ErrCancelled = errors.New("cancelled")
	// ErrQuit says that a person wants to leave.
	ErrQuit = errors.New("quit")
)

// A Note is a block of ambit's own words. Its parts are shown in this order.
type Note struct {
	Tone  Tone
	Title string
	Text  string      // plain lines
	Rows  [][2]string // a name and what there is to say of it
	Diff  string
	Link  string // on a line of its own that is never broken, so that it can be clicked or copied
}

// A Tone colours a Note.
type Tone uint8

// The tones.
const (
	Plain Tone = iota
	Good
	Warning
)

// A Menu offers items, of which one is picked.
type Menu struct {
	Title    string
	Items    []Item
	Selected int
	// Careful marks a menu that grants something, so keys typed before it appeared must not answer it.
	Careful bool
}

// An Item is an entry of a menu, or a completion.
type Item struct{ Label, Detail string }

// A Field asks for a line of text.
type Field struct {
	Title, Example string
	Secret         bool
}

// Status is what a status line shows.
type Status struct {
	User, Host string
	Root       bool
	Folder     string // with "~" for the home folder
	Agent      string
	Model      string
	OffHost    bool
	Auto       bool
	Level      sandbox.Level
	// Used and Window are in tokens. Window is 0 if it is not known.
	Used, Window int
	Session      string // "" until it is stored
}
