package sandbox

import (
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/host/undo/saved"
	"ambit/internal/policy/effect"
)

const maxLasting = 20 // paths reported for one command

// A part is the supervisor's side of undo for one command. It does nothing until the command changes a file.
type part struct {
	place      *UndoPlace
	link       *link
	linkClosed <-chan struct{}
	delegate   Delegate
	indexed    chan string // ambit's answer to a new part: why it is not in the index, or ""

	making sync.Once
	writer atomic.Pointer[saved.Writer]
	uses   atomic.Int64

	stamping sync.Mutex // held while the changed files are looked at

	mu      sync.Mutex
	ended   bool
	lasting []string
}

// Writer implements broker.Undo.
func (p *part) Writer() *saved.Writer {
	p.uses.Add(1)
	p.making.Do(func() { p.writer.Store(saved.Location(*p.place).Writer(p.begin)) })
	return p.writer.Load()
}

func (p *part) begin(ref saved.Ref) error {
	if err := p.link.send(message{Store: ref.Store, Part: ref.ID}); err != nil {
		return saved.ErrUnconfirmed
	}
	select {
	case failure := <-p.indexed:
		if failure != "" {
			return errors.New(failure)
		}
		return nil
	case <-p.linkClosed:
		return saved.ErrUnconfirmed
	}
}

// confirm ends the wait in begin.
func (p *part) confirm(failure string) {
	select {
	case p.indexed <- failure:
	default:
	}
}

// IsCache implements broker.Undo.
func (p *part) IsCache(a effect.Access) bool { return p.delegate.IsCache(a) }

// Lasts implements broker.Undo.
func (p *part) Lasts(file string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended && len(p.lasting) < maxLasting && !slices.Contains(p.lasting, file) {
		p.lasting = append(p.lasting, file)
		_ = p.link.send(message{Lasting: file})
	}
}

// checkpoint tells ambit what the command has changed so far.
func (p *part) checkpoint() {
	w := p.writer.Load()
	if w == nil || !p.stamping.TryLock() { // One that is under way answers this request too.
		return
	}
	summary, _ := w.Checkpoint() // Without its stamps, a part is restored as after a kill.
	p.stamping.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended { // or the supervisor may be serving another command
		_ = p.link.send(message{Summary: encodeSummary(summary)})
	}
}

// end closes the part and returns its summary, if it has one. Stuck says that a changed file's mount does not answer.
func (p *part) end() (summary []byte, stuck bool) {
	p.mu.Lock()
	p.ended = true
	p.mu.Unlock()
	w := p.writer.Load()
	if w == nil {
		return nil, false
	}
	closed := make(chan saved.Summary, 1)
	go func() {
		p.stamping.Lock()
		defer p.stamping.Unlock()
		s, _ := w.Close()
		closed <- s
	}()
	select {
	case s := <-closed:
		return encodeSummary(s), false
	case <-time.After(stampingTime + time.Duration(p.uses.Load())*time.Millisecond/10):
		go w.Abandon()
		return nil, true
	}
}

// encodeSummary uses JSON, so that the link of a command that changes nothing has no further types to describe.
func encodeSummary(s saved.Summary) []byte {
	data, _ := json.Marshal(s) // It holds only numbers and text.
	return data
}
