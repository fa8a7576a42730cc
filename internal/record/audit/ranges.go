package audit

import "slices"

// A run is the records from one sequence number to another, inclusive.
type run [2]int64

// runs is a set of records, in ascending order.
type runs []run

// add takes a number above all that the set has.
func (rs runs) add(seq int64) runs {
	if n := len(rs); n > 0 && rs[n-1][1] == seq-1 {
		rs[n-1][1] = seq
		return rs
	}
	return append(rs, run{seq, seq})
}

// from returns the runs that end at seq or later.
func (rs runs) from(seq int64) runs {
	i, _ := slices.BinarySearchFunc(rs, seq, func(r run, seq int64) int {
		if r[1] < seq {
			return -1
		}
		return 1
	})
	return rs[i:]
}

// meets reports whether the set has a record from first to last.
func (rs runs) meets(first, last int64) bool {
	rest := rs.from(first)
	return len(rest) > 0 && rest[0][0] <= last
}

func (rs runs) without(others runs) (left runs) {
	for _, r := range rs {
		for _, o := range others.from(r[0]) {
			if o[0] > r[1] {
				break
			}
			if o[0] > r[0] {
				left = append(left, run{r[0], o[0] - 1})
			}
			r[0] = max(r[0], o[1]+1)
		}
		if r[0] <= r[1] {
			left = append(left, r)
		}
	}
	return left
}
