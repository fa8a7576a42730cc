package sandbox

import (
	"strconv"
	"strings"
)

// namesBeneath returns the names of some processes and all their descendants. A script goes by its own name.
func namesBeneath(tops []int) (names []string) {
	tree := readProcessTree()
	for queue := tops; len(queue) > 0; queue = append(queue[1:], tree[queue[0]]...) {
		names = append(names, strings.TrimSpace(textOf("/proc/"+strconv.Itoa(queue[0])+"/comm")))
	}
	return names
}
