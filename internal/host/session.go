package host

import (
	"context"
	"sync"
	"time"

	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/host/undo"
	"ambit/internal/mcp"
	"ambit/internal/policy"
	"ambit/internal/record/audit"
	"ambit/internal/redact"
)

// A Person is whoever a front end can put questions to. It belongs to a session and not to one call, because
// a background job or an MCP server can raise a question between calls.
type Person interface {
	gate.Asker
	Interview(ctx context.Context, q tool.Query) ([]string, error)
}

// SessionOptions say under which rules a session works, and who answers for it.
type SessionOptions struct {
	ID     string
	Rules  SessionRules
	Auto   bool   // answer yes to every ask that does not need a person
	Person Person // nil if there is nobody to ask
	// Grants are the Always answers so far, and OnGrants is told whenever they change.
	Grants   []policy.Grant
	OnGrants func([]policy.Grant) error
	Notice   func(text string)
	OnJobs   func() // if set, it is called when Jobs has changed
	// OnRecord, if set, is shown what the gate puts on record, from any goroutine.
	OnRecord func(audit.Entry)
	// Store, if set, puts the session in the store unless it is there. It is called before a file is changed.
	Store func() error
}

// A Session is what one conversation and its subagents have on the machine.
type Session struct {
	machine   *Machine
	opts      SessionOptions
	started   time.Time
	rules     *Rules
	gate      *gate.Gate
	workspace *tool.Workspace
	shell     *tool.Shell
	servers   *mcp.Group
	journal   *undo.Journal

	mu           sync.Mutex
	transient    map[string][]tool.Tool // by conversation: the tools that its last Refresh found
	skillFolders map[string]string      // by name: those of the user's skills that were loaded
}

// NewSession leaves no trace until it is used. The caller closes it.
func (m *Machine) NewSession(opts SessionOptions) (*Session, error) {
	rules, err := m.rules(opts.Rules)
	if err != nil {
		return nil, err
	}
	cfg, secrets := m.Config(), m.Redactor.Fresh()
	shell := m.shells.open(opts.ID, m.commandEnv())
	shell.OnJobs = opts.OnJobs
	return &Session{
		machine: m, opts: opts, started: time.Now(), rules: rules,
		gate: m.newGate(gate.Options{
			Asker: opts.Person, Operator: m.Operator(), Auto: opts.Auto, Grants: opts.Grants, OnGrants: opts.OnGrants,
			Log: m.logFor(opts),
		}),
		workspace: &tool.Workspace{
			Dir: cfg.Places.Dir, Root: cfg.Places.Root, Home: cfg.Places.Home,
			OutputDir: m.Storage.OutputDir(opts.ID), Rescue: m.Storage.Rescue(), Secrets: secrets,
			MaxLines: cfg.ToolOutput.MaxLines, MaxBytes: cfg.ToolOutput.MaxBytes, Runner: shell.Runner, Shell: shell,
		},
		shell:        shell,
		servers:      m.newServers(secrets, opts.Notice),
		journal:      undo.NewJournal(m.Storage, opts.ID, opts.Store),
		transient:    map[string][]tool.Tool{},
		skillFolders: map[string]string{},
	}, nil
}

// Close ends the session's processes.
func (s *Session) Close() {
	s.servers.Close()
	s.shell.Runner.Close()
	s.machine.Storage.DropOutput(s.opts.ID)
}

// A Job is a command that goes on in the background.
type Job = tool.RunningJob

// Jobs lists the commands that Close would end. MCP servers are not among them.
func (s *Session) Jobs() []Job { return s.shell.RunningJobs() }

// AwaitPackageManagers waits for the package managers that have outlasted their timeouts, and tells waiting of each.
func (s *Session) AwaitPackageManagers(ctx context.Context, waiting func(program string)) {
	s.shell.AwaitPackageManagers(ctx, waiting)
}

// Redactor also knows the values that were found in this session.
func (s *Session) Redactor() *redact.Redactor { return s.workspace.Secrets }

// Unanswered returns the first question that nobody could answer, or nil.
func (s *Session) Unanswered() *gate.Unanswered { return s.gate.Unanswered() }

// Note puts something that a person did on record, durably.
func (s *Session) Note(author, what, detail string) error {
	event := &audit.Event{What: what, Detail: detail, Person: author}
	return s.machine.Storage.Log.Append(audit.Entry{Session: s.opts.ID, Event: event})
}

// FitWindow scales the tools' results to a model's window, given in tokens. Call it before the first call.
func (s *Session) FitWindow(window int) { s.workspace.FitWindow(window) }

// BeginTurn files the changes from now on under t, until EndTurn.
func (s *Session) BeginTurn(t undo.Turn) { s.journal.Begin(t) }

// EndTurn ends what BeginTurn began.
func (s *Session) EndTurn() { s.journal.End() }

// ResultsSent says that a conversation's model is being sent the results so far.
// The write tool replaces only a file that the model has seen.
func (s *Session) ResultsSent(conversation string) { s.workspace.View(conversation).StepStarted() }

// Summarised says that a conversation's model has only a summary left of the files that it read.
func (s *Session) Summarised(conversation string) { s.workspace.View(conversation).Summarised() }

// Forget drops what is known of a subagent's conversation that has ended.
func (s *Session) Forget(conversation string) {
	s.workspace.DropView(conversation)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.transient, conversation)
}
