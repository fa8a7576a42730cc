package redact

import (
	"net/netip"
	"strings"
)

func (sc *scan) personal() {
	s := sc.text
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '@' {
			sc.email(i, 1)
		} else if c == '%' && strings.HasPrefix(s[i:], "%40") {
			sc.email(i, 3)
		}
		if !isHex(c) && !isUpper(c) && c != ':' || !startsWord(s, i) {
			continue
		}
		for _, form := range [...]struct {
			kind string
			end  func(string, int) int
		}{{"ip", ipv6}, {"ip", ipv4}, {"iban", iban}, {"card", card}} {
			if end := form.end(s, i); end > i {
				sc.add(form.kind, i, i, end)
				i = end - 1
				break
			}
		}
	}
}

func isHex(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }

// email takes the address around the "@" at i, but not a systemd unit or an SSH algorithm.
func (sc *scan) email(i, width int) {
	s := sc.text
	start := back(s, i, 64, func(c byte) bool { return isName(c) || c == '+' || c >= 0x80 })
	for start < i && (s[start]&0xC0 == 0x80 || at(s, start-1) == '\\' || oneOf(s[start], "+-.")) {
		start++
	}
	domain := s[i+width : forward(s[:min(len(s), i+255)], i+width, func(c byte) bool { return isName(c) || c >= 0x80 })]
	domain = strings.TrimRightFunc(domain, func(r rune) bool { return r > 127 || !isAlnum(byte(r)) })
	dot := strings.LastIndexByte(domain, '.')
	top := domain[dot+1:]
	hasDomain := dot > 0 && len(top) >= 2 && all(top, isLetter)
	if start < i && hasDomain && !listed(top, " service socket timer target slice mount scope png jpg ") &&
		!listed(domain, " openssh.com libssh.org ") {
		sc.add("email", start, start, i+width+len(domain))
	}
}

// identifies leaves out loopback, netmasks and the like, which say nothing of anyone.
func identifies(text string) bool {
	a, err := netip.ParseAddr(text)
	return err == nil && !a.IsLoopback() && !a.IsUnspecified() && !a.IsMulticast() &&
		!strings.HasPrefix(text, "255.") && !strings.HasPrefix(text, "0.")
}

func ipv4(s string, i int) int {
	if at(s, i-1) == '.' && isDigit(at(s, i-2)) {
		return i
	}
	end := i
	for part := range 4 {
		from := end + min(part, 1)
		if part > 0 && at(s, end) != '.' {
			return i
		}
		if end = forward(s[:min(len(s), from+4)], from, isDigit); end == from {
			return i
		}
	}
	if isAlnum(at(s, end)) || !identifies(s[i:end]) {
		return i
	}
	return end
}

func ipv6(s string, i int) int {
	text := s[i:forward(s[:min(len(s), i+52)], i, func(c byte) bool { return isHex(c) || c == ':' || c == '.' })]
	colons := strings.Count(text, ":")
	if colons < 7 && !strings.Contains(text, "::") || isAlnum(at(s, i+len(text))) || !mixOf(text).digit ||
		at(s, i-1) == ':' && isHex(at(s, i-2)) && at(s, i-4) == ':' {
		return i
	}
	// A port or punctuation may follow.
	for _, candidate := range []string{text, strings.TrimRight(text, ".:"), text[:strings.LastIndexAny(text, ":.")]} {
		if len(candidate) > 5 && identifies(candidate) {
			return i + len(candidate)
		}
	}
	return i
}

func iban(s string, i int) int {
	if !isUpper(s[i]) || !isUpper(at(s, i+1)) || !isDigit(at(s, i+2)) || !isDigit(at(s, i+3)) {
		return i
	}
	add := func(sum int, c byte) int {
		if isDigit(c) {
			return (sum*10 + int(c-'0')) % 97
		}
		return (sum*100 + int(c-'A') + 10) % 97
	}
	best := i
	for end, n, sum := i+4, 4, 0; n < 34; {
		if at(s, end) == ' ' && n%4 == 0 {
			end++
		}
		if c := at(s, end); !isDigit(c) && !isUpper(c) {
			break
		}
		sum, end, n = add(sum, s[end]), end+1, n+1
		if n >= 15 && !isAlnum(at(s, end)) && add(add(add(add(sum, s[i]), s[i+1]), s[i+2]), s[i+3]) == 1 {
			best = end
		}
	}
	return best
}

func card(s string, i int) int {
	if s[i] < '2' || s[i] > '6' || oneOf(at(s, i-1), ".-") && isAlnum(at(s, i-2)) {
		return i
	}
	digits := make([]byte, 0, 19)
	for end, run := i, 0; len(digits) < 19; {
		if run >= 4 && run <= 6 && oneOf(at(s, end), " -") {
			end, run = end+1, 0
		}
		if !isDigit(at(s, end)) {
			break
		}
		digits, end, run = append(digits, s[end]-'0'), end+1, run+1
		if !isAlnum(at(s, end)) && issued(digits) && luhn(digits) {
			return end
		}
	}
	return i
}

// issued reports whether a card network has numbers of this start and length.
func issued(d []byte) bool {
	switch n := len(d); {
	case n < 13:
		return false
	case d[0] == 2:
		return n == 16 && d[1] >= 2 && d[1] <= 7
	case d[0] == 3:
		return n >= 14 && n <= 16
	case d[0] == 4 && n == 13:
		return true
	default:
		return n == 16 || n == 19
	}
}

func luhn(digits []byte) bool {
	sum := 0
	for i, d := range digits {
		if (len(digits)-i)%2 == 0 {
			d = d*2%10 + d/5
		}
		sum += int(d)
	}
	return sum%10 == 0
}
