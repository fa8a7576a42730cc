package host

import (
	"slices"
	"testing"
)

func TestEachOpenSessionGetsTheNews(t *testing.T) {
	var m Machine
	m.news.tell("early")
	first, second := m.News(), m.News()
	m.news.tell("late")
	for i, read := range []func() []string{first, second} {
		if got := append(read(), read()...); !slices.Equal(got, []string{"early", "late"}) {
			t.Errorf("session %d got %q", i, got)
		}
	}
	if got := m.News()(); len(got) > 0 {
		t.Errorf("a session that opened afterwards got %q", got)
	}
}
