package model

// A Thought is reasoning in the form in which its server wants it back. It is
// good only for the model that wrote it, and only unchanged.
type Thought struct {
	Kind      string `json:"kind"` // in the server's words
	ID        string `json:"id,omitempty"`
	Format    string `json:"format,omitempty"`
	Text      string `json:"text,omitempty"`
	Signature string `json:"signature,omitempty"` // or the whole thought, encrypted
	After     int    `json:"after,omitempty"`     // how many of the reply's calls came before it
}

// ThoughtsAfter returns the thoughts that came after n of the message's calls and before the next.
func (m Message) ThoughtsAfter(n int) []Thought {
	var found []Thought
	for _, t := range m.Thoughts {
		if t.After == n {
			found = append(found, t)
		}
	}
	return found
}

// Tuning is how a model is asked to think. What is zero is left to the server.
type Tuning struct {
	Effort    string // "low", "high" and the like
	Thinking  string // "enabled", "adaptive", "between_tools" or "disabled"
	Budget    int    // in tokens
	Summary   string // how much of its reasoning it shows
	Verbosity string
}
