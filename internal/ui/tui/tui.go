// Package tui is the interactive terminal. It works inline: what is finished goes
// to the terminal's own scrollback and is never drawn again, and only a few live
// lines at the bottom change.
package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"ambit/internal/session"
)

// Options configure the terminal UI.
type Options struct {
	Console  session.Options
	Prompt   string // sent at once
	Thinking bool   // show reasoning from the start
	In, Out  *os.File
}

// Run shows a session until the person leaves, ctx ends or SIGINT comes. In each case the
// turn in progress is stopped and stored, and the terminal is restored.
func Run(ctx context.Context, o Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	work, stop := context.WithCancel(ctx)
	defer stop()
	m := newModel(work, o)
	sigint := make(chan os.Signal, 1)
	signal.Notify(sigint, os.Interrupt)
	defer signal.Stop(sigint)
	go func() {
		for {
			select {
			case <-sigint:
				if time.Now().UnixNano() > m.deafUntil.Load() {
					cancel()
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	program := tea.NewProgram(m,
		tea.WithContext(ctx), tea.WithInput(o.In), tea.WithOutput(o.Out), tea.WithEnvironment(o.Console.App.Environ),
		tea.WithoutSignalHandler(), tea.WithFilter(m.filter),
		// Only the terminal's own palette is used, so there is nothing to detect, and no tmux to ask.
		tea.WithColorProfile(colorprofile.ANSI),
	)
	m.ui = &ui{send: program.Send, ended: work.Done()}
	_, err := program.Run()
	stop()
	m.working.Wait()

	c := m.opened.get()
	if c == nil {
		return cmp.Or(m.failure, ctx.Err(), err)
	}
	for _, unsent := range append(m.queued, m.editor.Value()) {
		c.KeepDraft(unsent)
	}
	session := c.Status().Session
	if err = cmp.Or(c.Close(), ctx.Err(), err); err == nil && session != "" {
		_, _ = fmt.Fprintln(o.Out, "To go on: ambit -s", session)
	}
	return err
}

// opened holds the console for Run, which must close it even if the program ended before it heard of it.
type opened struct {
	mu      sync.Mutex
	console *session.Console
}

func (o *opened) get() *session.Console {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.console
}

func (o *opened) open(ctx context.Context, options session.Options, ui session.UI) error {
	c, err := session.Open(ctx, options, ui)
	if err == nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.console = c
	}
	return err
}

func quiet(err error) bool {
	return errors.Is(err, session.ErrCancelled) || errors.Is(err, session.ErrQuit)
}
