package host

import (
	"slices"
	"sync"
)

// keptNews is how many texts are kept for other sessions, once one has been told of them.
const keptNews = 64

// news is what has happened in the background. Texts are numbered from 0, in the order in which they came.
type news struct {
	mu    sync.Mutex
	texts []string
	first int // the number of texts[0]
	told  int // the number of the first that nobody has been told
}

func (n *news) warn(text string) { n.tell("warning: " + text) }

func (n *news) tell(text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.texts = append(n.texts, text)
}

// News returns a reader for one session. Each call of it returns what that session has not been told yet,
// beginning with what nobody has been told now.
func (m *Machine) News() func() []string {
	n := &m.news
	n.mu.Lock()
	defer n.mu.Unlock()
	next := n.told
	return func() []string {
		n.mu.Lock()
		defer n.mu.Unlock()
		texts := slices.Clone(n.texts[max(next-n.first, 0):])
		next = n.first + len(n.texts)
		old := max(len(n.texts)-keptNews, 0)
		n.texts, n.first, n.told = n.texts[old:], n.first+old, next
		return texts
	}
}
