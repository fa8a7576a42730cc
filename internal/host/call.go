package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"ambit/internal/egress"
	"ambit/internal/host/files/mounts"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/host/toolcall"
	"ambit/internal/host/undo"
	"ambit/internal/policy/effect"
	"ambit/internal/text/hint"
)

// Call runs one tool call: it is planned, judged, put to a person if the rules ask, recorded, and only then run.
// If it fails or is refused, the Result says so. An error means that it could not be put on record, so nothing more
// may run. Progress may be called from any goroutine.
func (a *Agent) Call(
	ctx context.Context, c toolcall.Call, progress func(toolcall.Progress),
) (toolcall.Result, error) {
	out, started, err := a.run(ctx, c, progress)
	result := resultOf(out)
	if err != nil {
		result.Failure = &toolcall.Failure{Message: err.Error(), Hint: hint.Of(err)}
		result.Failure.NotStarted = !started && ctx.Err() != nil
	}
	if refusal, refused := errors.AsType[*gate.Refusal](err); refused {
		result.Display.Refused, result.Advice = true, refusal.Advice
	}
	if Unrecorded(err) {
		return result, err
	}
	return result, nil
}

// Unrecorded reports whether err says that the audit log cannot be written, so that nothing more may run.
func Unrecorded(err error) bool { return errors.As(err, new(*gate.AuditError)) }

func resultOf(r tool.Result) toolcall.Result {
	return toolcall.Result{Output: r.Output, Advice: r.Advice, Images: r.Images, Display: r.Display}
}

// run takes c through the gate, and reports whether the tool began its work.
func (a *Agent) run(
	ctx context.Context, c toolcall.Call, progress func(toolcall.Progress),
) (_ tool.Result, started bool, _ error) {
	call := a.caller()
	call.ID, call.Tool, call.Input, call.Author = c.ID, c.Tool, c.Input, c.Author
	call.Progress = func(text string) { progress(toolcall.Progress{Output: text}) }
	plan, err := mounts.Interruptible(ctx, func() (*tool.Plan, error) { return a.plan(c) })
	if err != nil {
		return tool.Result{}, false, a.session.gate.Reject(call, err)
	}
	if c.Repeated {
		plan.Effects = append(plan.Effects, effect.Effect{Permission: effect.DoomLoop, Resource: c.Tool})
	}
	progress(toolcall.Progress{Started: true, Title: plan.Title})
	changes := a.session.journal.Call(plan.Title)
	call.Undo = changes
	takeBackOnFailure(plan, changes, func() undo.History { return a.History(c.Author) })
	work := plan.Run
	plan.Run = func(ctx context.Context, pass tool.Pass) (tool.Result, error) {
		started = true
		return work(ctx, pass)
	}
	result, err := a.session.gate.Run(ctx, call, plan)
	return result, started, err
}

// plan also finds a tool that is not on offer, so that its rule refuses the call by name.
func (a *Agent) plan(c toolcall.Call) (*tool.Plan, error) {
	for _, t := range a.allTools() {
		if strings.EqualFold(t.Name, c.Tool) {
			return t.Plan(json.RawMessage(c.Input))
		}
	}
	var names []string
	for _, t := range a.Tools() {
		names = append(names, t.Name)
	}
	return nil, fmt.Errorf("there is no tool %q; the tools are %s", c.Tool, strings.Join(names, ", "))
}

// Attach reads a file for a prompt. If author named it, that answers an ask, but lifts no deny.
func (a *Agent) Attach(ctx context.Context, author, name string) (toolcall.Result, error) {
	input, err := json.Marshal(struct {
		Path string `json:"filePath"`
	}{name})
	if err != nil {
		return toolcall.Result{}, err
	}
	plan, err := a.view().Read().Plan(input)
	if err != nil {
		return toolcall.Result{}, err
	}
	result, err := a.session.gate.Run(ctx, a.newCall(author, "read", string(input)), plan)
	return resultOf(result), err
}

// Substitute runs a line of a custom command's template, and returns its output.
// No person typed it, so it is judged as the agent's own calls are.
func (a *Agent) Substitute(ctx context.Context, line string) (string, error) {
	input, err := json.Marshal(struct {
		Command string `json:"command"`
	}{line})
	if err != nil {
		return "", err
	}
	s, call := a.session, a.newCall("", "bash", string(input))
	plan, err := s.workspace.Bash(s.shell, tool.BashOffer{}).Plan(input)
	if err != nil {
		return "", s.gate.Reject(call, err)
	}
	call.Undo = s.journal.Call(line)
	s.opts.Notice("Running `" + line + "`")
	result, err := s.gate.Run(egress.WithSession(ctx, call.Session), call, plan)
	for _, stopped := range result.Display.Stopped {
		s.opts.Notice(stopped)
	}
	if changes := result.Display.Changes; changes != "" {
		s.opts.Notice(changes)
		result.Output = strings.Replace(result.Output, changes, "", 1)
	}
	return strings.TrimRight(result.Output, "\n"), err
}
