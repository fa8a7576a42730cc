package session

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"

	"ambit/internal/agent"
	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/session/conversation"
	"ambit/internal/session/question"
	"ambit/internal/text/hint"
)

// A Visitor is a chat that wants to join a terminal's session. It says what holds for the chat's own sessions.
type Visitor struct {
	Conversation string // the id of the one to join
	Service      string // the chat's name
	Address      string // where it posts
	Root         string // of the project that it serves
	Rules        string // the RulesDigest of that project's config
	Restrict     bool   // its defaults are stricter than a terminal's
	KeepsPrompts bool   // it stores queued prompts unencrypted
}

// RulesDigest is the same for two configs that judge every call alike.
func RulesDigest(cfg *config.Config) string {
	type rules struct{ Layers, Ceilings []policy.Layer }
	agents := map[string]rules{}
	for name, def := range cfg.Agents {
		agents[name] = rules{def.Layers, def.Ceilings}
	}
	data, _ := json.Marshal(struct { // These types always encode.
		Top       rules
		Agents    map[string]rules
		Sandbox   config.Sandbox
		Perimeter string
	}{rules{cfg.Layers, cfg.Ceilings}, agents, cfg.Sandbox, fmt.Sprint(cfg.Perimeter)})
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// A visit is the Session that a chat gets of a terminal's session. It is bound to one conversation.
//
// The session keeps its own rules, so a visit refuses the input to which they would give more than the chat's do.
// Its events are redacted here, because only this process knows the secrets that the conversation has met.
type visit struct {
	local *Local
	c     *conversation.Session
	Visitor
}

// Admit returns the session as v may have it, or says why v may not join.
func (s *Local) Admit(ctx context.Context, v Visitor) (Session, error) {
	guest := &visit{local: s, c: s.conversation(), Visitor: v}
	if err := guest.admit(ctx); err != nil {
		return nil, Describe(err)
	}
	if err := guest.c.RecallSecrets(ctx); err != nil {
		return nil, Describe(err)
	}
	return guest, nil
}

func (v *visit) admit(ctx context.Context) error {
	if err := v.checkCurrent(); err != nil {
		return err
	}
	app := v.local.app
	switch dir := app.Config().Places.Dir; {
	case app.Ephemeral():
		return refuse("Go on at the terminal.",
			"that session is ephemeral, and %s would keep what is posted", v.Service)
	case app.Storage.Encrypts() && v.KeepsPrompts:
		return refuse("Give the bridge the same storage.recipients.",
			"that session is encrypted, and the bridge would store its queued prompts unencrypted")
	case !fspath.Within(dir, v.Root):
		return refuse("Quit it at the terminal first.", "that session is now at work outside this channel's project")
	}
	if err := app.Admit(ctx, egress.Discord, v.Address); err != nil {
		return err
	}
	return v.c.AdmitChat(ctx, v.Address)
}

func refuse(next, format string, args ...any) error {
	return hint.Usage(hint.With(fmt.Errorf(format, args...), next))
}

func (v *visit) checkCurrent() error {
	if v.c == nil || v.c != v.local.conversation() || v.c.Info().ID != v.Conversation {
		return late("the terminal has left that session")
	}
	return nil
}

// check says why by may not submit in. It runs again when the input's turn comes, since grants can change meanwhile.
func (v *visit) check(by Actor, in Input) error {
	if err := v.checkCurrent(); err != nil {
		return err
	}
	const later = "Its questions can still be answered here. Once it has ended at the terminal, a message resumes it."
	command := ""
	if in.Kind == BuiltIn {
		command = in.Name
	}
	switch {
	case in.Kind == Attribute, in.Kind == Limit, command == "diff", command == "unshare", command == "share":
		return nil
	case !slices.Contains([]InputKind{Prompt, Custom, Shell}, in.Kind) &&
		!slices.Contains([]string{"compact", "undo", "redo"}, command):
		return refuse("Do that at the terminal.", "a terminal's session keeps its own agent and model")
	case v.Restrict:
		return refuse(later,
			"this is a terminal's session, in which the bridge's --restrict-directories would not hold")
	case v.Rules != RulesDigest(v.local.app.Config()):
		return refuse(later, "this is a terminal's session, and its config has other rules than this channel's has now")
	case by.Guest && v.advanceApproval() != "":
		return refuse("Ask an approver to send it.",
			"only approvers may prompt this terminal's session, as it has %s", v.advanceApproval())
	}
	return nil
}

// advanceApproval names what the operator has allowed for their own prompts, beyond the config. It is "" if nothing.
func (v *visit) advanceApproval() string {
	allows := func(flag string) bool {
		rule, err := config.ParseRule(flag)
		return err != nil || rule.Action != policy.Deny // An ask can lift a deny of the config's.
	}
	switch {
	case v.local.opts.Session.Auto:
		return "--auto"
	case len(v.c.Info().Hosts) > 0:
		return "the operator's logins on other hosts"
	case len(v.c.Grants()) > 0:
		return "Always answers"
	case slices.ContainsFunc(v.c.Info().Rules, allows):
		return "--permission rules that can allow more"
	}
	return ""
}

// actor keeps a chat from passing for the operator, or for a terminal.
func (v *visit) actor(by Actor) Actor {
	return Actor{Name: cmp.Or(by.Name, v.Service), Via: Chat, Guest: by.Guest}
}

// Submit implements Session.
func (v *visit) Submit(by Actor, in Input) (TurnID, error) {
	check := func() error { return v.check(by, in) }
	if err := check(); err != nil {
		return 0, Describe(err)
	}
	return v.local.submit(v.actor(by), in, check)
}

// Answer implements Session. If the chat has no answer, the question goes on waiting for a terminal.
func (v *visit) Answer(by Actor, id question.ID, a question.Answer) error {
	if err := v.checkCurrent(); err != nil {
		return err
	}
	state := Current(context.Background(), v.local)
	q, _ := state.Question(id)
	if q.Secret || q.ForTerminal || a.Err() != nil {
		return Describe(refuse("Answer it there.", "that question waits for the terminal"))
	}
	return v.local.Answer(v.actor(by), id, a)
}

// Cancel implements Session.
func (v *visit) Cancel(by Actor, id TurnID) error {
	if err := v.checkCurrent(); err != nil {
		return err
	}
	return v.local.Cancel(v.actor(by), id)
}

// Complete implements Session. A chat completes nothing.
func (*visit) Complete(string) []Item { return nil }

// History implements Session. What was typed at terminals is not for a chat.
func (*visit) History() History { return History{} }

// Watch implements Session. It always starts from the current state. It ends when the terminal turns to another
// conversation, or a new signed policy takes the chat out of the perimeter.
func (v *visit) Watch(ctx context.Context, _ Seq) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		joined := v.Service + " has joined this session. Its turns and questions are posted there."
		v.local.say(Note{Tone: Warning, Text: joined})
		var admitted *config.Config
		for e := range v.local.Watch(ctx, Now) {
			if cfg := v.local.app.Config(); cfg != admitted {
				if admitted = cfg; v.local.app.Admit(ctx, egress.Discord, v.Address) != nil {
					return
				}
			}
			if e.Status != nil && e.Status.ID != v.Conversation ||
				e.Snapshot != nil && e.Snapshot.Status.ID != v.Conversation {
				return
			}
			if !v.shows(e) {
				continue
			}
			if redacted, err := v.redact(e); err != nil || !yield(redacted) {
				return
			}
		}
	}
}

// shows leaves out what is only for a terminal, and text that comes in pieces, which could split a secret.
func (v *visit) shows(e Event) bool {
	if e.Agent == nil {
		return e.Note == nil && e.Progress == nil && e.Opened == nil
	}
	switch e.Agent.What.(type) {
	case agent.Streamed, agent.ToolOutput:
		return false
	}
	return e.Agent.Depth > 0 || e.Agent.Session == v.Conversation // The next one gives notices before it is current.
}

// redact covers every string of the event, so that a field that is added later is covered too.
func (v *visit) redact(e Event) (redacted Event, err error) {
	if e.Shared != nil || e.Asked != nil && e.Asked.Kind == question.Recheck {
		return e, nil // The link's key and the ticket are ambit's own, and must stay whole.
	}
	if e.Snapshot != nil {
		state := *e.Snapshot
		state.Reply, e.Snapshot = nil, &state
	}
	data, err := json.Marshal(e)
	document, _ := v.c.Redactor().JSON(string(data))
	err = errors.Join(err, json.Unmarshal([]byte(document), &redacted))
	return redacted, err
}
