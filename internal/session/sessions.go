package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
	"ambit/internal/session/conversation"
	"ambit/internal/text"
)

const (
	replayed       = 8
	sessionsListed = 50
)

// start makes a session the current one. If it fails, the old one stays.
func (c *Console) start(ctx context.Context, opts conversation.SessionOptions) error {
	old := c.session()
	if old != nil {
		if err := old.Flush(ctx); err != nil {
			return err
		}
	}
	s, err := c.app.Start(ctx, opts)
	if err != nil {
		return err
	}
	if c.current.Store(s); old != nil {
		old.Close()
	}
	if s.Stored() {
		c.recap(s)
	}
	return nil
}

// recap shows where a resumed session was.
func (c *Console) recap(s *conversation.Session) {
	recent, info := s.Recent(replayed), s.Info()
	c.ui.Replay(recent)
	note := Note{Title: "Resumed: " + cmp.Or(info.Title, info.ID)}
	var lines []string
	if len(recent) > 0 {
		lines = append(lines, "It was last active "+ago(recent[len(recent)-1].Created)+".")
	}
	if call := cutOff(recent); call != nil {
		note.Tone = Warning
		lines = append(lines, fmt.Sprintf("This %s call was cut off, and may or may not have had its effect: %s", call.Tool, cmp.Or(call.Title, text.Shorten(call.Input, 300, "…"))))
	}
	if s.Unfinished() {
		note.Tone = Warning
		lines = append(lines, "The last turn did not finish. Press Enter to go on with it, or type something else.")
	}
	note.Text = strings.Join(lines, "\n")
	c.ui.Say(note)
}

// cutOff returns the call, if any, in which the model's last step was stopped.
func cutOff(recent []transcript.Message) *transcript.Call {
	for _, m := range slices.Backward(recent) {
		for _, part := range m.Parts {
			if part.Call != nil && agent.WasCutShort(*part.Call) {
				return part.Call
			}
		}
		if m.Finish != "" {
			break
		}
	}
	return nil
}

func ago(t time.Time) string {
	if time.Since(t) < time.Minute {
		return "just now"
	}
	return humanize.Time(t)
}

// another returns the options for a further session, which keeps the flags' rules.
func (c *Console) another() conversation.SessionOptions {
	o := c.opts.Session
	o.ID, o.Continue, o.Fork, o.Title, o.Agent = "", false, false, "", ""
	return o
}

func (c *Console) newSession(ctx context.Context, _ string) error {
	old, o := c.session(), c.another()
	o.Agent, o.Model = old.Agent().Name, old.ChosenModel()
	if o.Model == "" && old.Agent().Model == "" && c.app.Config().Model == "" {
		o.Model = old.Model().Ref // one that was found need not be looked for again
	}
	if err := c.start(ctx, o); err != nil {
		return err
	}
	note := Note{Tone: Good, Title: "New session"}
	if old.Stored() {
		note.Text = "/sessions leads back to the last one."
	}
	c.ui.Say(note)
	return nil
}

func (c *Console) pickSession(ctx context.Context, id string) error {
	if id == "" {
		all, err := c.app.Store.List(ctx, sessionsListed)
		if err != nil {
			return err
		}
		if len(all) == 0 {
			c.ui.Say(Note{Text: "There are no saved sessions yet."})
			return nil
		}
		menu := Menu{Title: "Sessions"}
		for i, info := range all {
			detail := ago(info.Updated)
			if info.ID == c.session().Info().ID {
				menu.Selected, detail = i, "this one"
			} else if info.Directory != c.app.Config().Places.Dir {
				detail += ", in " + c.app.Tilde(info.Directory)
			}
			menu.Items = append(menu.Items, Item{cmp.Or(info.Title, info.ID), detail})
		}
		choice, err := c.ui.Choose(ctx, menu)
		if err != nil {
			return err
		}
		id = all[choice].ID
	}
	if id == c.session().Info().ID {
		return nil
	}
	o := c.another()
	o.ID = id
	return c.start(ctx, o)
}
