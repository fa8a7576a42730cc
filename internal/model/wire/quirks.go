package wire

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"ambit/internal/text/hint"
)

// RejectionText returns, in lower case, the words with which a server called a request invalid, or "".
func RejectionText(err error) string {
	refusal, ok := errors.AsType[*ServerError](err)
	if !ok || refusal.Status != http.StatusBadRequest && refusal.Status != http.StatusUnprocessableEntity {
		return ""
	}
	return strings.ToLower(refusal.Message)
}

// Filtered is the error for an answer that the provider stopped.
func Filtered() error {
	return hint.With(errors.New("the provider's content filter stopped the answer"),
		"Reword the request, or choose another model with -m.")
}

// PlainID stands in for a call's id where a server takes only some: it is nine letters and digits, and
// the same each time.
func PlainID(id string) string {
	if len(id) == 9 && !strings.ContainsFunc(id, func(r rune) bool { return !alphanumeric(r) }) {
		return id
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(id)))[:9]
}

// SafeID is id, unless another server made it of more or odder characters than the hosted services take.
func SafeID(id string) string {
	if id != SafeName(id) {
		return PlainID(id)
	}
	return id
}

// SafeName is a tool's name in the characters and length that the hosted services take.
func SafeName(name string) string {
	name = strings.Map(func(r rune) rune {
		if alphanumeric(r) || r == '-' {
			return r
		}
		return '_'
	}, name)
	return name[:min(len(name), 64)]
}

func alphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// EnableQuirk sets a quirk that is not set yet if the objection has one of its words, and reports whether it did.
func EnableQuirk(objection string, quirk *bool, words ...string) bool {
	if *quirk || !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(objection, word) }) {
		return false
	}
	*quirk = true
	return true
}
