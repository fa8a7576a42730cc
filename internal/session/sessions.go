package session

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/multi"
	"ambit/internal/session/conversation"
	"ambit/internal/session/question"
	"ambit/internal/text"
)

const sessionsListed = 50

// start makes a conversation the current one. If it fails, the old one stays.
func (s *Local) start(ctx context.Context, o Settings) error {
	old := s.conversation()
	if old != nil {
		if err := old.Flush(ctx); err != nil {
			return err
		}
	}
	opts := conversation.SessionOptions{
		ID: o.ID, Continue: o.Continue, Fork: o.Fork, Title: o.Title, Agent: o.Agent, Model: o.Model,
		Rules: o.Rules, Auto: o.Auto, Chat: o.Chat, Emit: s.relay, ShowLink: s.showLink,
		OnJobs: s.reportJobs, Hosts: o.Hosts,
	}
	if !o.Unattended {
		opts.Person = question.Asker(s.ask)
	}
	c, err := s.app.Start(ctx, opts)
	if err != nil {
		return err
	}
	if old == nil {
		s.commands = withCustom(builtIns(), s.app.Config().Commands)
		s.level, s.history.store = s.app.Sandbox().Level(), s.app.Store
	}
	s.current.Store(c)
	if old != nil {
		s.closeConversation(old)
	}
	s.report()
	s.emit(Event{Opened: s.opened(c)})
	return nil
}

func (s *Local) opened(c *conversation.Session) *Opened {
	opened := &Opened{Commands: entriesOf(s.commands)}
	for _, def := range append(c.Agents(), c.Agent()) {
		if item := (Item{def.Name, def.Description}); !slices.Contains(opened.Agents, item) {
			opened.Agents = append(opened.Agents, item)
		}
	}
	if !c.Stored() {
		return opened
	}
	opened.Messages, opened.LastAnswer, opened.Recap = c.Recent(recentMessages), c.LastAnswer(), recap(c)
	if s.opts.Session.ReplayAll {
		opened.Messages = c.Recent(math.MaxInt)
	}
	return opened
}

// recap says where a resumed session was.
func recap(s *conversation.Session) *Note {
	recent, info := s.Recent(recentMessages), s.Info()
	note := Note{Title: "Resumed: " + cmp.Or(info.Title, info.ID)}
	var lines []string
	if len(recent) > 0 {
		lines = append(lines, "It was last active "+ago(recent[len(recent)-1].Created)+".")
	}
	if call := cutOff(recent); call != nil {
		note.Tone = Warning
		lines = append(lines,
			fmt.Sprintf("This %s call was cut off, and may or may not have had its effect: %s",
				call.Tool, cmp.Or(call.Title, text.Shorten(call.Input, 300, "…"))))
	}
	if s.Unfinished() {
		note.Tone = Warning
		lines = append(lines, "The last turn did not finish. Press Enter to go on with it, or type something else.")
	}
	note.Text = strings.Join(lines, "\n")
	return &note
}

// cutOff returns the call, if any, in which the model's last step was stopped.
func cutOff(recent []transcript.Message) *transcript.Call {
	for _, m := range slices.Backward(recent) {
		for _, part := range m.Parts {
			if part.Call != nil && part.Call.WasCutShort() {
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

// nextSessionSettings returns the options for a further session, which keeps the flags' rules.
func (t *turn) nextSessionSettings() Settings {
	o := t.opts.Session
	o.ID, o.Continue, o.Fork, o.Title, o.Agent = "", false, false, "", ""
	return o
}

// checkMaySwitch keeps a thread to its own conversation, to which its limits are tied.
func (t *turn) checkMaySwitch() error {
	if chat := t.opts.Session.Chat; chat != nil {
		return refuse("Leave it with /quit, and start ambit again.",
			"this session belongs to a %s thread", chat.Service)
	}
	return nil
}

func (t *turn) newSession(ctx context.Context, _ string) error {
	if err := t.checkMaySwitch(); err != nil {
		return err
	}
	if err := t.confirmEndOfJobs(ctx); err != nil {
		return err
	}
	old, o := t.conversation(), t.nextSessionSettings()
	o.Agent, o.Model, o.Hosts = old.Agent().Name, old.ChosenModel(), old.Info().Hosts
	if o.Model == "" && old.Agent().Model == "" && t.app.Config().Model == "" {
		o.Model = old.Model().Ref // one that was found need not be looked for again
	}
	if err := t.start(ctx, o); err != nil {
		return err
	}
	note := Note{Tone: Good, Title: "New session"}
	if old.Stored() {
		note.Text = "/sessions leads back to the last one."
	}
	t.say(note)
	return nil
}

func (t *turn) pickSession(ctx context.Context, id string) error {
	if err := t.checkMaySwitch(); err != nil {
		return err
	}
	if id == "" {
		all, err := t.app.Store.List(ctx, sessionsListed)
		if err != nil {
			return err
		}
		if len(all) == 0 {
			t.say(Note{Text: "There are no saved sessions yet."})
			return nil
		}
		menu := choices{Title: "Sessions"}
		for i, info := range all {
			detail := ago(info.Updated)
			if info.ID == t.conversation().Info().ID {
				menu.Selected, detail = i, "this one"
			} else if info.Directory != t.app.Config().Places.Dir {
				detail += ", in " + t.app.Tilde(info.Directory)
			}
			if len(info.Hosts) > 0 {
				detail += ", on " + multi.Few(info.Hosts)
			}
			menu.Items = append(menu.Items, Item{cmp.Or(info.Title, info.ID), detail})
		}
		choice, err := t.choose(ctx, menu)
		if err != nil {
			return err
		}
		id = all[choice].ID
	}
	if id == t.conversation().Info().ID {
		return nil
	}
	if err := t.confirmEndOfJobs(ctx); err != nil {
		return err
	}
	o := t.nextSessionSettings()
	o.ID, o.Hosts = id, nil
	return t.start(ctx, o)
}
