package gate

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"sync"

	"ambit/internal/host/sandbox"
	"ambit/internal/host/undo/saved"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/text/printable"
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

const maxLasting = 20 // of each kind, for one call

// undoState is what a call knows of its commands' changes.
type undoState struct {
	mu       sync.Mutex
	parts    []func() saved.Summary
	last     *saved.Summary // what Changes last found, if there was a part
	lasting  map[LastingKind][]string
	programs map[string]string // the last command line of each program
	clients  map[string]bool   // the programs that have reached a service
}

// A commandUndo is a call's Undo as the sandbox needs it.
type commandUndo struct {
	Undo
	call *activeCall
}

func (c commandUndo) Wrote(file string) { c.call.lasts(Kernel, file) }

func (c commandUndo) Track(summary func() saved.Summary) {
	u := &c.call.undone
	u.mu.Lock()
	defer u.mu.Unlock()
	u.parts = append(u.parts, summary)
}

// Changes implements tool.Pass.
func (p *activeCall) Changes() (all saved.Summary) {
	p.undone.mu.Lock()
	parts := slices.Clone(p.undone.parts)
	p.undone.mu.Unlock()
	for _, summary := range parts {
		all.Merge(summary())
	}
	if len(parts) > 0 {
		p.undone.mu.Lock()
		defer p.undone.mu.Unlock()
		p.undone.last = new(all)
	}
	return all
}

// lastChanges returns what the tool was last told by Changes. It waits for no supervisor.
func (p *activeCall) lastChanges() (all saved.Summary, known bool) {
	p.undone.mu.Lock()
	defer p.undone.mu.Unlock()
	if p.undone.last != nil {
		all.Merge(*p.undone.last)
	}
	return all, p.undone.last != nil
}

func (p *activeCall) lasts(kind LastingKind, what string) {
	u := &p.undone
	u.mu.Lock()
	fresh := p.call.Undo != nil && len(u.lasting[kind]) < maxLasting && !slices.Contains(u.lasting[kind], what)
	if fresh {
		if u.lasting == nil {
			u.lasting = map[LastingKind][]string{}
		}
		u.lasting[kind] = append(u.lasting[kind], what)
	}
	u.mu.Unlock()
	if fresh {
		p.call.Undo.Lasts(Lasting{kind, what})
	}
}

// noteUnsupervised comes before a command that no supervisor will see.
func (p *activeCall) noteUnsupervised() {
	if c := p.command; c != nil && (c.Permission == effect.Unconfined || !p.call.Policy.Spec().Site.Kernel.Programs) {
		p.lasts(Unconfined, p.title)
	}
}

// noteBeyondUndo follows an access that has been allowed, before it happens.
func (p *activeCall) noteBeyondUndo(a effect.Access, verdicts policy.Verdicts) {
	isControl := slices.ContainsFunc(verdicts, func(v policy.Verdict) bool { return v.Guard == policy.Leaving })
	switch {
	case a.Unsaved != "":
		p.warnUnsaved(a)
	case a.Permission == effect.Signal:
		p.lasts(Signalled, a.Address)
	case a.Permission == effect.Unconfined && !a.Confined:
		p.lasts(Unconfined, strings.Join(append(a.Names[:1:1], a.Args...), " "))
	case a.Permission != effect.Network || a.Scratch || a.Listens || a.Address == "" || isLogOrLookUp(a.Address):
	case isControl && len(a.Names) > 0:
		p.lasts(Service, cmp.Or(p.undone.client(path.Base(a.Names[0])), a.Names[0]+" at "+a.Address))
	case isControl || strings.HasPrefix(a.Address, "unix:"):
		p.lasts(Service, a.Address)
	default:
		p.lasts(Connected, cmp.Or(a.Host, a.Address))
	}
}

// isLogOrLookUp reports a socket that any program may use on the side.
func isLogOrLookUp(address string) bool {
	return strings.HasSuffix(address, ":53") || strings.HasPrefix(address, "unix:") && slices.ContainsFunc(
		[]string{"/dev/log", "/systemd/journal/", "/systemd/userdb/", "/nscd/socket", "/sss/pipes/nss"},
		func(part string) bool { return strings.Contains(address, part) })
}

// client notes that a program has reached a service, and returns its command line if that is known.
func (u *undoState) client(program string) string {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.clients == nil {
		u.clients = map[string]bool{}
	}
	u.clients[program] = true
	return u.programs[program]
}

// notePrograms lists the later runs of a service's client, whose connections the gate may not be asked about again.
func (p *activeCall) notePrograms(entries []string) {
	u := &p.undone
	for _, entry := range entries {
		file, _, _ := strings.Cut(entry, " ")
		if p.call.Undo == nil || !path.IsAbs(file) { // A stand-in for a program has no folder.
			continue
		}
		program := path.Base(file)
		line := program + entry[len(file):]
		u.mu.Lock()
		if u.programs == nil {
			u.programs = map[string]string{}
		}
		u.programs[program] = line
		isClient := u.clients[program]
		u.mu.Unlock()
		if isClient {
			p.lasts(Service, line)
		}
	}
}

func (p *activeCall) warnUnsaved(a effect.Access) {
	p.mu.Lock()
	warned := p.state.Warned
	p.state.Warned = true
	p.mu.Unlock()
	if !warned {
		p.Progress("ambit: a change to " + printable.Line(a.Path.Real) + " cannot be undone: " + a.Unsaved + "\n")
	}
}

// judgeUnsaved adds to the verdicts on an access the question about destroying what cannot be saved. That is asked
// beside any other question, and wherever the change would rest on an answer that did not know of it.
func (s *callState) judgeUnsaved(p *policy.Policy, a effect.Access, verdicts policy.Verdicts) policy.Verdicts {
	if a.Unsaved == "" || a.Operation == effect.Create || verdicts.Action() == policy.Deny {
		return verdicts
	}
	answered := s.TrustLevel == policy.AllowedByAnswer ||
		slices.ContainsFunc(s.Answers, func(a priorAnswer) bool { return a.Allowed })
	if s.settled(verdicts) && (s.Typed || !answered || p.OperatorAllows(a.Path.Real)) {
		return verdicts
	}
	return append(verdicts, p.AskUnsaved(a.Path.Real, a.Unsaved))
}

// judgeLoss is judgeUnsaved for an edit tool. It asks unless the rules allow the edit with no answer at all.
func (p *activeCall) judgeLoss(e effect.Effect) policy.Verdicts {
	if e.Unsaved == "" {
		return nil
	}
	if verdicts, err := Judge(p.call.Policy.WithGrants(nil), e); err == nil && verdicts.Action() == policy.Allow {
		return nil
	}
	return policy.Verdicts{p.call.Policy.AskUnsaved(e.Path.Real, e.Unsaved)}
}
