package gate

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/mounts"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// A Delegate judges accesses inside the sandbox's supervisor, which saves a round trip to the gate. It runs the gate's
// own code, and passes on to the gate whatever is not already allowed.
type Delegate struct {
	rules atomic.Pointer[policy.Policy]
	now   atomic.Pointer[delegated]
}

type delegated struct {
	callState
	policy *policy.Policy
	reads  recentReads
}

// recentReads remembers for a moment which public files may be read. Programs open the same few again and again: their
// libraries, and the account files for each name that they look up.
type recentReads struct {
	mu      sync.Mutex
	expires time.Time
	allowed map[recentRead]bool
}

type recentRead struct {
	path     fspath.Path
	elevator string
}

// allows calls judge unless that has allowed the same read just now.
func (r *recentReads) allows(read recentRead, judge func() bool) bool {
	const lifetime, most = 20 * time.Millisecond, 64
	r.mu.Lock()
	if now := time.Now(); now.After(r.expires) {
		r.expires, r.allowed = now.Add(lifetime), map[recentRead]bool{}
	}
	allowed := r.allowed
	known, full := allowed[read], len(allowed) >= most
	r.mu.Unlock() // A verdict may wait for a dead mount.
	if known || !judge() {
		return known
	}
	if !full {
		r.mu.Lock()
		defer r.mu.Unlock()
		allowed[read] = true
	}
	return true
}

// SetRules implements sandbox.Delegate.
func (d *Delegate) SetRules(rules []byte) error {
	var spec policy.Spec
	if err := gob.NewDecoder(bytes.NewReader(rules)).Decode(&spec); err != nil {
		return err
	}
	d.rules.Store(policy.New(spec, nil))
	return nil
}

// SetState implements sandbox.Delegate.
func (d *Delegate) SetState(state []byte) error {
	var next delegated
	if err := json.Unmarshal(state, &next.callState); err != nil {
		return err
	}
	next.policy = d.rules.Load().WithGrants(next.Grants)
	next.repositories = new(repositories)
	d.now.Store(&next)
	return nil
}

// Allows implements sandbox.Delegate. A signal always goes to the gate, which records it.
// So does the first connection to an address, and the first change that cannot be undone.
func (d *Delegate) Allows(a effect.Access) bool {
	now := d.now.Load()
	if a.Permission == effect.Signal || a.Permission == effect.Network && !a.Scratch && now.needsGate(a) ||
		a.Unsaved != "" && !now.Warned {
		return false
	}
	judge := func() bool { return now.settled(now.judge(now.policy, a)) }
	if a.WorldReadable && !a.ForChange {
		return now.reads.allows(recentRead{a.Path, a.Elevator}, judge)
	}
	return judge()
}

// IsCache implements sandbox.Delegate.
func (d *Delegate) IsCache(a effect.Access) bool { return d.rules.Load().IsCache(a) }

// MovesPlainly implements sandbox.Delegate. It reports whether a verdict on one file holds for every file in the two
// folders, and allows the move. The broker then need not walk the whole tree.
func (d *Delegate) MovesPlainly(old, fresh fspath.Path) bool {
	now := d.now.Load()
	for _, dir := range []fspath.Path{old, fresh} {
		if dir.Typed != dir.Real || !now.policy.IsOrdinaryFolder(dir.Real) ||
			mounts.MayHaveOtherNames(dir.Real) || nearHooks(dir.Real) {
			return false
		}
		// The made-up name is two levels deep, so that only rules for everything beneath the folder match it.
		name := dir.Real + "/any folder/any file"
		file := fspath.Path{Typed: name, Real: name}
		for _, a := range []effect.Access{
			{Permission: effect.Read, Path: file, ForChange: true},
			{Permission: effect.Edit, Path: file, Operation: effect.Remove},
			{Permission: effect.Edit, Path: file, Operation: effect.Create},
		} {
			if !d.Allows(a) {
				return false
			}
		}
	}
	return true
}

// needsGate reports whether a connection is not on record yet, or its verdict could depend on what only the gate
// can find out: where a host's name leads now, and whether the perimeter takes an address for this host's.
func (d *delegated) needsGate(a effect.Access) bool {
	if !a.Recorded || len(d.policy.Spec().Perimeter) > 0 {
		return true
	}
	to, err := netip.ParseAddrPort(a.Address)
	if err != nil {
		return false // It is a unix socket.
	}
	port := strconv.Itoa(int(to.Port()))
	return len(d.hostNames(port)) > 0 || len(d.policy.HostNames(port)) > 0
}
