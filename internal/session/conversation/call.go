package conversation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/mounts"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/host/toolcall"
	"ambit/internal/model"
	"ambit/internal/policy/effect"
	"ambit/internal/text/hint"
)

// roleHost runs the calls of one role.
type roleHost struct {
	s *Session
	r *role
}

func (h roleHost) all() []tool.Tool {
	more, _ := h.s.passing.Load(h.r.session)
	passing, _ := more.([]tool.Tool)
	return slices.Concat(h.r.tools, passing)
}

func (h roleHost) Refresh(ctx context.Context) {
	h.s.passing.Store(h.r.session, h.s.passingTools(ctx, h.r))
}

func (h roleHost) Tools() (offered []model.Tool) {
	p := h.s.profile(h.r).Policy
	for _, t := range h.all() {
		if !p.DeniesAll(t.Permission) {
			offered = append(offered, t.Tool)
		}
	}
	return offered
}

func (h roleHost) plan(c toolcall.Call) (*tool.Plan, error) {
	for _, t := range h.all() {
		if strings.EqualFold(t.Name, c.Tool) {
			return t.Plan(json.RawMessage(c.Input))
		}
	}
	var names []string
	for _, t := range h.Tools() {
		names = append(names, t.Name)
	}
	return nil, fmt.Errorf("there is no tool %q; the tools are %s", c.Tool, strings.Join(names, ", "))
}

func (h roleHost) Call(ctx context.Context, c toolcall.Call, progress func(toolcall.Progress)) (toolcall.Result, error) {
	call := h.s.callAs(h.r)
	call.ID, call.Tool, call.Input, call.Author = c.ID, c.Tool, c.Input, c.Author
	call.Progress = func(text string) { progress(toolcall.Progress{Output: text}) }
	call.SaveUndo = func(ctx context.Context, c transcript.Change) error { return h.s.journal.SaveUndo(ctx, "", "", c) }
	var out tool.Result
	started := false
	plan, err := mounts.Interruptible(ctx, func() (*tool.Plan, error) { return h.plan(c) })
	if err != nil {
		err = h.s.gate.Reject(call, err)
	} else {
		if c.Repeated {
			plan.Effects = append(plan.Effects, effect.Effect{Permission: effect.DoomLoop, Resource: c.Tool})
		}
		progress(toolcall.Progress{Started: true, Title: plan.Title})
		run := plan.Run
		plan.Run = func(ctx context.Context, pass tool.Pass) (tool.Result, error) {
			started = true
			return run(ctx, pass)
		}
		out, err = h.s.gate.Run(ctx, call, plan)
	}
	result := toolcall.Result{Output: out.Output, Advice: out.Advice, Images: out.Images, Display: out.Display}
	if err == nil {
		return result, nil
	}
	result.Failure = &toolcall.Failure{Message: err.Error(), Hint: hint.Of(err), NotStarted: !started && ctx.Err() != nil}
	if refusal, refused := errors.AsType[*gate.Refusal](err); refused {
		result.Display.Refused, result.Advice = true, refusal.Advice
	}
	if _, broken := errors.AsType[*gate.AuditError](err); broken {
		return result, err
	}
	return result, nil
}
