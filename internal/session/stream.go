package session

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"

	"ambit/internal/agent"
	"ambit/internal/agent/transcript"
)

// The bounds on a stream's memory, in bytes.
const (
	maxBacklog  = 32 << 20  // of events that some watcher has not read
	maxRead     = 128 << 10 // of events that all have read, for a watcher that comes back
	maxLive     = 256 << 10 // of live output and progress, of which only the latest matters
	maxMerged   = 16 << 10  // of streamed text in one event
	eventWeight = 256       // what an event takes besides its text
)

// A stream numbers a session's events, and keeps them until its watchers have read them. Adding never waits.
type stream struct {
	mu      sync.Mutex
	state   State
	entries []entry
	size    int // of all entries
	live    int // of those that are live
	last    Seq
	handed  Seq // the last that any watcher has been given; later ones may still grow
	lost    Seq // the last that is no longer kept, live ones aside
	cursors map[*Seq]bool
	changed chan struct{} // set while a watcher waits
	ended   bool
}

type entry struct {
	Event
	size  int
	live  bool
	shown func() // if set, it is called when a watcher is done with the event
}

func (s *stream) add(e Event, shown func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || e.Status != nil && *e.Status == s.state.Status {
		return
	}
	s.state.Apply(e)
	if !s.merge(e) {
		s.last++
		e.Seq = s.last
		next := entry{Event: e, shown: shown}
		next.size, next.live = weigh(e)
		s.entries = append(s.entries, next)
		s.count(next, 1)
	}
	s.trim()
	s.wake()
}

func (s *stream) count(e entry, sign int) {
	s.size += sign * e.size
	if e.live {
		s.live += sign * e.size
	}
}

func (s *stream) wake() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// end lets the watchers finish.
func (s *stream) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.wake()
}

// merge adds streamed text to the last event, if that is more of the same and no watcher has it yet.
func (s *stream) merge(e Event) bool {
	if e.Agent == nil || s.last == s.handed || len(s.entries) == 0 {
		return false
	}
	tail := &s.entries[len(s.entries)-1]
	if tail.Agent == nil || tail.Agent.Session != e.Agent.Session || tail.size > maxMerged {
		return false
	}
	old, _ := tail.Agent.What.(agent.Streamed)
	more, _ := e.Agent.What.(agent.Streamed)
	if (old.Text == "" || more.Text == "") && (old.Reasoning == "" || more.Reasoning == "") {
		return false
	}
	old.Text += more.Text
	old.Reasoning += more.Reasoning
	tail.Agent.What = old
	tail.size += len(more.Text) + len(more.Reasoning)
	s.size += len(more.Text) + len(more.Reasoning)
	return true
}

func (s *stream) trim() {
	if s.live > maxLive {
		s.entries = slices.DeleteFunc(s.entries, func(e entry) bool {
			stale := e.live && s.live > maxLive/2 && e.Seq != s.last
			if stale {
				s.count(e, -1)
			}
			return stale
		})
	}
	read := Beginning
	if len(s.cursors) > 0 {
		read = s.last
		for cursor := range s.cursors {
			read = min(read, *cursor)
		}
	}
	for len(s.entries) > 1 && (s.size > maxBacklog || s.size > maxRead && s.entries[0].Seq <= read) {
		s.count(s.entries[0], -1)
		s.lost = s.entries[0].Seq
		s.entries[0] = entry{}
		s.entries = s.entries[1:]
	}
}

// weigh estimates the memory that e holds, and reports whether a watcher that is behind can do without it.
func weigh(e Event) (size int, live bool) {
	switch {
	case e.Progress != nil:
		live = true
	case e.Note != nil:
		size = len(e.Note.Text) + len(e.Note.Diff)
	case e.Asked != nil:
		size = len(e.Asked.Subject) + len(e.Asked.Diff) + len(e.Asked.Document)
	case e.Ended != nil && e.Ended.Changes != nil:
		size = len(e.Ended.Changes.Diff)
	case e.Agent != nil:
		switch what := e.Agent.What.(type) {
		case agent.Streamed:
			size = len(what.Text) + len(what.Reasoning)
		case agent.ToolOutput:
			size, live = len(what.Text), true
		case agent.Prompted:
			size = weighParts(what.Message.Parts...)
		case agent.PartDone: // The other events of its step share this text.
			size = weighParts(what.Part)
		}
	}
	return size + eventWeight, live
}

func weighParts(parts ...transcript.Part) (size int) {
	for _, part := range parts {
		size += len(part.Text)
		if c := part.Call; c != nil {
			size += len(c.Input) + len(c.Output) + len(c.Display.Diff)
		}
		for _, image := range part.Images {
			size += len(image.Data)
		}
	}
	return size
}

func (s *stream) watch(ctx context.Context, after Seq) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		cursor := after
		defer s.forget(&cursor)
		for ctx.Err() == nil {
			next, wait, ok := s.next(&cursor)
			switch {
			case !ok:
				return
			case wait != nil:
				select {
				case <-wait:
				case <-ctx.Done():
				}
			case !yield(next.Event):
				return
			case next.shown != nil:
				next.shown()
			}
		}
	}
}

// next moves cursor to the entry that it returns, or returns a channel to wait on. It reports false at the end.
func (s *stream) next(cursor *Seq) (next entry, wait <-chan struct{}, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cursors == nil {
		s.cursors = map[*Seq]bool{}
	}
	s.cursors[cursor] = true
	i, _ := slices.BinarySearchFunc(s.entries, *cursor+1, func(e entry, seq Seq) int { return cmp.Compare(e.Seq, seq) })
	switch {
	case *cursor < s.lost || *cursor > s.last:
		next.Event = Event{Seq: s.last, Snapshot: new(s.state.clone())}
	case i < len(s.entries):
		next = s.entries[i]
	case s.ended:
		return next, nil, false
	default:
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		return next, s.changed, true
	}
	*cursor, s.handed = next.Seq, max(s.handed, next.Seq)
	return next, nil, true
}

func (s *stream) forget(cursor *Seq) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.cursors, cursor)
}
