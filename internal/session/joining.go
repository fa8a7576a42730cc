package session

import (
	"context"
	"strings"
)

// Recap returns what a terminal that has joined shows beneath the state's messages.
func (s *State) Recap() Note {
	note := Note{Tone: Good, Title: "Joined the live session " + s.Status.ID}
	switch {
	case len(s.Questions) > 0:
		note.Text = "It waits for an answer."
	case s.Running() != 0:
		note.Text = "It is still at work."
	case s.Failure != nil:
		note.Tone = Warning
		note.Text = strings.TrimSpace("The last turn did not finish: " + s.Failure.Text + "\n" + s.Failure.Hint)
	}
	return note
}

// IsDetach reports whether a typed line is /detach. A terminal carries that out itself, whatever the session is doing.
func IsDetach(line string) bool { return strings.EqualFold(strings.TrimSpace(line), "/detach") }

// detach is reached only if a front end has not acted on IsDetach.
func (t *turn) detach(context.Context, string) error {
	return &Error{Kind: Usage, Text: "/detach works only when it is typed at a terminal"}
}
