package conversation

import (
	"context"
	"fmt"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/record/audit"
)

// ExecOptions say what to run with no model, and under which rules.
type ExecOptions struct {
	tool.Typed
	Agent  string
	Rules  []string // --permission flags
	Auto   bool
	Asker  gate.Asker // nil if there is nobody to ask
	Notice func(text string)

	// With Chat, the command is not the operator's. It is Author's, and with none its asks go to Asker.
	Chat   *policy.ChatDefaults
	Author string
	Limits [][]string
}

// Exec runs one command under the policy and returns its exit code. Nothing that it started is left.
func (a *App) Exec(ctx context.Context, o ExecOptions) (code int, err error) {
	rules, err := NewRules(a.Config, a.opts.Getenv, o.Rules)
	if err != nil {
		return 0, err
	}
	rules.current = a.ruleConfig
	if _, err := rules.limit(o.Limits...); err != nil {
		return 0, err
	}
	if rules.remote = o.Chat; o.Chat == nil {
		o.Author = a.Operator()
	}
	def, err := rules.Agent(o.Agent)
	if err != nil {
		return 0, err
	}
	dir, err := fspath.Resolve("/", a.Config.Places.Dir)
	if err != nil {
		return 0, err
	}
	session := transcript.NewID("ses")
	shell := a.shellWith(session, a.withoutSecrets())
	defer shell.Runner.Close()
	plan, err := shell.Exec(o.Typed, dir)
	if err != nil {
		return 0, err
	}
	call := gate.Call{
		Session: session, Agent: def.Name, ID: transcript.NewID("call"), Tool: "exec",
		Input: plan.Title, Policy: rules.Policy(def), Author: o.Author,
	}
	start, err := a.startRecord(call.Policy, o.Auto)
	if err != nil {
		return 0, err
	}
	if err := a.Log.Note(audit.Entry{Session: call.Session, Agent: call.Agent, Start: start}); err != nil {
		return 0, err
	}
	if text := a.shortfall(); text != "" {
		o.Notice(text)
	}
	result, err := gate.New(gate.Options{Log: a.Log, Term: a.term, Resolver: a.dialer, Asker: o.Asker, Auto: o.Auto}).Run(ctx, call, plan)
	if err != nil {
		return 0, err
	}
	return *result.Display.Exit, nil
}

// shortfall is the notice of a host below full enforcement, or "".
func (a *App) shortfall() string {
	host := Host(a.Config)
	if host.Level() == sandbox.Full {
		return ""
	}
	text := fmt.Sprintf("Enforcement is %q, not full: %s. `ambit doctor` has the details.", host.Level(), host.Shortfall())
	if !host.Supervise && len(a.Config.Perimeter) > 0 {
		text += " Commands cannot be held to the perimeter here, so a person must approve each."
	}
	return text
}
