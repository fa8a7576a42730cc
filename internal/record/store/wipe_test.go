package store

import (
	"errors"
	"testing"
	"time"

	"ambit/internal/agent/transcript"
)

func TestWipeSparesASessionThatIsNotDoomed(t *testing.T) {
	s, err := Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for _, id := range []string{"old", "new"} {
		if err := s.SaveSession(t.Context(), transcript.Session{ID: id, Updated: time.Now()}); err != nil {
			t.Fatal(err)
		}
	}
	stubs, _ := s.Stubs(t.Context())
	if err := s.Wipe(t.Context(), stubs[:1]); !errors.Is(err, ErrCannotWipe) {
		t.Fatalf("got %v", err)
	}
	if left, err := s.Stubs(t.Context()); len(left) != 2 {
		t.Errorf("%v is left: %v", left, err)
	}
}
