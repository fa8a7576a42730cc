package sandbox

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"ambit/internal/host/undo/saved"
	"ambit/internal/policy/effect"
)

// stampingTime is the least that a supervisor is given to look at the files that a command has changed.
const stampingTime = 2 * time.Second

// Undo connects a command's saved changes to its call. It is safe for concurrent use.
type Undo interface {
	Place() UndoPlace
	// Begin returns once the part is in the turn's index.
	Begin(saved.Ref) error
	// Track is given a way to sum up one part, which works during the command and after it.
	Track(summary func() saved.Summary)
	// Wrote is told of a write to a device or to one of the kernel's settings.
	Wrote(file string)
}

// An UndoPlace says where and how a command's old state is saved.
type UndoPlace struct {
	// Stores are those of ambit's own user. The first that can be written is used. They need not exist yet, and must
	// lie in folders that the policy closes, or be among UndoStores.
	Stores   []string
	Session  string
	Key      []byte // as in saved.Options
	Budget   int64  // of each store, as in saved.Store
	InMemory bool   // nothing may reach a disk, beneath sudo either
}

// UndoStores returns the stores, the preferred one first, of the commands that this user runs as uid through sudo.
// The gate closes them to every agent.
func UndoStores(uid int, inMemory bool) []string { return undoStores(uid, os.Geteuid(), inMemory) }

func undoStores(uid, operator int, inMemory bool) (stores []string) {
	folders := []string{"/var/tmp", "/dev/shm"}
	if uid == 0 {
		folders = []string{"/var/lib", "/run"}
	}
	if inMemory {
		folders = folders[1:]
	}
	for _, folder := range folders {
		stores = append(stores, filepath.Join(folder, effect.UndoPrefix+strconv.Itoa(uid)+"-"+strconv.Itoa(operator)))
	}
	return stores
}

// storesOf returns the stores of a supervisor that runs as uid.
func (p UndoPlace) storesOf(uid, operator int) []string {
	if uid == operator || len(p.Stores) == 0 {
		return p.Stores
	}
	return undoStores(uid, operator, p.InMemory)
}

// saving is ambit's side of a supervisor's part.
type saving struct {
	undo    Undo
	place   UndoPlace
	uid     int
	tracked sync.Once

	mu      sync.Mutex
	ref     *saved.Ref // once it is in the index
	summary saved.Summary
	final   bool
	next    chan struct{} // closed when the next summary comes
}

// saveChanges has the command's changes saved by a supervisor that runs as uid, and returns its orders.
func (p *Process) saveChanges(undo Undo, uid int) *UndoPlace {
	if undo == nil {
		return nil
	}
	place := undo.Place()
	if place.Stores = place.storesOf(uid, os.Geteuid()); len(place.Stores) == 0 {
		return nil
	}
	p.saving.undo, p.saving.place, p.saving.uid, p.saving.next = undo, place, uid, make(chan struct{})
	return &place
}

// noteSaving takes what m says about undo.
func (p *Process) noteSaving(m message) {
	s := &p.saving
	if s.undo == nil {
		return
	}
	if m.Part != "" || m.Summary != nil {
		s.tracked.Do(func() { s.undo.Track(p.changes) })
	}
	if m.Part != "" {
		p.send(message{Indexed: true, Failure: s.index(m.Store, m.Part)})
	}
	if m.Lasting != "" {
		s.undo.Wrote(m.Lasting)
	}
	if m.Summary == nil && !m.Gone {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var summary saved.Summary
	if json.Unmarshal(m.Summary, &summary) == nil {
		s.summary = summary
	} else if s.ref != nil && s.uid == os.Geteuid() && !m.Spent { // The supervisor has died.
		if history, err := saved.Load([]saved.Ref{*s.ref}, nil); err == nil {
			s.summary = history.Summary()
			history.Close()
		}
	}
	close(s.next)
	s.next, s.final = make(chan struct{}), m.Gone
}

// index returns why the part could not be put in the turn's index, or "". Another user's supervisor cannot name a
// store that is not its own.
func (s *saving) index(store, id string) (failure string) {
	if !slices.Contains(s.place.Stores, store) {
		return store + " is not one of this user's stores"
	}
	ref := saved.Ref{Store: store, Session: s.place.Session, ID: id, UID: s.uid, Key: s.place.Key}
	if err := s.undo.Begin(ref); err != nil {
		return err.Error()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ref = &ref
	return ""
}

// changes sums up the command's part. If the command still runs, it asks the supervisor.
func (p *Process) changes() saved.Summary {
	s := &p.saving
	s.mu.Lock()
	next, final := s.next, s.final
	s.mu.Unlock()
	if !final {
		p.send(message{Checkpoint: true})
		select {
		case <-next:
		case <-time.After(stampingTime):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.summary
}
