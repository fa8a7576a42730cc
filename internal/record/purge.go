package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ambit/internal/config"
	"ambit/internal/fleet"
	"ambit/internal/host/files/private"
	"ambit/internal/record/audit"
	"ambit/internal/record/store"
	"ambit/internal/text/hint"
)

// claimsAtOnce bounds the lock files that a purge holds open.
const claimsAtOnce = 500

// FrontEndData is a database that a front end keeps in the data folder, and that a purge must reach too.
type FrontEndData struct {
	Files string // a pattern for its files' names
	// With opens it in dataDir and calls erase, unless it does not exist.
	With func(dataDir string, erase func(Eraser) error) error
}

// An Eraser is a front end's database, open for a purge.
type Eraser interface {
	EraseSessions(ids []string) error
	// EraseBefore removes what is older than then, and belongs to none of the sessions to keep.
	EraseBefore(then time.Time, keep []string) error
}

// A Purger removes content from a data folder. It needs no key.
type Purger struct {
	Dir    string
	Store  *store.Store
	Log    *audit.Log
	Person string
	Bound  string                        // see config.Places
	Hub    func() (*fleet.Client, error) // called only if there is a share to revoke
	Others []FrontEndData
	// Elsewhere is called only if a session that goes has changed files through sudo.
	Elsewhere Elsewhere

	retiring bool // the front ends' data goes whole, so it need not be readable
}

// A Plan is what a purge will remove, or has removed.
type Plan struct {
	Sessions  []store.Stub // top-level ones
	Busy      []error      // a *store.BusyError for each that is left because it is running
	Bodies    int64        // of audit records
	Unshipped int64        // of those, how many the hub has yet to get
	Damaged   int          // faults in the audit log
	Files     []string     // keys and the like, when retiring the host

	before time.Time
	all    bool
	shared error // why sessions that are shared had to stay
}

// Empty reports whether there is nothing to remove.
func (p Plan) Empty() bool { return len(p.Sessions) == 0 && p.Bodies == 0 && len(p.Files) == 0 }

// Delete removes one session, and says how many audit bodies went with it.
// The session may be known only to the audit log, as those of `ambit exec` are.
func (p Purger) Delete(ctx context.Context, id string) (Plan, error) {
	family, release, err := p.Store.ClaimFamily(ctx, id)
	if errors.Is(err, store.ErrNotFound) && id != "" {
		found, failure := audit.Select(p.Dir, audit.Filter{Sessions: setOf([]string{id})})
		if failure != nil || found.Bodies == 0 {
			return Plan{}, cmp.Or(failure, err)
		}
		family, release, err = []string{id}, func() {}, nil
	}
	if err != nil {
		return Plan{}, err
	}
	defer release()
	record := audit.Entry{Session: id, Event: &audit.Event{What: "session.delete"}}
	bodies, err := p.remove(ctx, family, audit.Filter{}, record)
	if err == nil {
		err = p.eraseElsewhere(ctx)
	}
	return Plan{Bodies: bodies.Bodies, Unshipped: p.unshipped(bodies), Damaged: bodies.Damaged}, err
}

// remove is the one way in which sessions are deleted. The caller has claimed them. The rows go
// last, so that a removal that was cut short still shows, and can be repeated.
func (p Purger) remove(
	ctx context.Context, ids []string, also audit.Filter, record audit.Entry,
) (audit.Selection, error) {
	// Whatever of these sessions lives off this host must be revoked here, while their rows still name it.
	if err := p.revoke(ctx, ids); err != nil {
		return audit.Selection{}, err
	}
	also.Sessions = setOf(ids)
	bodies, err := audit.Select(p.Dir, also)
	if err != nil || len(ids) == 0 && bodies.Bodies == 0 && !also.All {
		return bodies, err
	}
	event := *record.Event
	event.Person = p.Person
	counts := fmt.Sprintf("sessions: %d, audit bodies: %d", len(ids), bodies.Bodies)
	event.Detail = strings.TrimPrefix(event.Detail+"; "+counts, "; ")
	if n := p.unshipped(bodies); n > 0 {
		event.Detail += fmt.Sprintf(", not yet shipped to the hub: %d", n)
	}
	record.Event = &event
	// This needs no free space, and may free the room for the record.
	if err := p.eraseParts(ctx, ids); err != nil {
		return bodies, err
	}
	if err = p.Log.Purge(bodies, record); private.Unwritable(err) {
		if failure := p.Store.EraseSpare(ctx, ids); failure != nil {
			return bodies, errors.Join(err, failure)
		}
	}
	// Removing saved output needs no free space, and may free enough.
	if audit.NoRoom(err) {
		if err = p.Store.EraseOutput(ids); err == nil {
			err = p.Log.Purge(bodies.InChain(), record)
		}
	}
	if err != nil {
		return bodies, err
	}
	// The sessions go even if a front end's data cannot be written. A later purge finds what is left there.
	err = p.inFrontEnds(func(db Eraser) error { return db.EraseSessions(ids) })
	return bodies, errors.Join(err, p.Store.Erase(ctx, ids))
}

func (p Purger) inFrontEnds(erase func(Eraser) error) error {
	if p.retiring {
		return nil
	}
	var errs []error
	for _, other := range p.Others {
		errs = append(errs, other.With(p.Dir, erase))
	}
	return errors.Join(errs...)
}

// pruneFrontEnds removes what front ends keep from before then, outside any stored session.
func (p Purger) pruneFrontEnds(ctx context.Context, then time.Time) error {
	return p.inFrontEnds(func(db Eraser) error {
		stubs, err := p.Store.Stubs(ctx)
		if err != nil {
			return err
		}
		return db.EraseBefore(then, slices.Collect(maps.Keys(idsOf(stubs))))
	})
}

// unshipped counts the selected bodies that a hub is still waiting for.
func (p Purger) unshipped(bodies audit.Selection) int64 {
	if shipped, enrolled := fleet.Shipped(config.Places{Data: p.Dir, Bound: p.Bound}); enrolled {
		return bodies.After(shipped.Head.Seq)
	}
	return 0
}

// Plan finds what was last used more than age ago; everything, if age is 0.
// With all, it adds what retiring the host takes.
func (p Purger) Plan(ctx context.Context, age time.Duration, all bool) (Plan, error) {
	plan := Plan{before: time.Now().Add(-age), all: all}
	if age == 0 {
		// This includes records that were dated by a clock that ran ahead.
		plan.before = time.Now().AddDate(200, 0, 0)
	}
	stubs, err := p.Store.Stubs(ctx)
	if err != nil {
		return plan, err
	}
	stored := idsOf(stubs)
	keep := idsOf(stubs)
	for _, stub := range stubs {
		if stored[stub.Parent] || !stub.Updated.Before(plan.before) {
			continue
		}
		family, release, err := p.claim(ctx, stub.ID, &plan)
		if err != nil {
			return plan, err
		}
		release()
		for _, id := range family {
			delete(keep, id)
		}
		if len(family) > 0 {
			plan.Sessions = append(plan.Sessions, stub)
		}
	}
	if all && len(plan.Busy) > 0 {
		return plan, hint.With(errors.Join(plan.Busy...),
			"Nothing was removed. End every ambit that uses this data folder, and try again. "+
				"`ambit session stop ID` ends a live session.")
	}
	if all {
		plan.Files = p.ownFiles()
	}
	filter := audit.Filter{Sessions: idsOf(plan.Sessions), Before: plan.before, Keep: keep, All: all}
	bodies, err := audit.Select(p.Dir, filter)
	plan.Bodies, plan.Unshipped, plan.Damaged = bodies.Bodies, p.unshipped(bodies), bodies.Damaged
	return plan, err
}

// claim returns no family for a session that has gone, or that is running, which it notes in plan.
func (p Purger) claim(ctx context.Context, id string, plan *Plan) (family []string, release func(), err error) {
	family, release, err = p.Store.ClaimFamily(ctx, id)
	busy, running := errors.AsType[*store.BusyError](err)
	if running {
		plan.Busy = append(plan.Busy, busy)
	}
	if running || errors.Is(err, store.ErrNotFound) {
		return nil, func() {}, nil
	}
	return family, release, err
}

// Apply carries out a plan, and returns what it did. A session that was used since the plan was made is kept. The audit
// event is named by what.
func (p Purger) Apply(ctx context.Context, plan Plan, what, detail string) (done Plan, err error) {
	p.retiring = plan.all
	sweepEphemeralUndo()
	done = Plan{Busy: slices.Clone(plan.Busy), Damaged: plan.Damaged}
	record := audit.Entry{Event: &audit.Event{What: what, Detail: detail}}
	for first := true; first || len(plan.Sessions) > 0; first = false {
		if err := p.applySome(ctx, &plan, &done, record); err != nil {
			return done, err
		}
	}
	err = errors.Join(p.Store.EraseOrphans(ctx, plan.before), p.pruneFrontEnds(ctx, plan.before),
		p.eraseOrphanParts(ctx, plan.before))
	if err != nil {
		return done, err
	}
	if done.shared != nil {
		return done, fmt.Errorf("sessions that are still shared were not deleted: %w", done.shared)
	}
	if plan.all && len(done.Busy) > 0 {
		return done, hint.With(errors.Join(done.Busy...),
			"End every ambit that uses this data folder, and run the purge again.")
	}
	if err := p.eraseElsewhere(ctx); err != nil {
		return done, err
	}
	for _, path := range plan.Files {
		if err := os.RemoveAll(path); err != nil {
			return done, err
		}
		done.Files = append(done.Files, path)
	}
	if err := private.Sync(p.Dir); !errors.Is(err, os.ErrNotExist) { // a full disk may have kept it from being made
		return done, err
	}
	return done, nil
}

// applySome moves sessions from the front of plan to done.
func (p Purger) applySome(ctx context.Context, plan, done *Plan, record audit.Entry) error {
	families, claims := map[store.Stub][]string{}, 0
	for ; len(plan.Sessions) > 0 && claims < claimsAtOnce; plan.Sessions = plan.Sessions[1:] {
		family, release, err := p.claim(ctx, plan.Sessions[0].ID, done)
		if err != nil {
			return err
		}
		defer release()
		families[plan.Sessions[0]] = family
		claims += len(family)
	}
	stubs, err := p.Store.Stubs(ctx)
	if err != nil {
		return err
	}
	if err := p.revokeOrKeep(ctx, families, stubs, done); err != nil {
		return err
	}
	var ids []string
	for _, stub := range stubs {
		if family := families[stub]; len(family) > 0 { // a stub differs once its session is used
			ids = append(ids, family...)
			done.Sessions = append(done.Sessions, stub)
		}
	}
	filter := audit.Filter{Before: plan.before, Keep: idsOf(stubs), All: plan.all && len(plan.Sessions) == 0}
	bodies, err := p.remove(ctx, ids, filter, record)
	done.Bodies += bodies.Bodies
	done.Unshipped += p.unshipped(bodies)
	return err
}

// ownFiles lists ambit's files other than its sessions and its chain.
// It goes by name, as the folder may hold others' too.
func (p Purger) ownFiles() (paths []string) {
	patterns := []string{
		"auth.json*", "auth.lock", "mcp-auth.json*", ".new-*", "trust", "redact.key", "output", "retention.last", "hub",
		"undo",
	}
	for _, other := range p.Others {
		patterns = append(patterns, other.Files)
	}
	entries, _ := os.ReadDir(p.Dir) // the store has just been opened there
	for _, entry := range entries {
		for _, pattern := range patterns {
			if ok, _ := filepath.Match(pattern, entry.Name()); ok {
				paths = append(paths, filepath.Join(p.Dir, entry.Name()))
			}
		}
	}
	return paths
}

func setOf(ids []string) map[string]bool {
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

func idsOf(stubs []store.Stub) map[string]bool {
	set := make(map[string]bool, len(stubs))
	for _, stub := range stubs {
		set[stub.ID] = true
	}
	return set
}
