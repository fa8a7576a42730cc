// Package hubapi defines the requests and replies between a host and its hub. It holds no client and no server.
//
// Every request but an enrolment carries "Authorization: Bearer CREDENTIAL". A reply that is not 2xx or 304 holds a
// Failure. After 429 or 503, wait for Retry-After.
package hubapi

import (
	"crypto/rand"
	"net/http"
	"strconv"
	"strings"
)

// The paths.
const (
	// PathEnrol takes a POST of an Enrolment, and returns a Host.
	PathEnrol = "/v1/enrol"

	// PathHost takes a GET, and returns the Host that the credential belongs to.
	PathHost = "/v1/host"

	// PathPolicy takes a GET with a Status, and returns the Policy of the host's group with an ETag,
	// 304 if If-None-Match names that tag, or 204 if the group has no policy.
	PathPolicy = "/v1/policy"

	// PathAuditHead takes a GET with ParamLog, and returns the Head of that log.
	PathAuditHead = "/v1/audit/head"

	// PathAudit takes a POST with ParamLog of whole lines, byte for byte as the log holds them, and
	// returns a Receipt once they are durable. Sending a line again is harmless, and a damaged one
	// is kept as evidence.
	//
	// A host asks for the Head, then reads its log, and sends what follows that record. If its log
	// lacks that record, it sends from its first line (or none), with the Head in ParamMissing.
	PathAudit = "/v1/audit"

	// PathAuditDamage takes a POST with ParamLog of a DamageReport, and returns a Receipt with the flags that are new.
	PathAuditDamage = "/v1/audit/damage"
)

// The query parameters of the audit paths.
const (
	// ParamLog tells apart the logs of one host, such as those of its users. It may be left out.
	ParamLog = "log"
	// ParamMissing is the hub's Head, as its String, if the host's log lacks that record.
	ParamMissing = "missing"
)

// The limits.
const (
	MaxName        = 253      // bytes in the name of a host or a log
	MaxPolicy      = 1 << 20  // bytes in a policy file
	MaxBatchLines  = 1000     // lines in one POST to PathAudit
	MaxBatch       = 64 << 20 // bytes in one, which is also the longest record
	MaxFaults      = 20       // in one DamageReport
	MaxDamagedLine = 32 << 10
	UsualBatch     = 1 << 20 // bytes at which a host should end a batch
)

// The prefixes of secrets, by which redaction and scanners know them.
const (
	TokenPrefix      = "ambit_enrol_"
	CredentialPrefix = "ambit_host_"
)

const secretLength = 52

// NewToken makes an enrolment token.
func NewToken() string { return TokenPrefix + rand.Text() + rand.Text() }

// NewCredential makes a host's credential.
func NewCredential() string { return CredentialPrefix + rand.Text() + rand.Text() }

// IsCredential reports whether s has the form that NewCredential gives.
func IsCredential(s string) bool {
	secret, ok := strings.CutPrefix(s, CredentialPrefix)
	return ok && len(secret) >= secretLength && len(secret) <= 4*secretLength &&
		strings.Trim(secret, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// An Enrolment spends a one-time token. The host makes its own credential and saves it before
// it asks, so that after a lost reply the same Enrolment gets the same answer.
type Enrolment struct {
	Token      string `json:"token"`
	Credential string `json:"credential"`
	Name       string `json:"name"` // the host's name, which need not be unique
}

// A Host is an enrolled host.
type Host struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Group string `json:"group"`
}

// A Policy is a signed file. The host verifies it: the hub is not trusted with that.
type Policy struct {
	Group     string `json:"group"`
	File      []byte `json:"file"`
	Signature []byte `json:"signature"` // armoured, as ssh-keygen writes it
}

// HeaderPoll is in a reply from PathPolicy, and asks a running host to look again within that many seconds.
const HeaderPoll = "Ambit-Poll"

// A Status is what a host reports of itself, in the headers of a request for its policy.
type Status struct {
	Serial      int64  // of the policy in force; 0 if there is none
	Enforcement string // the sandbox's level; if empty, the hub keeps what it last heard
	Version     string
}

const (
	headerSerial      = "Ambit-Serial"
	headerEnforcement = "Ambit-Enforcement"
	headerVersion     = "Ambit-Version"
)

// Set puts s in a request's headers.
func (s Status) Set(h http.Header) {
	h.Set(headerSerial, strconv.FormatInt(s.Serial, 10))
	h.Set(headerEnforcement, s.Enforcement)
	h.Set(headerVersion, s.Version)
}

// StatusOf reads a request's headers, and reports whether they hold a Status.
func StatusOf(h http.Header) (Status, bool) {
	serial, err := strconv.ParseInt(h.Get(headerSerial), 10, 64)
	return Status{serial, h.Get(headerEnforcement), h.Get(headerVersion)}, err == nil
}

// A Head names the last record that the hub has of a log. It is zero if there is none.
type Head struct {
	Seq  int64  `json:"seq"`
	Hash string `json:"hash"`
}

func (h Head) String() string { return strconv.FormatInt(h.Seq, 10) + ":" + h.Hash }

// A Receipt says that every line of a batch is stored.
type Receipt struct {
	Head    Head     `json:"head"`
	Stored  int      `json:"stored"`          // lines that were new to the hub
	Known   int      `json:"known"`           // lines that it had already
	Flagged []string `json:"flags,omitempty"` // what it found wrong with the chain
}

// A DamageReport is what a host has found wrong in its own log. The hub cannot see a change to a line that it already
// has, as that line is never sent again.
type DamageReport struct {
	Faults []Damage `json:"faults"` // at most MaxFaults
}

// A Damage is one fault in a log.
type Damage struct {
	Seq     int64  `json:"seq"` // of the first record affected; 0 if that is unknown
	Problem string `json:"problem"`
	Line    []byte `json:"line,omitempty"` // at most MaxDamagedLine bytes of the line that shows it
}

// A Failure is the body of a refusal. It has the shape of OpenAI's, so that any client of the gateway shows it.
type Failure struct {
	Error Problem `json:"error"`
}

// A Problem is why a request was refused.
type Problem struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (p Problem) Error() string { return p.Message }

// A Code is a kind of Problem.
type Code string

// The codes.
const (
	BadRequest   Code = "bad_request"  // 400
	Unauthorized Code = "unauthorized" // 401: no credential, or an unknown one
	Revoked      Code = "revoked"      // 401
	BadToken     Code = "bad_token"    // 401: unknown, spent or expired
	Forbidden    Code = "forbidden"    // 403
	NotFound     Code = "not_found"    // 404
	TooLarge     Code = "too_large"    // 413
	TooFrequent  Code = "too_frequent" // 429
	Unavailable  Code = "unavailable"  // 503
)

// Status is the HTTP status that goes with c.
func (c Code) Status() int {
	switch c {
	case BadRequest:
		return http.StatusBadRequest
	case Unauthorized, Revoked, BadToken:
		return http.StatusUnauthorized
	case Forbidden:
		return http.StatusForbidden
	case NotFound:
		return http.StatusNotFound
	case TooLarge:
		return http.StatusRequestEntityTooLarge
	case TooFrequent:
		return http.StatusTooManyRequests
	}
	return http.StatusServiceUnavailable
}
