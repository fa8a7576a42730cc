package config

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"ambit/internal/text/hint"
)

// The files of a signed policy. No variable or flag moves them.
const (
	SignersFile = "/etc/ambit/allowed_signers"
	PolicyFile  = "/etc/ambit/policy.json"
)

// SerialFile is in the data folder, and holds the highest serial of any signed policy seen there.
const SerialFile = "policy.serial"

// A Signed is a policy whose signature holds.
type Signed struct {
	*Policy
	File    string // what its rules name as their source
	Signer  string
	Edition string   // SHA-256 of the file
	Passed  []string // Why the other copy of the policy, if there is one, was not used.
}

func (s *Signed) String() string {
	text := s.File
	if s.Serial > 0 {
		text += fmt.Sprintf(", serial %d", s.Serial)
	}
	text += ", signed by " + s.Signer
	if !s.Expires.IsZero() {
		text += ", expires " + s.Expires.UTC().Format(time.RFC3339)
	}
	return text
}

// Current returns an error once the policy has expired.
func (s *Signed) Current(now time.Time) error {
	if !s.Expired(now) {
		return nil
	}
	return hint.With(fmt.Errorf("the signed policy %s expired at %s", s.File, s.Expires.UTC().Format(time.RFC3339)),
		`Have one signed with a later "expires" and a higher "serial", and install it or publish it to the hub. `+
			`If that time is still to come, correct this host's clock.`)
}

// requiresPolicy reports whether this host runs only under a signed policy. If it cannot tell, it says yes.
func requiresPolicy(root string) bool {
	_, err := os.Lstat(root + SignersFile)
	return !Absent(err)
}

var errNotLookedFor = hint.With(errors.New("a signed policy is required here, and this command did not look for it"),
	"This is a fault in ambit. Please report it.")

// addSigned makes the signed policy the last of the machine's files.
func (l *loader) addSigned() {
	if !l.policyRequired {
		return
	}
	s, err := l.FindPolicy(l.places.HubData())
	if err != nil && l.FetchPolicy != nil && !l.noProject {
		failure := l.FetchPolicy()
		s, err = l.FindPolicy(l.places.HubData())
		if err != nil && failure != nil {
			err = hint.With(fmt.Errorf("%w\n%w", err, failure), strings.TrimSpace(hint.Of(failure)+"\n"+hint.Of(err)))
		}
	}
	if s == nil && err == nil {
		err = errNotLookedFor
	}
	l.unsigned = err
	if s == nil {
		return
	}
	o, _, _ := parseSigned(s.File, s.data) // it has been parsed before
	l.origins, l.doc.Signed = append(l.origins, o), s
}
