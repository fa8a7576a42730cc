//go:build !amd64

package search

func skipPairs(p, q []byte, first, second probe) int { return skipPairsPortably(p, q, first, second) }
