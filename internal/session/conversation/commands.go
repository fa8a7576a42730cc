package conversation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"ambit/internal/agent/template"
	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/text/hint"
)

const maxCommandFiles = 20

// Commands lists the custom commands by name.
func (s *Session) Commands() []config.Command { return s.app.Config.Commands }

// Command finds a custom command. Case counts only between two that differ in nothing else.
func (s *Session) Command(name string) (config.Command, error) {
	name, all := strings.TrimPrefix(name, "/"), s.Commands()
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
	return config.Command{}, &hint.UsageError{Err: hint.With(fmt.Errorf("there is no custom command %q", name), next)}
}

// ParseCommand reads a line such as "/name arguments", if it names a custom command.
func (s *Session) ParseCommand(line string) (c config.Command, arguments string, ok bool) {
	name, ok := strings.CutPrefix(strings.TrimSpace(line), "/")
	if !ok || len(s.Commands()) == 0 {
		return c, "", false
	}
	if i := strings.IndexFunc(name, unicode.IsSpace); i >= 0 {
		name, arguments = name[:i], strings.TrimSpace(name[i:])
	}
	c, err := s.Command(name)
	return c, arguments, err == nil
}

// RunCommand runs c as a turn, and returns the model's answer. p.Text is the arguments.
func (s *Session) RunCommand(ctx context.Context, c config.Command, p Prompt) (string, error) {
	unfit := func(err error) error {
		return &hint.UsageError{Err: hint.With(fmt.Errorf("/%s cannot run: %w", c.Name, err), cmp.Or(hint.Of(err), "It is defined in "+c.Source.String()+"."))}
	}
	if c.Fault != nil {
		return "", unfit(c.Fault)
	}
	filled, err := template.Fill(c.Template, template.Arguments{Text: p.Text, Words: p.Words})
	if err != nil {
		return "", unfit(err)
	}
	own := s.current.Load()
	r, err := s.cast(ctx, own, c)
	if err != nil {
		return "", unfit(err)
	}
	typed := strings.TrimSpace("/" + c.Name + " " + p.Text)
	if err := s.update(ctx, func(info *transcript.Session) { info.Title = cmp.Or(info.Title, titleFrom(typed)) }); err != nil {
		return "", err
	}
	if err := s.record(ctx); err != nil {
		return "", err
	}
	if err := s.note(p.Author, "custom command", fmt.Sprintf("/%s from %s, as %s on %s", c.Name, c.Source, r.def.Name, r.model.Ref)); err != nil {
		return "", err
	}
	compose := func(r *role) ([]transcript.Part, error) { return s.expand(ctx, r, filled, p) }
	if r.depth > own.depth {
		return s.subtask(ctx, r, typed, p.Author, compose)
	}
	if r != own {
		s.announce(r.model, own.model)
		defer s.lend(s.prepare(r))()
	}
	parts, err := compose(r)
	if err != nil {
		return "", err
	}
	s.loop.Steer(parts...)
	return s.Continue(ctx)
}

// cast returns the role that c runs in: own, or one that is yet to be prepared.
// Another agent is bound by own's rules as a subagent is, even if it runs in this conversation.
func (s *Session) cast(ctx context.Context, own *role, c config.Command) (*role, error) {
	r := &role{def: own.def, model: own.model, session: own.session, entered: own.entered, lent: true}
	ref := c.Model
	if c.Agent != "" && c.Agent != own.def.Name {
		def, err := s.rules.Agent(c.Agent)
		if err != nil {
			return nil, err
		}
		r.def, r.parent, ref = def, own, cmp.Or(ref, s.ChosenModel(), def.Model)
	}
	if ref != "" {
		var err error
		if r.model, err = s.app.model(ctx, ref); err != nil {
			return nil, err
		}
	}
	switch {
	case c.Subtask != nil && *c.Subtask, c.Subtask == nil && r.parent != nil && r.def.Mode == config.Subagent:
		r.parent, r.depth = own, own.depth+1
	case r.parent == nil && r.model.Ref == own.model.Ref:
		return own, nil
	}
	return r, s.checkDepth(r)
}

// lend makes r the session's role until the result is called, unless a person switches meanwhile.
func (s *Session) lend(r *role) (restore func()) {
	own := s.current.Swap(r)
	return func() { s.current.CompareAndSwap(r, own) }
}

// subtask runs child as a task call that author made, and has the session's own agent go on from its answer.
func (s *Session) subtask(ctx context.Context, child *role, typed, author string, compose func(*role) ([]transcript.Part, error)) (string, error) {
	var failed error
	own := child.parent
	caller := &role{profile: *s.profile(own), def: own.def, model: own.model, session: own.session, entered: own.entered}
	caller.Host = roleHost{s, caller}
	caller.tools = []tool.Tool{s.workspace.Task([]tool.Subagent{{Name: child.def.Name}}, func(ctx context.Context, _, title, _ string) (answer, id string, _ error) {
		answer, id, failed = s.runChild(ctx, child, title, compose)
		return answer, id, failed
	})}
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
	if err := s.journal.begin(ctx, s.loop.History); err != nil {
		return "", err
	}
	restore := s.lend(caller)
	call, err := s.loop.Do(egress.WithSession(ctx, own.session), author, "task", input)
	restore()
	s.journal.end()
	if err = cmp.Or(err, failed); err != nil {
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

// expand runs a template's commands and reads its files. No person typed them, so they are judged as r's own calls are.
func (s *Session) expand(ctx context.Context, r *role, filled template.Prompt, p Prompt) ([]transcript.Part, error) {
	p.Text = ""
	given, err := s.parts(ctx, p)
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	for _, piece := range filled.Pieces {
		text.WriteString(piece.Text)
		if piece.Command != "" {
			output, err := s.substitute(ctx, r, piece.Command)
			if fatal(ctx, err) {
				return nil, cmp.Or(ctx.Err(), err)
			}
			if err != nil {
				s.notice(fmt.Sprintf("`%s` failed: %v", piece.Command, err))
				output = strings.TrimSpace(fmt.Sprintf("%s\n(`%s` failed: %v)", output, piece.Command, err))
			}
			text.WriteString(output)
		}
	}
	if strings.TrimSpace(text.String()) == "" && len(given) == 0 {
		return nil, &hint.UsageError{Err: hint.With(errors.New("the command's prompt is empty"), "Give it arguments.")}
	}
	parts := []transcript.Part{textPart(text.String(), false)}
	var names []string
	for _, candidates := range filled.Files {
		i := slices.IndexFunc(candidates, func(name string) bool { return name != "" && s.Exists(name) })
		if i < 0 || slices.Contains(names, candidates[i]) {
			continue
		}
		name := candidates[i]
		if names = append(names, name); len(names) > maxCommandFiles {
			s.notice(fmt.Sprintf("Only the first %d files are attached.", maxCommandFiles))
			break
		}
		part, err := s.attachAs(ctx, r, name, "")
		if fatal(ctx, err) {
			return nil, cmp.Or(ctx.Err(), err)
		}
		if err != nil {
			s.notice(fmt.Sprintf("%s is not attached: %v", name, err))
			part = textPart(fmt.Sprintf("%s could not be attached: %v", name, err), true)
		}
		parts = append(parts, part)
	}
	parts = append(parts, given...)
	return parts, checkImages(parts)
}

func fatal(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.As(err, new(*gate.AuditError))
}

func (s *Session) substitute(ctx context.Context, r *role, line string) (string, error) {
	input, err := json.Marshal(struct {
		Command string `json:"command"`
	}{line})
	if err != nil {
		return "", err
	}
	call := gate.Call{
		Session: r.session, Agent: r.Name, ID: transcript.NewID("call"), Tool: "bash", Input: string(input),
		Policy: s.profile(r).Policy, Progress: func(string) {},
	}
	plan, err := s.workspace.Bash(s.shell, tool.BashOffer{}).Plan(input)
	if err != nil {
		return "", s.gate.Reject(call, err)
	}
	s.notice("Running `" + line + "`")
	result, err := s.gate.Run(egress.WithSession(ctx, r.session), call, plan)
	for _, stopped := range result.Display.Stopped {
		s.notice(stopped)
	}
	return strings.TrimRight(result.Output, "\n"), err
}
