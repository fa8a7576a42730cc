package policy

// A pairSet is the pairs of neighbouring bytes in a text, hashed to bits. A text holds another only if its set holds
// the other's. So one comparison rules out most rules for a path, and a wrong "may match" costs only time.
type pairSet [2]uint64

func pairsOf(text string) pairSet {
	var set pairSet
	for i := 1; i < len(text); i++ {
		bit := (uint(text[i-1])*31 + uint(text[i])) % 128
		set[bit/64] |= 1 << (bit % 64)
	}
	return set
}

func (s pairSet) union(other pairSet) pairSet  { return pairSet{s[0] | other[0], s[1] | other[1]} }
func (s pairSet) common(other pairSet) pairSet { return pairSet{s[0] & other[0], s[1] & other[1]} }
func (s pairSet) holds(other pairSet) bool     { return s.common(other) == other }

// neededPairs returns the pairs that occur in every path that c matches.
func (c *rule) neededPairs() pairSet {
	if len(c.forms) == 0 {
		return pairSet{}
	}
	needed := pairSet{^uint64(0), ^uint64(0)}
	for _, f := range c.forms {
		needed = needed.common(pairsOf(f.anchor).union(pairsOf(f.needle)))
	}
	return needed
}

// A sieve is the rules for one permission on paths, each beside the pairs that it needs.
type sieve []sievedRule

type sievedRule struct {
	needs pairSet
	rule  *rule
}

func newSieve(rules []*rule) sieve {
	s := make(sieve, len(rules))
	for i, c := range rules {
		s[i] = sievedRule{c.neededPairs(), c}
	}
	return s
}

// sift appends to kept, in order, the rules that could match one of r's spellings.
func (s sieve) sift(r *Request, kept []*rule) []*rule {
	pairs := pairsOf(r.Resource)
	for _, alias := range r.Aliases {
		pairs = pairs.union(pairsOf(alias))
	}
	for i := range s {
		if pairs.holds(s[i].needs) {
			kept = append(kept, s[i].rule)
		}
	}
	return kept
}
