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

// warnOnce drops a repeated warning, because the log and the store each report the same spare folder.
func (s *Storage) warnOnce(text string) {
	s.mu.Lock()
	repeated := text == s.lastSpill
	s.lastSpill = text
	s.mu.Unlock()
	if !repeated {
		s.warn(text)
	}
}

// announceRecovery tells the user once the spare folder is gone and the data folder can be written again.
func (s *Storage) announceRecovery(data string) {
	s.mu.Lock()
	spilled := s.lastSpill != ""
	s.mu.Unlock()
	if spilled && len(private.Spares(data)) == 0 && private.CheckSpace(data) == nil {
		s.opts.Tell(data + " can be written again, and now holds all that waited.")
	}
}

// lacksRoom checks quickly whether the data folder's disk is full or read-only. Call it after trying to create that
// folder.
func lacksRoom(data string) bool {
	_, err := os.Stat(data)
	return (errors.Is(err, os.ErrNotExist) || private.LacksSpace(data)) && private.Unwritable(private.CheckSpace(data))
}
