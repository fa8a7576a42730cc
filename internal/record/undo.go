package record

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"ambit/internal/host/files/private"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/undo/saved"
	"ambit/internal/text/hint"
)

// marksOf names a data folder's folder in this user's stores. It has an empty file SESSION.UID for each session with
// parts in another user's store, so that a purge, which has no key for the index, knows when it needs sudo.
func marksOf(data string) string { return fmt.Sprintf(".elsewhere-%.8x", sha256.Sum256([]byte(data))) }

// UndoStores returns this user's stores of saved state. Those after the first are for when its disk is full.
func UndoStores(data string) []string {
	return append([]string{filepath.Join(data, "undo")}, sandbox.UndoStores(os.Geteuid(), false)...)
}

// UndoPlace says where a session's changes are saved. It touches no disk.
func (s *Storage) UndoPlace(session string) sandbox.UndoPlace {
	place := sandbox.UndoPlace{
		Stores: UndoStores(s.places.Data), Session: session, Key: s.undoKey, Budget: int64(s.settings.UndoBudget),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Ephemeral() {
		place.Stores, place.Session, place.InMemory = sandbox.UndoStores(os.Geteuid(), true), s.memoryName(), true
		if s.memory.Dir == "" { // With no memory file system, the key alone keeps it from outlasting the process.
			place.Stores = sandbox.UndoStores(os.Geteuid(), false)
		}
	} else if s.lastSpill != "" {
		place.Stores = append(place.Stores[1:], place.Stores[0])
	}
	return place
}

// NotePart is told of each part before it is put in an index.
func (s *Storage) NotePart(part saved.Ref) {
	if part.UID == os.Geteuid() || s.Ephemeral() {
		return
	}
	for _, dir := range UndoStores(s.places.Data) {
		name := filepath.Join(dir, marksOf(s.places.Data), part.Session+"."+strconv.Itoa(part.UID))
		if (saved.Store{Dir: dir}).Prepare() == nil && private.Mkdir(filepath.Dir(name)) == nil &&
			os.WriteFile(name, nil, 0o600) == nil {
			return
		}
	}
}

// dropEphemeralUndo removes this process's parts. Those of other users stay in memory, under a key that is now lost.
func (s *Storage) dropEphemeralUndo() {
	if s.Ephemeral() {
		_ = eraseSaved(s.UndoPlace("").Stores, []string{s.memoryName()})
	}
}

const memoryPrefix = "mem_"

// memoryName is what an ephemeral process saves under. It spells the folder that lasts as long as that process.
func (s *Storage) memoryName() string {
	return memoryPrefix + cmp.Or(hex.EncodeToString([]byte(s.memory.Dir)), strconv.Itoa(os.Getpid())+"_")
}

// sweepEphemeralUndo gives back the memory that killed ephemeral processes have left in use.
func sweepEphemeralUndo() {
	for _, dir := range sandbox.UndoStores(os.Geteuid(), true) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			spelt, ephemeral := strings.CutPrefix(entry.Name(), memoryPrefix)
			folder, err := hex.DecodeString(spelt)
			if !ephemeral || err != nil {
				continue
			}
			if _, err := os.Lstat(string(folder)); errors.Is(err, os.ErrNotExist) {
				_ = eraseSaved([]string{dir}, []string{entry.Name()})
			}
		}
	}
}

func eraseSaved(stores, sessions []string) error {
	return inEach(stores, func(s saved.Store) error { return s.Erase(setOf(sessions)) })
}

func inEach(stores []string, erase func(saved.Store) error) (err error) {
	for i, dir := range stores {
		// Anyone can make a folder with the name of a store in /var/tmp. It then holds nothing of this user's.
		if failure := erase(saved.Store{Dir: dir}); i == 0 || errors.Is(failure, saved.ErrBusy) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// eraseParts removes this user's saved state of sessions that are about to go, except what a fork that stays has too.
func (p Purger) eraseParts(ctx context.Context, ids []string) error {
	loans, err := p.Store.Loans(ctx)
	stubs, failure := p.Store.Stubs(ctx)
	if err := cmp.Or(err, failure); err != nil {
		return err
	}
	going, stored, unwanted, lent := setOf(ids), idsOf(stubs), setOf(ids), map[string]time.Time{}
	for _, l := range loans {
		if going[l.Fork] && !stored[l.Lender] {
			unwanted[l.Lender] = true
		} else if !going[l.Fork] && l.Until.After(lent[l.Lender]) {
			lent[l.Lender] = l.Until
		}
	}
	stores := UndoStores(p.Dir)
	for id, until := range lent {
		if unwanted[id] {
			delete(unwanted, id)
			err = errors.Join(err, inEach(stores, func(s saved.Store) error { return s.DropLater(id, until) }))
		}
	}
	return errors.Join(err, eraseSaved(stores, slices.Collect(maps.Keys(unwanted))))
}

// needingParts returns the sessions whose saved state is in use: those that are stored, and those that a fork has.
func (p Purger) needingParts(ctx context.Context) (map[string]bool, error) {
	loans, err := p.Store.Loans(ctx)
	stubs, failure := p.Store.Stubs(ctx)
	ids := idsOf(stubs)
	for _, l := range loans {
		ids[l.Lender] = true
	}
	return ids, cmp.Or(err, failure)
}

// eraseOrphanParts removes the data folder's saved state from before then that belongs to no stored session.
func (p Purger) eraseOrphanParts(ctx context.Context, then time.Time) error {
	own := saved.Store{Dir: UndoStores(p.Dir)[0]}
	parts, _ := own.Parts() // A folder that is not this user's alone was never used.
	stored, err := p.needingParts(ctx)
	for _, part := range parts {
		if err == nil && !stored[part.Session] && part.Written.Before(then) {
			if err = own.Drop(part.Session, part.ID); errors.Is(err, saved.ErrBusy) { // It has only just begun.
				err = nil
			}
		}
	}
	return err
}

// An Elsewhere removes what another user has saved for some sessions. It takes sudo.
type Elsewhere func(ctx context.Context, uid int, sessions []string) error

// eraseElsewhere removes what other users have saved for sessions that are gone. What it cannot, it tries again at the
// next purge.
func (p Purger) eraseElsewhere(ctx context.Context) error {
	stored, err := p.needingParts(ctx)
	if err != nil {
		return err
	}
	sessions, marks := map[int][]string{}, map[int][]string{}
	for _, dir := range UndoStores(p.Dir) {
		entries, _ := os.ReadDir(filepath.Join(dir, marksOf(p.Dir)))
		for _, entry := range entries {
			session, owner, _ := strings.Cut(entry.Name(), ".")
			if uid, err := strconv.Atoi(owner); err == nil && !stored[session] {
				sessions[uid] = append(sessions[uid], session)
				marks[uid] = append(marks[uid], filepath.Join(dir, marksOf(p.Dir), entry.Name()))
			}
		}
	}
	for _, uid := range slices.Sorted(maps.Keys(sessions)) {
		if failure := p.Elsewhere(ctx, uid, sessions[uid]); failure != nil {
			err = errors.Join(err, fmt.Errorf("what user %d saved for undo is still in %s: %w",
				uid, sandbox.UndoStores(uid, false)[0], failure))
			continue
		}
		for _, mark := range marks[uid] {
			_, _ = os.Remove(mark), os.Remove(filepath.Dir(mark))
		}
	}
	if err != nil {
		return hint.With(err, "All else is removed. Run `ambit purge --older-than 100y` where sudo can ask you.")
	}
	return nil
}
