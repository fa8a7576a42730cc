// Package session runs a conversation by itself, for any number of front ends.
//
// A front end holds a [Session]. It submits input, answers questions, cancels turns and watches events.
// All of these are plain data, so the session may as well be in another process.
//
// Every [Input] becomes a turn: a prompt, a slash command, a "!" line or a change of setting. A turn has an id,
// goes through stages, and ends with exactly one [Ended] event. One turn runs at a time. A prompt that comes
// while the model is at work steers it: it joins the conversation at the next step. Other input waits in the
// queue, unless the table of [Commands] lets it run beside the turn.
//
// Events are numbered. A watcher starts after a number, or from the current [State]. The session does not wait
// for a watcher, and keeps a bounded backlog for it. A watcher that falls further behind gets the State again.
//
// A question is part of the State, so it outlives the front end that first showed it. The first answer counts.
// Package question describes the kinds.
//
// [Open] and [Workspace.Start] run a session in this process. [Follow] is the front end's side: it shows events,
// puts questions and waits for turns.
package session

import (
	"context"
	"iter"

	"ambit/internal/session/conversation"
	"ambit/internal/session/question"
)

// A Session is all that a front end can do. Its methods may be called from any goroutine.
// Its errors are of the type *Error.
type Session interface {
	// Submit returns at once. The turn's Ended event says how it went.
	Submit(by Actor, in Input) (TurnID, error)
	// Answer closes an open question. Any answer but the first gets an error of the kind Late.
	Answer(by Actor, id question.ID, a question.Answer) error
	// Cancel interrupts a turn that is running, or takes back one that waits.
	Cancel(by Actor, id TurnID) error
	// Watch yields the events that follow after, until ctx or the session ends. They must not be changed.
	// An urgent notice counts as shown once the loop's body has returned for it.
	Watch(ctx context.Context, after Seq) iter.Seq[Event]

	// Complete returns the commands or files that word, which begins with "/" or "@", could become.
	Complete(word string) []Item
	// History returns what was typed at terminals before.
	History() History
}

// A TurnID names one input, from Submit to its end.
type TurnID int64

const (
	// Running stands, for Cancel, for whichever turn is running.
	Running TurnID = 0
	// Opening is the first turn of every session. If it fails, the session quits.
	Opening TurnID = 1
)

// A Medium is a kind of front end, or a set of them.
type Medium uint8

// The media.
const (
	Terminal Medium = 1 << iota
	Script
	Editor
	Chat
)

// An Actor is whoever submits, answers or cancels.
type Actor struct {
	Name string // for the audit log; "" is the operator who started the session
	Via  Medium
	// From is the address that the person has logged in from, if any. PID tells their terminal from others.
	From string
	PID  int
	// Guest marks a person who may not approve, so their "!" line asks as the model's would.
	Guest bool
}

// An InputKind says what an Input asks for.
type InputKind string

// The kinds of input.
const (
	// Typed is a line as a person typed it: a prompt, or one of the commands that their medium offers.
	// At a terminal it may also be a "!" line or name @files, and an empty one goes on with an unfinished turn.
	Typed InputKind = ""
	// Prompt is Text for the model, whatever it begins with.
	Prompt InputKind = "prompt"
	// BuiltIn runs the built-in command Name, and Custom the config's. Text is the argument.
	BuiltIn InputKind = "built-in"
	Custom  InputKind = "custom"
	// Shell runs the command line in Text.
	Shell InputKind = "shell"
	// Limit binds the session for good to Rules, which can only make a verdict stricter.
	Limit InputKind = "limit"

	// The rest do not wait for a turn to end.

	// UseAgent and UseModel switch to Name from the next step on. NextAgent takes the next primary agent.
	UseAgent  InputKind = "use-agent"
	UseModel  InputKind = "use-model"
	NextAgent InputKind = "next-agent"
	// Attribute puts on record that the actor did Name, from Origin. A new session takes its title from Text.
	Attribute InputKind = "attribute"
	// Draft keeps Text, which was typed but not sent, in the history.
	Draft InputKind = "draft"
)

// An Input is what a front end submits.
type Input struct {
	Kind   InputKind
	Name   string
	Text   string
	Origin string
	Rules  []string

	// These go with a prompt or a custom command.
	Words    []string // a custom command's arguments, if they are already split
	Files    []string // to attach; a refusal fails the turn
	Mentions []string // to attach if they exist; a refusal is a notice
	Images   []Image
	Uploads  []Upload
	Piped    string // further material, such as standard input

	// Waits gives a prompt a turn of its own, even if it comes while the model is at work.
	Waits bool
	// Steers, if set, makes a prompt join that turn and no other. If it comes too late, it ends with Late.
	Steers TurnID
	// Ticket, if set, has a Recheck question with this subject asked before a steer joins the conversation.
	Ticket string
}

// An Image is a picture that is no file of this host.
type Image = conversation.Image

// An Item is a completion, or an entry of a menu.
type Item struct{ Label, Detail string }
