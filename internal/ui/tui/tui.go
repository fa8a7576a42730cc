// Package tui is the interactive terminal. It works inline: finished lines go to the terminal's own scrollback and are
// never drawn again, and only a few live lines at the bottom change.
//
// [Run] opens a session and shows it with Bubble Tea. The model holds all state. Only the UI's goroutine touches it, so
// other goroutines send it a change. The feed turns the session's events into lines, and a panel shows a question in
// place of the input. Text from a session is raw, and must be escaped before it is styled.
package tui

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"ambit/internal/session"
)

// Options configure the terminal UI.
type Options struct {
	Session  session.Options
	Prompt   string // sent at once
	Thinking bool   // show reasoning from the start
	In, Out  *os.File
}

// Run shows a session until the person leaves, ctx ends or SIGINT comes. In each case the
// turn in progress is stopped and stored, and the terminal is restored.
func Run(ctx context.Context, o Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := session.Open(o.Session)
	m := newModel(s, o)
	sigint := make(chan os.Signal, 1)
	signal.Notify(sigint, os.Interrupt)
	defer signal.Stop(sigint)
	go func() {
		for {
			select {
			case <-sigint:
				if time.Now().UnixNano() > m.ignoreInterruptUntil.Load() {
					cancel()
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	program := tea.NewProgram(m,
		tea.WithContext(ctx), tea.WithInput(o.In), tea.WithOutput(o.Out), tea.WithEnvironment(o.Session.App.Environ),
		tea.WithoutSignalHandler(), tea.WithFilter(m.filter),
		// Only the terminal's own palette is used, so there is nothing to detect, and no tmux to ask.
		tea.WithColorProfile(colorprofile.ANSI),
	)
	u := &ui{send: program.Send}
	client := session.Follow(s, person, func(e session.Event) { program.Send(e) }, u.ask)
	_, err := program.Run()

	_, _ = s.Submit(person, session.Input{Kind: session.Draft, Text: m.editor.Value()}) // After /quit there is none.
	closing := s.Close()
	client.Wait()
	status := client.State().Status
	if err = cmp.Or(m.failure, closing, ctx.Err(), err); err == nil && status.Resumable {
		_, _ = fmt.Fprintln(o.Out, "To go on: ambit -s", status.ID)
	}
	return err
}

// person is whoever is at this terminal.
var person = session.Actor{Via: session.Terminal}
