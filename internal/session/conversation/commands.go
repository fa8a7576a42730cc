package conversation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/agent/template"
	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host"
	"ambit/internal/model/provider"
	"ambit/internal/text/hint"
)

const maxCommandFiles = 20

// commands finds the custom commands, which are prompts that a person has saved under a name.
type commands struct{ app *App }

// Command finds a custom command. Case counts only between two that differ in nothing else.
func (cs commands) Command(name string) (config.Command, error) {
	name, all := strings.TrimPrefix(name, "/"), cs.app.Config().Commands
	i := slices.IndexFunc(all, func(c config.Command) bool { return c.Name == name })
	if i < 0 {
		i = slices.IndexFunc(all, func(c config.Command) bool { return strings.EqualFold(c.Name, name) })
	}
	if i >= 0 {
		return all[i], nil
	}
	next := "Write one as ~/.config/ambit/commands/NAME.md."
	if len(all) > 0 {
		var names []string
		for _, c := range all[:min(len(all), 30)] {
			names = append(names, c.Name)
		}
		next = "The commands are " + strings.Join(names, ", ") + "."
	}
	return config.Command{}, hint.Usage(hint.With(fmt.Errorf("there is no custom command %q", name), next))
}

// RunCommand runs c as a turn, and returns the model's answer. p.Text is the arguments.
func (s *Session) RunCommand(ctx context.Context, c config.Command, p Prompt) (string, error) {
	unfit := func(err error) error {
		next := cmp.Or(hint.Of(err), "It is defined in "+c.Source.String()+".")
		return hint.Usage(hint.With(fmt.Errorf("/%s cannot run: %w", c.Name, err), next))
	}
	if c.Fault != nil {
		return "", unfit(c.Fault)
	}
	filled, err := template.Fill(c.Template, template.Arguments{Text: p.Text, Words: p.Words})
	if err != nil {
		return "", unfit(err)
	}
	own := s.role()
	r, err := s.roleFor(ctx, own, c)
	if err != nil {
		return "", unfit(err)
	}
	if err := s.JoinHosts(ctx); err != nil {
		return "", err
	}
	typed := strings.TrimSpace("/" + c.Name + " " + p.Text)
	if err := s.begin(ctx, typed); err != nil {
		return "", err
	}
	detail := fmt.Sprintf("/%s from %s, as %s on %s", c.Name, c.Source, r.def.Name, r.model.Ref)
	if err := s.host.Note(p.Author, "custom command", detail); err != nil {
		return "", err
	}
	compose := func(r *role) ([]transcript.Part, error) { return s.prompts.expand(ctx, r, filled, p) }
	if r.depth > own.depth {
		return s.subtask(ctx, r, typed, p.Author, compose)
	}
	if r != own {
		s.events.announce(r.model, own.model)
		if err := s.prepare(r); err != nil {
			return "", err
		}
		defer s.useUntil(r)()
	}
	parts, err := compose(r)
	if err != nil {
		return "", err
	}
	s.loop.Steer(parts...)
	return s.Continue(ctx)
}

// roleFor returns the role that c runs in: own, or one that is yet to be prepared.
// Another agent is bound by own's rules as a subagent is, even if it runs in this conversation.
func (a *agents) roleFor(ctx context.Context, own *role, c config.Command) (*role, error) {
	r := &role{def: own.def, model: own.model, session: own.session, returnTo: own.returnTo, temporary: true}
	ref := c.Model
	if c.Agent != "" && c.Agent != own.def.Name {
		def, err := host.FindAgent(a.app.Config(), c.Agent)
		if err != nil {
			return nil, err
		}
		r.def, r.parent, ref = def, own, cmp.Or(ref, provider.Override(a.ChosenModel(), def.Model))
	}
	if ref != "" {
		var err error
		if r.model, err = a.app.open(ctx, ref); err != nil {
			return nil, err
		}
	}
	switch {
	case c.Subtask != nil && *c.Subtask, c.Subtask == nil && r.parent != nil && r.def.Mode == config.Subagent:
		r.parent, r.depth = own, own.depth+1
	case r.parent == nil && r.model.Ref == own.model.Ref:
		return own, nil
	}
	return r, a.checkDepth(r)
}

// A fixedTask is the host.Conversation for a custom command's task call. Its subagent and prompt are chosen in advance.
type fixedTask struct {
	*role  // the session's own
	child  *role
	prompt firstPrompt
	failed error
}

// Delegate implements host.Conversation.
func (t *fixedTask) Delegate(ctx context.Context, _, title, _ string) (answer, id string, _ error) {
	answer, id, t.failed = t.agents.runChild(ctx, t.child, title, t.prompt)
	return answer, id, t.failed
}

// caller returns a copy of the session's role whose only tool is this task.
func (t *fixedTask) caller() (_ *role, err error) {
	r := &role{def: t.def, model: t.model, session: t.session, returnTo: t.returnTo}
	r.agents, r.catchUp, r.remote = t.agents, t.catchUp, t.remote
	if r.host, err = t.agents.host.Agent(r.onHost()); err != nil {
		return nil, err
	}
	r.host.EquipForTask(t.child.def.Name, t)
	profile := *t.latest.Load()
	profile.Host = r.host
	r.latest.Store(&profile)
	return r, nil
}

// subtask runs child as a task call that author made, and has the session's own agent go on from its answer.
func (s *Session) subtask(ctx context.Context, child *role, typed, author string, prompt firstPrompt) (string, error) {
	task := &fixedTask{role: child.parent, child: child, prompt: prompt}
	caller, err := task.caller()
	if err != nil {
		return "", err
	}
	input, err := json.Marshal(struct {
		Description string `json:"description"`
		Prompt      string `json:"prompt"`
		Agent       string `json:"subagent_type"`
	}{titleFrom(typed), typed, child.def.Name})
	if err != nil {
		return "", err
	}
	s.loop.Steer(textPart(typed, false))
	if err := s.loop.Admit(ctx); err != nil {
		return "", err
	}
	endTurn := s.beginTurn(turnAtEnd(s.loop.History))
	restore := s.useUntil(caller)
	call, err := s.loop.Do(egress.WithSession(ctx, caller.session), author, "task", input)
	restore()
	endTurn()
	if err = cmp.Or(err, task.failed); err != nil {
		return "", err
	}
	if call.Status == transcript.Failed {
		return "", errors.New(call.Output)
	}
	if err := s.loop.Tell(ctx, "Give the user the result of that task."); err != nil {
		return "", err
	}
	return s.Continue(ctx)
}

// expand runs a template's commands and reads its files.
// No person typed them, so they are judged as r's own calls are.
func (c composer) expand(ctx context.Context, r *role, filled template.Prompt, p Prompt) ([]transcript.Part, error) {
	p.Text = ""
	given, err := c.parts(ctx, p)
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	for _, piece := range filled.Pieces {
		text.WriteString(piece.Text)
		if piece.Command != "" {
			output, err := r.place().Substitute(ctx, piece.Command)
			if fatal(ctx, err) {
				return nil, cmp.Or(ctx.Err(), err)
			}
			if err != nil {
				c.notice(fmt.Sprintf("`%s` failed: %v", piece.Command, err))
				output = strings.TrimSpace(fmt.Sprintf("%s\n(`%s` failed: %v)", output, piece.Command, err))
			}
			text.WriteString(output)
		}
	}
	if strings.TrimSpace(text.String()) == "" && len(given) == 0 {
		return nil, hint.Usage(hint.With(errors.New("the command's prompt is empty"), "Give it arguments."))
	}
	parts := []transcript.Part{textPart(text.String(), false)}
	var names []string
	for _, candidates := range filled.Files {
		i := slices.IndexFunc(candidates, func(name string) bool { return name != "" && r.exists(name) })
		if i < 0 || slices.Contains(names, candidates[i]) {
			continue
		}
		name := candidates[i]
		if names = append(names, name); len(names) > maxCommandFiles {
			c.notice(fmt.Sprintf("Only the first %d files are attached.", maxCommandFiles))
			break
		}
		part, err := c.attach(ctx, r, name, "")
		if fatal(ctx, err) {
			return nil, cmp.Or(ctx.Err(), err)
		}
		if err != nil {
			part = c.notAttached(name, err)
		}
		parts = append(parts, part)
	}
	parts = append(parts, given...)
	return parts, checkImages(parts)
}

func fatal(ctx context.Context, err error) bool { return ctx.Err() != nil || host.Unrecorded(err) }
