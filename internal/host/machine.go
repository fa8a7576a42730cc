// Package host is one machine as an agent meets it: its policy, gate, tools, sandbox, undo and audit log.
//
// There are three levels.
//
//   - A [Machine] is what all the sessions of a process share: the config in force, the data folder, the dialer and
//     the signed policy.
//   - A [Session] is what one conversation and its subagents share: the session's rules, the gate with its Always
//     answers, running commands, MCP servers and the journal for undo.
//   - An [Agent] is one agent in a session. It has a policy and tools, and [Agent.Call] runs a tool under that policy.
//
// The host decides. A caller names an agent and sends plain data (package toolcall); it never hands in a policy or
// anything to run. The host calls back through two interfaces, which also carry only data: [Person] for questions, and
// [Conversation] for the tools whose work is the conversation's own, such as starting a subagent. Those tools pass the
// gate and go on record like the others.
//
// A policy is a stack of layers, in which the last rule that matches wins, under ceilings, which can only make a
// verdict stricter. [Rules] builds that stack.
package host

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/egress/proxy"
	"ambit/internal/fleet"
	"ambit/internal/fleet/share"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/sandbox"
	"ambit/internal/policy"
	"ambit/internal/record"
	"ambit/internal/record/audit"
	"ambit/internal/record/seal"
	"ambit/internal/redact"
	"ambit/internal/redact/configured"
	"ambit/internal/text/hint"
	"ambit/internal/version"
)

// Options say who is opening the machine.
type Options struct {
	FrontEnd string // for the audit log
	Getenv   func(string) string
	Environ  []string
	Guest    string // who works here, if the conversation is held elsewhere
	// Identities open encrypted sessions. Their files are closed to the agent.
	Identities    seal.Identities
	IdentityFiles []string
	AlsoPurge     []record.FrontEndData // what retention must reach besides the log and the store
	Warn          func(text string)     // gets what no session was there to tell, at Close
}

// A Machine holds what the sessions of one process share. It is safe for concurrent use.
type Machine struct {
	Storage    *record.Storage
	Dialer     *egress.Dialer
	Redactor   *redact.Redactor // for text that belongs to no session
	User, Host string
	// Notices are for the operator of each session.
	Notices []string

	opts    Options
	config  liveConfig
	shells  shells
	watcher *fleet.Watcher
	news    news

	lastPolicy atomic.Pointer[policy.Policy] // whose memory the next one shares
}

// Open opens the data folder, and starts following the signed policy. The caller closes the Machine.
func Open(ctx context.Context, cfg *config.Config, opts Options) (_ *Machine, err error) {
	if err := sandbox.HideMemory(); err != nil {
		return nil, fmt.Errorf("hiding ambit's memory from commands: %w", err)
	}
	go Sandbox(cfg.Sandbox) // the probe runs beside the rest of start-up
	m := &Machine{opts: opts, User: record.UserName()}
	m.Host, _ = os.Hostname()
	m.Storage, err = record.Open(ctx, cfg, record.Options{
		Getenv: opts.Getenv, Identities: opts.Identities, IdentityFiles: opts.IdentityFiles,
		Others: opts.AlsoPurge, Elsewhere: EraseElsewhere(opts.Environ, nil), Tell: m.news.tell,
		OutputInMemory: opts.Guest != "",
	})
	if err != nil {
		return nil, err
	}
	if m.Redactor, err = configured.Redactor(cfg, opts.Getenv); err != nil {
		return nil, errors.Join(hint.Usage(err), m.Storage.Close())
	}
	m.Notices = m.Storage.Notices
	m.config.current.Store(cfg)
	m.Dialer = NewDialer(cfg, opts.Getenv, m.Storage.Log)
	m.shells = shells{
		mode: cfg.Sandbox, preferred: cfg.Shell, tempRoot: m.Storage.TemporaryRoot(),
		proxy: proxy.New(m.Dialer), warn: m.news.warn,
	}
	m.watchFleet(cfg)
	return m, nil
}

// NewDialer returns a dialer that obeys cfg. log is nil only where requests need no record.
func NewDialer(cfg *config.Config, getenv func(string) string, log egress.Log) *egress.Dialer {
	return egress.New(egress.Options{Getenv: getenv, CAFiles: cfg.TLS.CA, Perimeter: cfg.Perimeter, Log: log})
}

// Close makes the record durable.
func (m *Machine) Close() error {
	m.shells.proxy.Close()
	m.Tidy()
	m.Storage.AwaitCleanup()
	m.watcher.Close()
	err := m.Storage.Close()
	untold := m.News()
	for _, text := range untold() {
		if m.opts.Warn != nil {
			m.opts.Warn(text)
		}
	}
	return err
}

// Config returns the config in force. Do not keep it: a signed policy or a saved rule can replace it at any time.
func (m *Machine) Config() *config.Config { return m.config.current.Load() }

// Ephemeral reports whether sessions end with the process.
func (m *Machine) Ephemeral() bool { return m.Storage.Ephemeral() }

// Operator names the person at this terminal, through sudo too.
func (m *Machine) Operator() string {
	if m.opts.Guest != "" {
		return m.opts.Guest + " as " + Operator(m.User, m.opts.Getenv)
	}
	return Operator(m.User, m.opts.Getenv)
}

// Operator names the person who runs a process as user, through sudo too.
func Operator(user string, getenv func(string) string) string {
	if name := getenv("SUDO_USER"); name != "" && name != user {
		return name + " as " + user
	}
	return user
}

// LoginAddress is where that person has logged in from over SSH, or "".
func LoginAddress(getenv func(string) string) string {
	address, _, _ := strings.Cut(getenv("SSH_CONNECTION"), " ")
	return address
}

// RecordedAddress is LoginAddress for the record. A pane of tmux or screen outlives the login that opened it, and
// someone else may be typing in it by now.
func RecordedAddress(getenv func(string) string) string {
	address := LoginAddress(getenv)
	if address != "" && getenv("TMUX")+getenv("STY") != "" {
		address += " (when the pane was opened)"
	}
	return address
}

// Tilde writes the home folder at the start of name as "~".
func (m *Machine) Tilde(name string) string {
	if home := m.Config().Places.Home; home != "/" && fspath.Within(name, home) {
		return "~" + name[len(home):]
	}
	return name
}

// Hub returns the hub that the data folder is enrolled with. Having none is an error.
func (m *Machine) Hub() (*fleet.Client, error) { return share.OpenHub(m.Config().Places, m.Dialer) }

func (m *Machine) retentionHub() record.Hub { return record.Hub{Open: m.Hub, Flush: m.watcher.Flush} }

// Tidy starts the housekeeping in the background, once. Call it after the first answer, so that it delays no start.
func (m *Machine) Tidy() { m.Storage.StartCleanup(m.retentionHub()) }

// ApplyRetention is for a process that runs for days: any other applies storage.retention once, by itself.
func (m *Machine) ApplyRetention(ctx context.Context) error {
	return m.Storage.ApplyRetention(ctx, m.retentionHub())
}

// Admit fails if the perimeter leaves out address. It is for a front end that sends there all that its sessions say.
func (m *Machine) Admit(ctx context.Context, purpose egress.Purpose, address string) error {
	if len(m.Config().Perimeter) == 0 {
		return nil
	}
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	return m.Dialer.Admit(ctx, purpose, u)
}

// newGate completes opts with the machine's own log, resolver and signed policy.
func (m *Machine) newGate(opts gate.Options) *gate.Gate {
	if opts.Log == nil {
		opts.Log = m.Storage.Log
	}
	opts.Resolver, opts.Validity = m.Dialer, m.validity
	return gate.New(opts)
}

// noteStart puts on record who begins work under call's policy, and where. It completes start.
func (m *Machine) noteStart(call gate.Call, start audit.Start) error {
	spec := call.Policy.Spec()
	rules, err := json.Marshal(append(slices.Clone(spec.Ceilings), spec.Layers))
	if err != nil {
		return err
	}
	for _, l := range spec.Perimeter {
		rules = append(rules, l.String()...)
	}
	sum, cfg := sha256.Sum256(rules), m.Config()
	start.Policy, start.Sources = hex.EncodeToString(sum[:]), cfg.Files
	if cfg.Signed != nil {
		start.Serial, start.Signed = cfg.Signed.Serial, cfg.Signed.String()
	}
	start.User, start.Host, start.Directory = m.Operator(), m.Host, cfg.Places.Dir
	start.From = RecordedAddress(m.opts.Getenv)
	start.FrontEnd, start.Version = m.opts.FrontEnd, version.String()
	start.Enforcement = string(m.Sandbox().Level())
	return m.Storage.Log.Note(audit.Entry{Session: call.Session, Agent: call.Agent, Start: &start})
}
