package redact

import (
	"fmt"
	"strconv"
	"strings"
)

const markPattern = `\[ambit: the ([a-z-]{1,20}) of (\d{1,7}) bytes, (\d{1,9}) bytes back, is secret\]`

// Mark adds a line to s for each secret in it that r knows only from other texts. The line says where the value is, so
// that a later process redacts s in the same way.
func (r *Redactor) Mark(s string) string {
	found := r.memory().find(s)
	if len(found) == 0 {
		return s
	}
	shown := map[string]bool{}
	for _, p := range r.look(s).spans {
		shown[s[p.start:p.end]] = true
	}
	var b strings.Builder
	b.WriteString(s)
	for _, p := range found {
		if value := s[p.start:p.end]; !shown[value] && p.kind != credential {
			shown[value] = true
			b.WriteByte('\n')
			fmt.Fprintf(&b, "[ambit: the %s of %d bytes, %d bytes back, is secret]",
				p.kind, len(value), b.Len()-p.start)
		}
	}
	return b.String()
}

func (sc *scan) marked(_ string, match []int) int {
	size, _ := strconv.Atoi(sc.text[match[4]:match[5]]) // the pattern admits only digits
	distance, _ := strconv.Atoi(sc.text[match[6]:match[7]])
	if start := match[0] - distance; start >= 0 && size < distance {
		sc.add(sc.text[match[2]:match[3]], start, start, start+size)
	}
	return match[1]
}
