package redact

import (
	"strings"
)

// argument takes the word that follows a match.
func (sc *scan) argument(kind string, match []int) int {
	// a.zip is no program
	if isAlnum(sc.text[match[0]]) && (!startsWord(sc.text, match[0]) || at(sc.text, match[0]-1) == '.') {
		return match[0] + 1
	}
	sc.expect(match[1])
	v := sc.wordAt(match[1], "")
	text := sc.text[v.start:v.end]
	afterIdentifiedBy := strings.EqualFold(sc.text[match[0]:match[0]+2], "id")
	if !neverSecret(text) && !portMap().MatchString(text) && (v.quoted || possible.admits(text) || !afterIdentifiedBy) {
		sc.add(kind, match[0], v.start, v.end)
	}
	return v.end
}

func (sc *scan) authorization(kind string, match []int) int {
	s := sc.text
	sc.expect(match[1])
	v := sc.wordAt(match[1], "")
	head, text := s[match[0]:match[1]], s[v.start:v.end]
	header := match[2] > match[0] && strings.ContainsAny(head, `:="'`)
	inHeader := header && len(text) >= 4
	assigned := strings.ContainsAny(head, ":=") && likely.admits(text) && !code().MatchString(text)
	afterScheme := match[2] >= 0 && random(text, 12)
	if !neverSecret(text) && (inHeader || assigned || afterScheme) {
		sc.add(kind, match[0], v.start, v.end)
	}
	return v.end
}

func (sc *scan) cookies(kind string, match []int) int {
	s, i := sc.text, match[1]
	sc.expect(i)
	for {
		end := forward(s, i, func(c byte) bool { return isVisible(c) && !oneOf(c, `;"'\`) })
		if text := s[i:end]; random(text, 12) && !neverSecret(text) {
			sc.add(kind, match[0], i, end)
		}
		if i = forward(s, forward(s, min(len(s), end+1), isBlank), isName) + 1; at(s, end) != ';' || at(s, i-1) != '=' {
			return end
		}
	}
}

// userinfo takes the password of a URL. People leave "@", "/" and "#" in them unescaped.
func (sc *scan) userinfo(kind string, match []int) int {
	s, start := sc.text, match[1]
	inUser := func(c byte) bool { return isVisible(c) && !oneOf(c, `:/?#"'<>[\`) }
	colon := forward(s[:min(len(s), start+reach)], start, inUser)
	if at(s, colon) != ':' {
		if user, _, found := strings.Cut(s[start:colon], "@"); found && random(user, 20) {
			sc.spans = append(sc.spans, span{
				start: start, end: start + len(user), lead: match[0], tail: start + len(user) + 1, kind: "token",
			})
		}
		return start
	}
	inURL := func(c byte) bool { return isVisible(c) && c != '"' }
	rest := s[colon+1 : forward(s[:min(len(s), colon+4096)], colon+1, inURL)]
	rest, _, _ = strings.Cut(rest, "://")
	end := strings.IndexByte(rest, '@')
	if port := forward(rest, 0, isDigit); end <= 0 || port > 0 && port <= 5 && oneOf(rest[port], `/?,\`) {
		return start
	}
	stops := "?,'"
	host := rest[end+1 : forward(rest, end+1, func(c byte) bool { return c != '/' })]
	if strings.ContainsAny(host, ".:") {
		stops += "/"
	}
	end = strings.LastIndexByte(rest[:forward(rest, end, func(c byte) bool { return !oneOf(c, stops) })], '@')
	if !reference().MatchString(rest[:end]) {
		sc.spans = append(sc.spans, span{
			start: colon + 1, end: colon + 1 + end, lead: match[0], tail: colon + 2 + end, kind: kind,
		})
	}
	return colon + 1 + end
}
