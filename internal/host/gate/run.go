package gate

import (
	"context"

	"ambit/internal/host/tool"
	"ambit/internal/policy/effect"
)

// Run judges plan, and runs it if that is allowed. A refusal is a *Refusal.
func (g *Gate) Run(ctx context.Context, call Call, plan *tool.Plan) (tool.Result, error) {
	p := newActiveCall(g, call, plan)
	if g.opts.Validity != nil {
		var err error
		if p.valid, err = g.opts.Validity(call.Policy); err != nil {
			return tool.Result{}, g.Reject(call, err)
		}
	}
	if p.valid == nil || call.Tool == string(effect.Task) { // a subagent's own calls are checked by themselves
		return g.run(ctx, p, plan)
	}
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.valid, cancel)()
	result, err := g.run(bounded, p, plan)
	// A command can be seen to end before its context does, and its exit code would then hide the cause.
	if p.valid.Err() != nil && ctx.Err() == nil && (err != nil || result.Display.Exit != nil) {
		err = context.Cause(p.valid)
	}
	return result, err
}
