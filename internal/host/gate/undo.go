package gate

import (
	"ambit/internal/host/sandbox"
	"ambit/internal/host/undo/saved"
)

// Undo connects a call's commands to their turn's record of changes. It is safe for concurrent use, and is used for as
// long as a command lives, which may be after its call has returned.
type Undo interface {
	// Place is asked before every command, so it must not touch the disk.
	Place() sandbox.UndoPlace
	// Begin puts a part in the turn's index, durably. The command's first change waits for it. A call has one part
	// for its shell and one for each sudo, if they change anything.
	Begin(saved.Ref) error
	// Lasts is told, once for each, of what the command is doing that no undo takes back.
	Lasts(Lasting)
}

// A Lasting is an effect that cannot be taken back.
type Lasting struct {
	Kind LastingKind
	What string // the process, address, command or path
}

// A LastingKind says why an effect is beyond undo.
type LastingKind string

// The kinds.
const (
	Signalled  LastingKind = "signal"
	Connected  LastingKind = "connection"
	Service    LastingKind = "service"    // a program reached systemd, Docker or another local server
	Unconfined LastingKind = "unconfined" // also any command on a host that cannot supervise
	Kernel     LastingKind = "kernel"     // a write to /proc, /sys or a device
)

// Changes implements tool.Pass.
func (p *activeCall) Changes() saved.Summary { return saved.Summary{} }
