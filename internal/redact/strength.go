package redact

import (
	"strings"
)

// A strength says how strongly a name alone suggests that its value is a secret.
type strength int

const (
	unrelated strength = iota
	weak               // Its value is a secret if it looks generated.
	possible           // As weak, or if it looks like a password that a person chose.
	likely             // Its value is a secret unless it looks like a word or a number.
	certain
)

// judge weighs a name by its keyword and what stands before and after that.
func judge(before, word, after string) (strength, string) {
	if isLower(at(after, 0)) && !listed(after, " s hash ") || word == "sig" && before+after != "" {
		return unrelated, ""
	}
	before, after = strings.Trim(strings.ToLower(before), "-_."), strings.Trim(strings.ToLower(after), "-_.0123456789")
	ends := func(words string) bool {
		for w := range strings.FieldsSeq(words) {
			if strings.HasSuffix(before, w) {
				return true
			}
		}
		return false
	}
	level, kind := certain, "password"
	switch word {
	case "pass", "pwd":
		if ends("by com sur tres proxy fastcgi uwsgi grpc scgi old first") && (word == "pwd" || !ends("old")) {
			level = weak
		}
	case "secret", "psk":
		kind = "secret"
	case "token":
		if level, kind = likely, "token"; ends("page next continuation") {
			return unrelated, ""
		}
	case "key":
		if level, kind = weak, "key"; ends(secretKeys) {
			level = likely
		} else if ends("public pub host gpg cache primary foreign sort idempotency") {
			return unrelated, ""
		}
	case "auth", "credential", "credentials", "community":
		if level, kind = possible, "secret"; ends("master ro rw") {
			level = likely
		}
	case "salt", "sig", "cookie", "sessid", "sessionid", "session_id":
		level, kind = weak, "secret"
	case ".pw":
		level = likely
	case "tpw", "dpw":
		if !ends("roo bin") {
			return unrelated, ""
		}
	case "passwd":
		if ends("no k") {
			return unrelated, ""
		}
	}
	switch last := after[strings.LastIndexAny(after, "-_.")+1:]; {
	case listed(last, notSecrets):
		return unrelated, ""
	case after != "" && !listed(last, " key hash value base data prod production dev staging test old new "):
		level = weak
	}
	return level, kind
}

func (level strength) admits(text string) bool {
	if level == unrelated || neverSecret(text) || level < certain && fileName().MatchString(text) {
		return false
	}
	switch m := mixOf(text); level {
	case weak, possible:
		if level == possible && len(text) >= 8 && m.lower && m.upper && m.digit && all(text, isVisible) &&
			longestPart(text) >= 8 && !strings.Contains(text, "Auth") {
			return true
		}
		return random(text, 16) && longestPart(strings.NewReplacer("_", "-", ".", "-", ":", "-").Replace(text)) >= 10
	case likely:
		return random(text, 6) || len(text) >= 12 && all(text, isVisible) || len(text) >= 8 && m.digit
	}
	return true
}
