package sandbox

import (
	"context"
	"os"
	"sync"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox/broker"
	"ambit/internal/policy/effect"
)

// A Level sums up how far rules are enforced on a running command.
type Level string

// The levels, from the strongest.
const (
	Full    Level = "full"
	Partial Level = "partial" // supervised, but with no Landlock beneath, or with connections only checked
	Floor   Level = "floor"   // Landlock alone: a coarse limit on changes and connections
	Text    Level = "text"    // only the command's text is judged
	Off     Level = "off"     // as Text, by the user's choice
)

// A Host is what the sandbox uses on this machine.
type Host struct {
	broker.Features
	Disabled bool
}

// Probe tries the kernel's features, once.
var Probe = sync.OnceValue(func() Host { return Host{Features: broker.Probe()} })

// Level returns how far h can enforce rules.
func (h Host) Level() Level {
	switch {
	case h.Disabled:
		return Off
	case h.Supervise && h.Landlock > 0 && h.TakeSockets:
		return Full
	case h.Supervise:
		return Partial
	case h.Landlock > 0:
		return Floor
	}
	return Text
}

// Shortfall says in a sentence what is not enforced, or "" at the full level.
func (h Host) Shortfall() string {
	switch level := h.Level(); {
	case level == Off:
		return "the config turns the sandbox off, so rules are only matched against a command's text"
	case level == Text:
		return h.Why + ", so rules are only matched against a command's text"
	case level == Floor:
		return h.Why + ", so beyond a coarse limit on changes and connections, " +
			"rules are only matched against a command's text"
	case !h.TakeSockets && !h.Trace:
		return "pidfd_getfd and ptrace are both refused, so commands cannot use the network " +
			"(in a systemd unit, add them to SystemCallFilter)"
	case !h.TakeSockets:
		return "pidfd_getfd is refused, so socket calls are slower, and fail under a debugger"
	case h.Landlock == 0:
		return "the kernel has no Landlock, so all rests on the supervisor"
	}
	return ""
}

// A Command is a program to run.
type Command struct {
	Argv []string // the first is an absolute path
	Dir  string
	Env  []string // added to the Runner's
	// Stdio are its standard streams; one that is nil is /dev/null. The caller keeps and closes them.
	Stdio [3]*os.File
	// Extra are further descriptors, by their numbers. The caller keeps them too.
	Extra map[int]*os.File
	// Unconfined runs it with the host's full rights. It still ends with ambit.
	Unconfined bool

	terminal      *os.File // becomes its controlling terminal
	terminalInput bool     // and its standard input
	alone         bool     // no other run may be on its terminal meanwhile
	leavesOrphans bool     // as in start
	seat          *seat    // its place at a shared terminal, if it has none of its own
}

// A Monitor connects one command to the gate. It is safe for concurrent use.
type Monitor interface {
	Terms() (Terms, error)
	// Request returns nil if the access may happen. It may wait for a person.
	Request(ctx context.Context, a effect.Access) error
	// FindServers gives the gate a way to tell the session's own servers. It is slow.
	FindServers(ServerAt)
	Record(effect.Activity)
	// Password asks a person for a secret that goes to the command alone.
	Password(ctx context.Context, prompt string) (string, error)
}

// A ServerAt reports whether only the session's own commands receive at address, and whether any of them is past
// look first.
type ServerAt func(address string) (own, acting bool)

// Terms are the policy as the sandbox needs it.
type Terms struct {
	// Rules and State are for the supervisor's Delegate. State changes with each answer.
	Rules, State []byte
	// Writable bounds what any rule or answer could let a command change.
	Writable []string
	// Offline says that no connection could be allowed.
	Offline bool
	// FreeListing says that no rule restricts the listing of any folder.
	FreeListing bool
	// Looking says that the command is still under look first: nobody has been asked about it yet.
	Looking bool
	// Leaves says that the line has been allowed to leave the sandbox, on a host that has no door.
	Leaves bool
	// Outdated is closed when State no longer holds, as when an Always answer is revoked.
	Outdated <-chan struct{}
	// Until, if set, stops the command and all that it started when it ends.
	Until context.Context
	// Undo is nil if the command's changes are not saved.
	Undo Undo
}

// A Delegate is the supervisor's copy of the policy. It allows only what the gate would allow with no question, which
// saves a message to ambit. Everything else goes to Monitor.Request. It is safe for concurrent use.
type Delegate interface {
	SetRules(rules []byte) error
	SetState(state []byte) error
	Allows(effect.Access) bool
	// MovesPlainly is as in broker.Gate.
	MovesPlainly(old, fresh fspath.Path) bool
	// IsCache is as in broker.Undo.
	IsCache(effect.Access) bool
}
