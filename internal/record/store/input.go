package store

import "context"

// The bounds of the input history.
const (
	MaxInputs     = 500
	MaxInputBytes = 16 << 10
)

const insertInput = "INSERT INTO inputs (session, content) VALUES (?, ?)"

// SaveInput adds a line that a person typed to the history that all sessions share, and drops
// the oldest beyond MaxInputs. The session need not be saved; deleting it deletes the line.
func (s *Store) SaveInput(ctx context.Context, sessionID, line string) error {
	return s.save(ctx, sessionID, func(ctx context.Context, s *Store) error {
		if err := s.exec(ctx, insertInput, sessionID, s.keys.Seal([]byte(line))); err != nil {
			return err
		}
		return s.exec(ctx, "DELETE FROM inputs WHERE seq <= (SELECT max(seq) FROM inputs) - ?", MaxInputs)
	})
}

// Inputs returns the history, oldest first, without the lines that the keys do not open.
func (s *Store) Inputs(ctx context.Context) ([]string, error) {
	return readAll(ctx, s, func(s *Store) ([]string, error) {
		stored, err := collect(ctx, s, scanOne[[]byte], "SELECT content FROM inputs ORDER BY seq")
		var lines []string
		for _, content := range stored {
			if line, err := s.keys.Open(content); err == nil {
				lines = append(lines, string(line))
			}
		}
		return lines, err
	})
}
