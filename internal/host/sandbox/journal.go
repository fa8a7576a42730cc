package sandbox

import (
	"path/filepath"
	"strings"
	"sync"
	"time"

	"ambit/internal/policy/effect"
	"ambit/internal/text"
)

const (
	maxEntries   = 5000 // of each kind, for one command
	maxEntrySize = 1000
	reportEvery  = 250 * time.Millisecond

	// A program is in the log before it runs, and a changed file is before the next one changes, except during a burst.
	// A burst begins when the command is maxBurst entries ahead of a rate of one entry per entryInterval. The log then
	// takes a batch in each interval, and the command waits only if the batch before is still not in.
	maxBurst      = 128
	entryInterval = 10 * time.Millisecond
)

// A journal reports the programs that a command runs and the files that it changes, each once. It sends every name at
// once, because the supervisor can be killed at any moment. ambit can be killed too, so a folder is put in the log
// before the first change in it.
type journal struct {
	link       *link
	recorded   chan struct{} // ambit has put in the log all that it was sent
	linkClosed chan struct{} // closed once nothing more will come from ambit

	mu                         sync.Mutex
	programs, changed, folders map[string]bool
	omitted                    int
	spool                      spool
	busyUntil                  time.Time // when the waits so far would have ended at the steady rate
	inBurst                    bool
	unconfirmed                bool // ambit has yet to say that what was sent last is in the log
}

func newJournal(l *link) *journal {
	return &journal{
		link: l, recorded: make(chan struct{}, 1), linkClosed: make(chan struct{}),
		programs: map[string]bool{}, changed: map[string]bool{}, folders: map[string]bool{},
	}
}

// announce comes before a change to a file. It reports false if the change would leave no record.
func (j *journal) announce(file string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.changed[file] { // so a program that is being ended can still remove its lock file
		return true
	}
	if !j.inBurst {
		j.await()
	}
	select {
	case <-j.linkClosed:
		if j.link.send(message{}) != nil {
			return false
		}
	default:
	}
	for end := strings.LastIndexByte(file, '/'); end >= 0; end = strings.LastIndexByte(file[:end], '/') {
		if j.folders[file[:max(end, 1)]] {
			return true
		}
	}
	folder := filepath.Dir(file)
	if len(j.folders) >= maxEntries {
		folder = "/"
	}
	j.folders[folder] = j.send(effect.Activity{Changing: []string{folder}}) && j.await()
	return j.folders[folder]
}

func (j *journal) add(a effect.Access) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var activity effect.Activity
	entry, seen, list := a.Path.Real, j.changed, &activity.Changed
	if a.Permission == effect.Bash {
		entry, seen, list = programEntry(a), j.programs, &activity.Programs
	}
	switch {
	case seen[entry]:
	case len(seen) < maxEntries:
		seen[entry], *list = true, []string{entry}
		j.report(activity)
	default:
		j.omitted++
		if j.omitted == maxBurst {
			j.send(activity)
		}
	}
}

func programEntry(a effect.Access) string {
	program := a.Path.Real
	if RunsShim(a) || RunsLookShim(a) {
		program = filepath.Base(a.Names[0]) // sudo, not the binary that stands in for it
	}
	return text.Shorten(strings.Join(append([]string{program}, a.Args...), " "), maxEntrySize, "...")
}

// report passes one entry on, at the pace that maxBurst describes.
func (j *journal) report(a effect.Activity) {
	now := time.Now()
	if j.busyUntil.Before(now) {
		j.busyUntil = now
	}
	ahead := j.busyUntil.Sub(now) / entryInterval
	if j.inBurst = ahead >= maxBurst-1; ahead < maxBurst {
		j.busyUntil = j.busyUntil.Add(entryInterval)
	} else if j.spool.put(j.link, a) {
		return
	}
	if j.send(a) && len(a.Programs) > 0 && !j.inBurst {
		j.await()
	}
}

// send reports whether ambit was there to take the activity.
func (j *journal) send(a effect.Activity) bool {
	j.await()
	a.Omitted, j.omitted, j.spool.unread = j.omitted, 0, 0
	j.unconfirmed = j.link.send(message{Activity: a, Awaited: true}) == nil
	return j.unconfirmed
}

// await waits until all that has been sent is in the log, and reports whether ambit was there to take it.
func (j *journal) await() bool {
	if !j.unconfirmed {
		return true
	}
	j.unconfirmed = false
	select {
	case <-j.recorded:
		return true
	case <-j.linkClosed: // an ambit that is closing still reads, but does not answer
		return j.link.send(message{}) == nil
	}
}

// confirm ends the wait in await.
func (j *journal) confirm() {
	select {
	case j.recorded <- struct{}{}:
	default:
	}
}

// take returns what has not been sent.
func (j *journal) take() effect.Activity {
	j.mu.Lock()
	defer j.mu.Unlock()
	rest := effect.Activity{Omitted: j.omitted}
	j.omitted = 0
	j.spool.close()
	return rest
}

// A backlog is ambit's side of a journal. It gathers a burst of entries into a few records.
type backlog struct {
	mu    sync.Mutex
	batch effect.Activity
	timer *time.Timer
}

// add hands all that has been gathered to record, now or in a short while.
func (b *backlog) add(a effect.Activity, now bool, record func(effect.Activity)) {
	b.mu.Lock()
	defer b.mu.Unlock() // held while recording, so that no batch comes after the last
	b.batch.Programs = append(b.batch.Programs, a.Programs...)
	b.batch.Changing = append(b.batch.Changing, a.Changing...)
	b.batch.Changed = append(b.batch.Changed, a.Changed...)
	b.batch.Omitted += a.Omitted
	switch {
	case b.batch.Empty():
	case now:
		if b.timer != nil {
			b.timer.Stop()
		}
		record(b.batch)
		b.batch, b.timer = effect.Activity{}, nil
	case b.timer == nil:
		b.timer = time.AfterFunc(reportEvery, func() { b.add(effect.Activity{}, true, record) })
	}
}
