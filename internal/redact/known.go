package redact

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"
)

const (
	shortest   = 6 // of a value that is looked for everywhere
	slots      = 1 << 16
	credential = "credential"
)

// known is the values that are replaced wherever they appear. One pass finds them all, however many.
type known struct {
	mu      sync.RWMutex
	kinds   map[string]string
	lengths map[string][]int // of the values that begin alike
	starts  [slots / 64]uint64
	order   []string
}

func newKnown() *known { return &known{kinds: map[string]string{}, lengths: map[string][]int{}} }

func slot(s string) uint32 {
	return (uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24) * 0x9E3779B1 >> 16
}

// distinctive reports whether value is unlikely to be met by chance. A password such as
// "postgres" is replaced only where it is one: anywhere else, its placeholder would give it away.
func distinctive(value string) bool {
	m := mixOf(value)
	switch {
	case len(value) < shortest:
		return false
	case len(value) >= 12:
		return true
	case m.digit:
		return m.lower || m.upper || len(value) >= 10
	}
	return len(value) >= 8 && (m.symbol || m.lower && mixOf(value[1:]).upper)
}

// hold adds credentials, but not the words that local servers take in place of a key.
func (k *known) hold(values []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, value := range values {
		value = strings.TrimSpace(value)
		if (len(value) >= 8 || distinctive(value)) &&
			!listed(strings.ToLower(value),
				" lm-studio lmstudio llama.cpp llamacpp not-needed anything password required placeholder ") {
			k.add(value, credential)
		}
	}
}

func (k *known) learn(s string, spans []span) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range spans {
		if value := s[p.start:p.end]; distinctive(value) {
			k.add(value, p.kind)
		}
	}
}

// add takes value also as it would be written in JSON, a URL or base64, and as it would be read from there.
func (k *known) add(value, kind string) {
	if k.kinds[value] != "" {
		return
	}
	value = strings.Clone(value)
	forms := []string{value}
	if mixOf(value).symbol {
		quoted := quote(value)
		plain, _ := url.PathUnescape(value)
		var unquoted string
		_ = json.Unmarshal([]byte(`"`+value+`"`), &unquoted) // then it has no such form
		forms = append(forms, quoted[1:len(quoted)-1], url.QueryEscape(value), plain, unquoted)
	}
	if kind != privateKey && len(value) >= 8 && len(value) <= reach {
		forms = append(append(forms, encodings(value)...), strings.TrimSpace(decodeText(value)))
	}
	for i, form := range forms {
		if k.kinds[form] != "" || i > 0 && !distinctive(form) {
			continue
		}
		k.kinds[form], k.order = kind, append(k.order, form)
		if start := form[:shortest]; !slices.Contains(k.lengths[start], len(form)) {
			k.lengths[start] = append(k.lengths[start], len(form))
		}
		h := slot(form)
		k.starts[h/64] |= 1 << (h % 64)
	}
}

func (k *known) find(s string) (spans []span) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	if len(k.order) == 0 {
		return nil
	}
	covered := 0
	for i := 0; i+shortest <= len(s); i++ {
		if h := slot(s[i : i+4]); k.starts[h/64]&(1<<(h%64)) == 0 {
			continue
		}
		for _, n := range k.lengths[s[i:i+shortest]] {
			// Skipping all but the first overlap keeps a repetitive value from costing its length at every byte.
			if end := i + n; end <= len(s) && end-covered > n/2 {
				if kind := k.kinds[s[i:end]]; kind != "" {
					spans = append(spans, span{start: i, end: end, lead: i, tail: end, kind: kind})
				}
			}
		}
		for _, p := range slices.Backward(spans) {
			if p.start != i {
				break
			}
			covered = max(covered, p.end)
		}
	}
	return spans
}

// since returns the values after the first n.
func (k *known) since(n int) []string {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.order[n:len(k.order):len(k.order)]
}

// begun returns where in s a value may begin that s ends too soon for, or len(s).
func (k *known) begun(s string) int {
	first := len(s)
	for _, value := range k.since(0) {
		for i := max(0, len(s)-len(value)+1); i < first; i++ {
			if s[i] == value[0] && strings.HasPrefix(value, s[i:]) {
				first = i
			}
		}
	}
	return first
}
