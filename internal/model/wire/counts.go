package wire

import "ambit/internal/model"

// Counts are tokens as OpenAI's APIs give them: Prompt includes Cached and Written, and Completion includes Reasoning.
type Counts struct {
	Prompt, Cached, Written, Completion, Reasoning int
	Cost                                           *float64 // in US dollars, where the provider says
}

// Usage takes the counts apart.
func (c Counts) Usage() model.Usage {
	take := func(part int, whole *int) int {
		*whole = max(*whole, 0)
		part = min(max(part, 0), *whole)
		*whole -= part
		return part
	}
	u := model.Usage{
		CacheRead:  take(c.Cached, &c.Prompt),
		CacheWrite: take(c.Written, &c.Prompt),
		Reasoning:  take(c.Reasoning, &c.Completion),
	}
	u.Input, u.Output = c.Prompt, c.Completion
	if c.Cost != nil && *c.Cost >= 0 && *c.Cost < 1e6 {
		u.Cost, u.Priced = *c.Cost, true
	}
	return u
}
