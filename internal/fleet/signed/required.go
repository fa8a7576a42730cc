package signed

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

	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/host/files/private"
	"ambit/internal/text/hint"
)

// A finder finds the signed policy for one data folder.
type finder struct {
	root, data string // root is "" but in tests
	signers    Signers
}

// newFinder returns nil where no policy is required, at the cost of one system call.
func newFinder(root, data string) (*finder, error) {
	path := root + config.SignersFile
	if _, err := os.Lstat(path); config.Absent(err) {
		return nil, nil
	}
	text, err := config.ReadFile(path)
	if err != nil {
		return nil, hint.With(config.Unreadable(path, err),
			"Nothing runs until it can be. Have it made a file that everyone may read: it holds only public keys.")
	}
	signers, err := ParseSigners(path, text)
	if err != nil {
		return nil, err
	}
	return &finder{root, data, signers}, nil
}

// InForce returns the signed policy in force, or nil if this host requires none.
func InForce(data string) (*config.Signed, error) {
	s, err := find("", data)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Find is InForce for config.Options.FindPolicy: with an error, it returns a policy that is authentic but out of date.
func Find(data string) (*config.Signed, error) { return find("", data) }

func find(root, data string) (*config.Signed, error) {
	k, err := newFinder(root, data)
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
func (k *finder) newest() (*config.Signed, error) {
	local, localErr := k.local()
	cached, cachedErr := k.cached()
	best, now := local, time.Now()
	switch {
	case local == nil:
		best = cached
	case cached == nil:
	case cached.Serial > local.Serial, cached.Serial == local.Serial && local.Expired(now):
		best = cached
	}
	err := errors.Join(localErr, cachedErr)
	switch {
	case best == nil && err == nil:
		return nil, hint.Withf(fmt.Errorf("a signed policy is required here, as %s exists, but %s is missing",
			k.root+config.SignersFile, k.root+config.PolicyFile),
			"Install it and its signature policy.json.sig, or fetch one from a hub: "+
				"`ambit hub enrol URL`, then `ambit hub sync`.")
	case best == nil:
		return nil, err
	case err != nil:
		best.Passed = []string{err.Error()}
	}
	return best, nil
}

func (k *finder) local() (*config.Signed, error) {
	path := k.root + config.PolicyFile
	if _, err := os.Lstat(path); config.Absent(err) {
		return nil, nil
	}
	const next = "Have it made a file that everyone may read."
	data, err := config.ReadFile(path)
	if err != nil {
		return nil, hint.With(config.Unreadable(path, err), next)
	}
	signature, err := config.ReadFile(path + ".sig")
	if config.Absent(err) {
		return nil, hint.With(fmt.Errorf("the signature %s.sig is missing", path),
			"Install it with the policy. `ambit policy sign FILE --key KEY` makes it.")
	} else if err != nil {
		return nil, hint.With(config.Unreadable(path+".sig", err), next)
	}
	return k.verify(path, data, signature)
}

// A hubCopy holds both parts, so that they are replaced as one.
type hubCopy struct {
	File      []byte `json:"file"`
	Signature []byte `json:"signature"`
}

const hubPolicyName = "hub:policy.json"

func (k *finder) cached() (*config.Signed, error) {
	var c hubCopy
	if err := config.ReadHubFile(k.data, config.HubPolicyFile, &c); config.Absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, hint.With(config.Unreadable(config.HubFile(k.data, config.HubPolicyFile), err),
			"`ambit hub sync` fetches it again.")
	}
	return k.fromHub(c)
}

func (k *finder) fromHub(c hubCopy) (*config.Signed, error) {
	s, err := k.verify(hubPolicyName, c.File, c.Signature)
	if err == nil {
		err = s.Complete()
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (k *finder) verify(name string, data, signature []byte) (*config.Signed, error) {
	signer, err := k.signers.Verify(data, signature, time.Now())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	p, err := config.ParsePolicy(name, data)
	if err != nil {
		return nil, hint.With(err, "Have the policy corrected and signed again; `ambit policy sign` checks it first.")
	}
	sum := sha256.Sum256(data)
	return &config.Signed{Policy: p, File: name, Signer: signer, Edition: hex.EncodeToString(sum[:])}, nil
}

// admit refuses a policy that is out of date, and otherwise remembers its serial.
func (k *finder) admit(s *config.Signed) error {
	seen, err := k.check(s)
	if err == nil && s.Serial > seen {
		// A data folder that cannot be written stops nothing. The next run that can write it remembers.
		_ = k.locked(func() error { return k.raiseSerial(s) })
	}
	return err
}

// check refuses a policy that has expired or was rolled back. It also returns the highest serial seen.
func (k *finder) check(s *config.Signed) (seen int64, err error) {
	path := filepath.Join(k.data, config.SerialFile)
	text, err := config.ReadFile(path)
	if err == nil {
		seen, err = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	}
	if err != nil && !config.Absent(err) {
		return 0, hint.With(config.Unreadable(path, err),
			"It holds the highest serial of any signed policy seen here. Write that number in it.")
	}
	if s.Serial < seen {
		return seen, hint.Withf(
			fmt.Errorf("the signed policy %s (serial %d) is older than one already seen here (serial %d), "+
				"and a rollback is refused", s.File, s.Serial, seen),
			"Install the newer policy. To go back to older rules, have them signed with a serial above %d.", seen)
	}
	return seen, s.Current(time.Now())
}

// raiseSerial stores the serial of s as the highest seen. The caller holds the lock.
func (k *finder) raiseSerial(s *config.Signed) error {
	if seen, err := k.check(s); err != nil || seen == s.Serial {
		return err
	}
	return private.Replace(filepath.Join(k.data, config.SerialFile), fmt.Appendln(nil, s.Serial))
}

func (k *finder) locked(change func() error) error {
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
var ErrNoSigners = errors.New("the hub has a policy for this host, but it is not applied, " +
	"as there is no " + config.SignersFile)

// AcceptFromHub stores what a hub sent, if it is authentic, in date, and no older than any seen.
func AcceptFromHub(data string, file, signature []byte) error {
	k, err := newFinder("", data)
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
			if err := edit.WriteHubFile(data, config.HubPolicyFile, c); err != nil {
				return err
			}
		}
		return k.raiseSerial(s)
	})
}
