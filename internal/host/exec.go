package host

import (
	"context"
	"strings"
	"sync"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/host/undo"
	"ambit/internal/policy"
	"ambit/internal/record/audit"
	"ambit/internal/record/store"
	"ambit/internal/text"
)

// ExecOptions say what to run with no model, and under which rules.
type ExecOptions struct {
	tool.TypedCommand
	Agent  string
	Rules  []string // --permission flags
	Limits [][]string
	Auto   bool
	Asker  gate.Asker // nil if there is nobody to ask
	Notice func(text string)

	// With Chat, the command is not the operator's. It is Author's, and with none its asks go to Asker.
	Chat   *policy.ChatDefaults
	Author string
}

// Exec runs one command under the policy and returns its exit code. Nothing that it started is left.
func (m *Machine) Exec(ctx context.Context, o ExecOptions) (code int, err error) {
	call, err := m.callWithoutModel(o.Agent, SessionRules{Flags: o.Rules, Limits: o.Limits, Chat: o.Chat})
	if err != nil {
		return 0, err
	}
	dir, err := fspath.Resolve("/", m.Config().Places.Dir)
	if err != nil {
		return 0, err
	}
	shell := m.shells.open(call.Session, m.withoutSecrets())
	defer shell.Runner.Close()
	plan, err := shell.Exec(o.TypedCommand, dir)
	if err != nil {
		return 0, err
	}
	call.ID, call.Tool, call.Input, call.Author = transcript.NewID("call"), "exec", plan.Title, o.Author
	if o.Chat == nil {
		call.Author = m.Operator()
	}
	if err := m.noteStart(call, audit.Start{Auto: o.Auto}); err != nil {
		return 0, err
	}
	if shortfall := m.Shortfall(); shortfall != "" {
		o.Notice(shortfall)
	}
	line, _, _ := strings.Cut(plan.Title, "\n") // without its check
	entry := &execEntry{store: m.Storage.Store, info: transcript.Session{
		ID: call.Session, Parent: store.ExecParent, Title: text.Clip(line, 70), Directory: m.Config().Places.Dir,
		Agent: call.Agent, Rules: o.Rules, Limits: o.Limits,
	}}
	defer entry.close()
	journal := undo.NewJournal(m.Storage, call.Session, entry.save)
	changes := journal.Call(line)
	call.Undo = changes
	takeBackOnFailure(plan, changes, func() undo.History {
		return undo.History{Journal: journal, Short: m.Tilde, Sudo: (&tool.Workspace{Runner: shell.Runner}).Sudo}
	})
	result, err := m.newGate(gate.Options{Asker: o.Asker, Auto: o.Auto}).Run(ctx, call, plan)
	if err != nil {
		return 0, err
	}
	return *result.Display.Exit, nil
}

// An execEntry stands for an exec in the store, from its first change on.
type execEntry struct {
	store *store.Store
	info  transcript.Session

	mu      sync.Mutex
	release func() // of its claim
}

func (e *execEntry) save() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.release != nil {
		return nil
	}
	release, err := e.store.Claim(e.info.ID)
	if err != nil {
		return err
	}
	if err := e.store.SaveSession(context.Background(), e.info); err != nil {
		release()
		return err
	}
	e.release = release
	return nil
}

func (e *execEntry) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.release != nil {
		e.release()
	}
}

// callWithoutModel begins a call under an agent's rules, in a session that only the audit log will know.
func (m *Machine) callWithoutModel(agent string, add SessionRules) (gate.Call, error) {
	rules, err := m.rules(add)
	if err != nil {
		return gate.Call{}, err
	}
	def, err := FindAgent(m.Config(), agent)
	if err != nil {
		return gate.Call{}, err
	}
	return gate.Call{Session: transcript.NewID("ses"), Agent: def.Name, Policy: rules.Policy(def.Name)}, nil
}
