// Package tui is the interactive terminal. It works inline: finished lines go to the terminal's own scrollback and are
// never drawn again, and only a few live lines at the bottom change. The mouse is not captured, so that selecting,
// searching and copying work as usual.
//
// [Run] shows a session with Bubble Tea. The model holds all state. Only the UI's goroutine touches it, so
// other goroutines send it a change. The feed turns the session's events into lines, and a panel shows a question in
// place of the input. Text from a session is raw, and must be escaped before it is styled.
package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"ambit/internal/session"
	"ambit/internal/session/remote"
)

// Options configure the terminal UI.
type Options struct {
	Getenv   func(string) string
	Environ  []string
	Prompt   string // sent at once
	Thinking bool   // show reasoning from the start
	In, Out  *os.File
}

// ErrInterrupt says that SIGINT came. It is also a context.Canceled.
var ErrInterrupt = fmt.Errorf("SIGINT: %w", context.Canceled)

// Run shows a session until it ends, the person detaches, ctx ends or SIGINT comes. In each case the terminal is
// restored, and an unsent draft is kept. After /detach it returns remote.ErrDetached. The caller leaves the seat.
func Run(ctx context.Context, seat *remote.Seat, o Options) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	m := newModel(seat, o)
	sigint := make(chan os.Signal, 1)
	signal.Notify(sigint, os.Interrupt)
	defer signal.Stop(sigint)
	go func() {
		for {
			select {
			case <-sigint:
				if time.Now().UnixNano() > m.ignoreInterruptUntil.Load() {
					cancel(ErrInterrupt)
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	program := tea.NewProgram(m,
		tea.WithContext(ctx), tea.WithInput(o.In), tea.WithOutput(o.Out), tea.WithEnvironment(o.Environ),
		tea.WithoutSignalHandler(), tea.WithFilter(m.filter),
		// Only the terminal's own palette is used, so there is nothing to detect, and no tmux to ask.
		tea.WithColorProfile(colorprofile.ANSI),
	)
	u := &ui{send: program.Send}
	client := seat.Follow(func(e session.Event) { program.Send(e) }, u.ask)
	go func() {
		client.Wait()
		program.Send(change(func(m *model) tea.Cmd {
			m.over = true
			return nil
		}))
	}()
	_, err := program.Run()

	if draft := m.editor.Value(); draft != "" {
		_, _ = seat.Submit(seat.Actor, session.Input{Kind: session.Draft, Text: draft}) // After /quit it is too late.
	}
	if errors.Is(context.Cause(ctx), ErrInterrupt) {
		return ErrInterrupt
	}
	return cmp.Or(m.failure, ctx.Err(), err)
}
