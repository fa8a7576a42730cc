package conversation

import (
	"context"
	"strings"
	"sync"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/host"
	"ambit/internal/model/spend"
	"ambit/internal/record/export"
	"ambit/internal/text"
)

// stored is a session's row in the store. A new session gets one with its first prompt.
type stored struct {
	app       *App
	host      *host.Session
	noteStart func() error // puts the start on the audit log

	mu       sync.Mutex
	info     transcript.Session
	recorded bool   // it is in the store and the audit log
	release  func() // lets another ambit open it
}

// Info is the session as it is stored.
func (s *stored) Info() transcript.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.info
}

// Stored reports whether the session is in the store yet.
func (s *stored) Stored() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recorded
}

// Resumable reports whether a later ambit can open the session.
func (s *stored) Resumable() bool { return s.Stored() && !s.app.Ephemeral() }

// Spent is what the session has used so far, with its subagents. It may be called while a turn runs.
func (s *stored) Spent(ctx context.Context) (spend.Total, error) {
	whole, err := export.Load(ctx, s.app.Store, s.Info())
	return whole.Spent(), err
}

// update changes what is known of the session, and stores it if it is on record.
func (s *stored) update(ctx context.Context, change func(*transcript.Session)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.info)
	if !s.recorded {
		return nil
	}
	s.info.Updated = time.Now()
	return s.app.Store.SaveSession(ctx, s.info)
}

// record claims the session, stores it and notes its start, once.
func (s *stored) record(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recorded {
		return nil
	}
	release, err := s.app.Store.Claim(s.info.ID)
	if err != nil {
		return err
	}
	s.release = sync.OnceFunc(release)
	if err := s.app.Store.SaveSession(ctx, s.info); err != nil {
		return err
	}
	s.recorded = true
	return s.noteStart()
}

// begin is record for a session that gets input. One that has no title yet takes it from input.
func (s *stored) begin(ctx context.Context, input string) error {
	if s.Info().Title == "" {
		if err := s.update(ctx, func(info *transcript.Session) { info.Title = titleFrom(input) }); err != nil {
			return err
		}
	}
	return s.record(ctx)
}

// Attribute puts on record that author, who is not the host's operator, did something in the session.
// A new session is stored first, and takes its title from input.
func (s *stored) Attribute(ctx context.Context, author, what, detail, input string) error {
	if err := s.begin(ctx, input); err != nil {
		return err
	}
	return s.host.Note(author, what, detail)
}

// titleFrom takes a prompt's first words, so that no model is asked for a title.
func titleFrom(prompt string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(prompt), "\n")
	if title := text.Clip(line, 70); title != line {
		return title
	}
	return strings.TrimSpace(line)
}
