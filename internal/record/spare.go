package record

import (
	"context"
	"errors"
	"os"

	"ambit/internal/config"
	"ambit/internal/host/files/private"
	"ambit/internal/record/store"
)

// MergeSpares moves what waits in spare folders into the data folder, if that has room.
// It is for commands that only read.
func MergeSpares(ctx context.Context, cfg *config.Config, warn func(string)) error {
	log, err := OpenLog(cfg, warn)
	if err != nil {
		return err
	}
	if err := log.Close(); err != nil || !store.Exists(cfg.Places.Data) {
		return err
	}
	sessions, err := store.Open(ctx, cfg.Places.Data)
	if err != nil {
		return err
	}
	return sessions.Close()
}

// warnOnce is for the log and the store, which each tell of the same spare folder.
func (s *Storage) warnOnce(text string) {
	s.mu.Lock()
	repeated := text == s.lastSpill
	s.lastSpill = text
	s.mu.Unlock()
	if !repeated {
		s.warn(text)
	}
}

// tellOfReturn ends the warning about a spare folder, once that has gone.
func (s *Storage) tellOfReturn(data string) {
	s.mu.Lock()
	spilled := s.lastSpill != ""
	s.mu.Unlock()
	if spilled && len(private.Spares(data)) == 0 && private.Room(data) == nil {
		s.opts.Tell(data + " can be written again, and now holds all that waited.")
	}
}

// lacksRoom is a quick look at the disk of the data folder, after an attempt to make that.
func lacksRoom(data string) bool {
	_, err := os.Stat(data)
	return (errors.Is(err, os.ErrNotExist) || private.Cramped(data)) && private.Unwritable(private.Room(data))
}
