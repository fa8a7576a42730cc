package line

import (
	"context"
)

// Unstyle keeps the questions free of escape sequences, whatever TERM says.
func (t *Terminal) Unstyle() { t.style = false }

// Discard drops what has been typed so far, which must not answer the next question.
func (t *Terminal) Discard() error { return t.show("") }

// ReadUnseen is ReadLine for a secret.
func (t *Terminal) ReadUnseen(ctx context.Context, prompt string) (string, error) {
	t.in.Reset(t.tty)
	secret, err := ReadSecret(ctx, t.tty, t.tty, prompt)
	if err != nil {
		return "", t.noLine(ctx, err)
	}
	return secret, nil
}
