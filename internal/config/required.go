package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"ambit/internal/fleet/signed"
	"ambit/internal/host/files/private"
	"ambit/internal/text/hint"
)

// The files of a signed policy. No variable or flag moves them.
const (
	SignersFile = "/etc/ambit/allowed_signers"
	PolicyFile  = "/etc/ambit/policy.json"
)

const serialFile = "policy.serial" // in the data folder

// A Signed is a policy whose signature holds.
type Signed struct {
	*Policy
	File    string // what its rules name as their source
	Signer  string
	Edition string   // SHA-256 of the file
	Passed  []string // why the other copy, if there is one, is of no use

	data []byte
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
		`Have one signed with a later "expires" and a higher "serial", and install it or publish it to the hub. If that time is still to come, correct this host's clock.`)
}

// A keeper finds the signed policy for one data folder.
type keeper struct {
	root, data string // root is "" but in tests
	signers    signed.Signers
}

// newKeeper returns nil where no policy is required, at the cost of one system call.
func newKeeper(root, data string) (*keeper, error) {
	path := root + SignersFile
	if _, err := os.Lstat(path); absent(err) {
		return nil, nil
	}
	text, err := readFile(path)
	if err != nil {
		return nil, hint.With(unreadable(path, err), "Nothing runs until it can be. Have it made a file that everyone may read: it holds only public keys.")
	}
	signers, err := signed.ParseSigners(path, text)
	if err != nil {
		return nil, err
	}
	return &keeper{root, data, signers}, nil
}

// RequiredPolicy returns the signed policy in force, or nil if this host requires none.
func RequiredPolicy(data string) (*Signed, error) {
	s, err := requiredPolicy("", data)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// requiredPolicy returns, with an error, a policy that is authentic but out of date.
func requiredPolicy(root, data string) (*Signed, error) {
	k, err := newKeeper(root, data)
	if k == nil {
		return nil, err
	}
	s, err := k.newest()
	if err != nil {
		return nil, err
	}
	return s, k.admit(s)
}

// newest is the authentic copy with the higher serial.
func (k *keeper) newest() (*Signed, error) {
	local, localErr := k.local()
	cached, cachedErr := k.cached()
	best, now := local, time.Now()
	if local == nil || cached != nil && (cached.Serial > local.Serial || cached.Serial == local.Serial && local.Expired(now)) {
		best = cached
	}
	err := errors.Join(localErr, cachedErr)
	switch {
	case best == nil && err == nil:
		return nil, hint.Withf(fmt.Errorf("a signed policy is required here, as %s exists, but %s is missing", k.root+SignersFile, k.root+PolicyFile),
			"Install it and its signature policy.json.sig, or fetch one from a hub: `ambit hub enrol URL`, then `ambit hub sync`.")
	case best == nil:
		return nil, err
	case err != nil:
		best.Passed = []string{err.Error()}
	}
	return best, nil
}

func (k *keeper) local() (*Signed, error) {
	path := k.root + PolicyFile
	if _, err := os.Lstat(path); absent(err) {
		return nil, nil
	}
	const next = "Have it made a file that everyone may read."
	data, err := readFile(path)
	if err != nil {
		return nil, hint.With(unreadable(path, err), next)
	}
	signature, err := readFile(path + ".sig")
	if absent(err) {
		return nil, hint.With(fmt.Errorf("the signature %s.sig is missing", path), "Install it with the policy. `ambit policy sign FILE --key KEY` makes it.")
	} else if err != nil {
		return nil, hint.With(unreadable(path+".sig", err), next)
	}
	return k.verify(path, data, signature)
}

// A hubCopy holds both parts, so that they are replaced as one.
type hubCopy struct {
	File      []byte `json:"file"`
	Signature []byte `json:"signature"`
}

const hubPolicyName = "hub:policy.json"

func (k *keeper) cached() (*Signed, error) {
	var c hubCopy
	if err := ReadHubFile(k.data, hubPolicyFile, &c); absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, hint.With(unreadable(HubFile(k.data, hubPolicyFile), err), "`ambit hub sync` fetches it again.")
	}
	return k.fromHub(c)
}

func (k *keeper) fromHub(c hubCopy) (*Signed, error) {
	s, err := k.verify(hubPolicyName, c.File, c.Signature)
	if err == nil {
		err = s.Complete()
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (k *keeper) verify(name string, data, signature []byte) (*Signed, error) {
	signer, err := k.signers.Verify(data, signature, time.Now())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	p, err := ParsePolicy(name, data)
	if err != nil {
		return nil, hint.With(err, "Have the policy corrected and signed again; `ambit policy sign` checks it first.")
	}
	sum := sha256.Sum256(data)
	return &Signed{Policy: p, File: name, Signer: signer, Edition: hex.EncodeToString(sum[:]), data: data}, nil
}

// admit refuses a policy that is out of date, and otherwise remembers its serial.
func (k *keeper) admit(s *Signed) error {
	seen, err := k.check(s)
	if err == nil && s.Serial > seen {
		// A data folder that cannot be written stops nothing. The next run that can write it remembers.
		_ = k.locked(func() error { return k.raise(s) })
	}
	return err
}

// check also returns the highest serial seen.
func (k *keeper) check(s *Signed) (seen int64, err error) {
	path := filepath.Join(k.data, serialFile)
	text, err := readFile(path)
	if err == nil {
		seen, err = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	}
	if err != nil && !absent(err) {
		return 0, hint.With(unreadable(path, err), "It holds the highest serial of any signed policy seen here. Write that number in it.")
	}
	if s.Serial < seen {
		return seen, hint.Withf(fmt.Errorf("the signed policy %s (serial %d) is older than one already seen here (serial %d), and a rollback is refused", s.File, s.Serial, seen),
			"Install the newer policy. To go back to older rules, have them signed with a serial above %d.", seen)
	}
	return seen, s.Current(time.Now())
}

// raise needs the lock.
func (k *keeper) raise(s *Signed) error {
	if seen, err := k.check(s); err != nil || seen == s.Serial {
		return err
	}
	return writePrivate(filepath.Join(k.data, serialFile), fmt.Appendln(nil, s.Serial))
}

func (k *keeper) locked(change func() error) error {
	if err := private.Mkdir(k.data); err != nil {
		return err
	}
	lock, err := private.Exclusive(filepath.Join(k.data, "policy.lock"), time.Second)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	return change()
}

// ErrNoSigners says that a hub has a policy which this host has no key to verify.
var ErrNoSigners = errors.New("the hub has a policy for this host, but it is not applied, as there is no " + SignersFile)

// AcceptHubPolicy stores what a hub sent, if it is authentic, in date, and no older than any seen.
func AcceptHubPolicy(data string, file, signature []byte) error {
	k, err := newKeeper("", data)
	if err != nil {
		return err
	}
	if k == nil {
		return hint.With(ErrNoSigners, "List the public key that signs it in that file.")
	}
	c := hubCopy{file, signature}
	s, err := k.fromHub(c)
	if err != nil {
		return err
	}
	return k.locked(func() error {
		if local, _ := k.local(); local != nil && local.Serial > s.Serial {
			return nil // it would never be the one in force
		}
		if _, err := k.check(s); err != nil {
			return err
		}
		if old, _ := k.cached(); old == nil || old.Edition != s.Edition {
			if err := WriteHubFile(data, hubPolicyFile, c); err != nil {
				return err
			}
		}
		return k.raise(s)
	})
}

// addSigned makes the signed policy the last of the machine's files.
func (l *loader) addSigned() {
	s, err := requiredPolicy(l.root, l.places.HubData())
	if err != nil && l.FetchPolicy != nil && !l.noProject {
		failure := l.FetchPolicy()
		if s, err = requiredPolicy(l.root, l.places.HubData()); err != nil && failure != nil {
			err = hint.With(fmt.Errorf("%w\n%w", err, failure), strings.TrimSpace(hint.Of(failure)+"\n"+hint.Of(err)))
		}
	}
	if l.unsigned = err; s == nil {
		return
	}
	o, _, _ := parseSigned(s.File, s.data) // it has been parsed before
	l.origins, l.doc.Signed = append(l.origins, o), s
}
