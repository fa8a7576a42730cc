package hubapi

import (
	"strings"
	"time"
)

const (
	// PathShares is followed by an id that the host chose. It takes a PUT of ciphertext or a DELETE, and returns
	// a Share. A PUT stores nothing if the share has ended. Only the host that made a share can do either.
	PathShares = "/v1/shares/"
	// PathOpenShares takes a POST of ShareIDs, and returns those of them that still open.
	PathOpenShares = "/v1/open-shares"
	// ParamLifetime is the seconds from now at which a share expires. If it is left out, an update keeps the time.
	ParamLifetime = "lifetime"
)

// The limits of shares.
const (
	MaxShare         = 16 << 20 // bytes of ciphertext
	MaxShareIDs      = 1000
	UsualShareLife   = 7 * 24 * time.Hour
	LongestShareLife = 90 * 24 * time.Hour
)

// A Share is the state of a shared session on the hub.
type Share struct {
	ID      string     `json:"id"`
	State   ShareState `json:"state"`
	Expires time.Time  `json:"expires,omitzero"`
}

// ShareIDs name up to MaxShareIDs shares.
type ShareIDs struct {
	IDs []string `json:"ids"`
}

// A ShareState says whether a link opens.
type ShareState string

// The states.
const (
	ShareActive  ShareState = "active"
	ShareExpired ShareState = "expired"
	ShareRevoked ShareState = "revoked"
	ShareUnknown ShareState = "unknown"
)

// ShareID returns the id that text is, or that it holds if it is a link. It returns "" for anything else.
func ShareID(text string) string {
	text, _, _ = strings.Cut(strings.Trim(text, "<> \t\r\n"), "#")
	text, _, _ = strings.Cut(text, "?")
	id := text[strings.LastIndexByte(text, '/')+1:]
	if len(id) != 26 || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") != "" {
		return ""
	}
	return id
}
