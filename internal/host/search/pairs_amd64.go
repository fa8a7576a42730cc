package search

func skipPairs(p, q []byte, first, second probe) int {
	i := skipBlocks(p[:min(len(p), len(q))], q, first, second)
	return i + skipPairsPortably(p[i:], q[i:], first, second)
}

// skipBlocks passes blocks of 32 bytes that hold no pair; q is at least as long as p.
// It needs only SSE2, which every amd64 has.
//
//go:noescape
func skipBlocks(p, q []byte, first, second probe) int
