package host

import "sync"

// news is what has happened in the background, and has not been told to anyone yet.
type news struct {
	mu     sync.Mutex
	untold []string
}

func (n *news) warn(text string) { n.tell("warning: " + text) }

func (n *news) tell(text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.untold = append(n.untold, text)
}

// Untold returns what has happened in the background since it was last called.
func (m *Machine) Untold() (texts []string) {
	m.news.mu.Lock()
	defer m.news.mu.Unlock()
	texts, m.news.untold = m.news.untold, nil
	return texts
}
