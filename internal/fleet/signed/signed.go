// Package signed makes and checks the SSH signatures of policy files, and finds the policy that is in force.
//
// A signature has the form of `ssh-keygen -Y sign -n ambit-policy`. A host with a file of allowed signers runs only
// under a policy that one of them signed. It may have two copies: one installed in /etc/ambit, and one from its hub.
// The authentic copy with the higher serial is in force. The highest serial seen is kept, so that an older policy
// cannot be put back. What a policy says is read by config.ParsePolicy.
package signed

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"ambit/internal/text/hint"
)

// Namespace keeps a signature made for another purpose, such as a git commit, from passing for a policy's.
const Namespace = "ambit-policy"

const signAgain = "Sign the file again with `ambit policy sign FILE --key KEY`, " +
	"or `ssh-keygen -Y sign -n " + Namespace + " -f KEY FILE`."

// Sign returns the content of the .sig file.
func Sign(policy []byte, key ssh.Signer) ([]byte, error) {
	sig, err := sshsig.Sign(bytes.NewReader(policy), key, sshsig.HashSHA512, Namespace)
	if err != nil {
		return nil, err
	}
	return sshsig.Armor(sig), nil
}

// Intact checks that signature was made over exactly these bytes, and returns the key that made it.
// Anyone can make such a signature: Signers.Verify also checks whose it is.
func Intact(policy, signature []byte) (ssh.PublicKey, error) {
	sig, err := sshsig.Unarmor(plain(signature))
	switch {
	case err != nil:
		return nil, hint.With(fmt.Errorf("the signature is not an SSH signature (%w)", err), signAgain)
	case sig.Namespace != Namespace:
		return nil, hint.With(fmt.Errorf("the signature is for the namespace %.80q, not %q", sig.Namespace, Namespace),
			signAgain)
	}
	matches := func(text []byte) bool {
		return sshsig.Verify(bytes.NewReader(text), sig, sig.PublicKey, sig.HashAlgorithm, Namespace) == nil
	}
	if matches(policy) {
		return sig.PublicKey, nil
	}
	if clean := plain(policy); matches(clean) || matches(bytes.TrimSpace(clean)) || matches(append(clean, '\n')) {
		return nil, hint.With(errors.New("the signature does not match: "+
			"the file's line ends or encoding were altered after it was signed"),
			"Copy the file byte for byte, with no template or conversion. Or: "+signAgain)
	}
	return nil, hint.With(errors.New("the signature does not match: the file was altered after it was signed"),
		"Restore the signed file. Or: "+signAgain)
}

// Verify checks that one of s signed exactly these bytes and may do so now. It returns that signer's principals.
func (s Signers) Verify(policy, signature []byte, now time.Time) (string, error) {
	key, err := Intact(policy, signature)
	if err != nil {
		return "", err
	}
	why := errors.New("is not among the allowed signers")
	for _, signer := range s {
		if !signer.covers(key) {
			continue
		}
		if why = signer.admits(key, now); why == nil {
			return signer.principals, nil
		}
		why = fmt.Errorf("%w (allowed signers, line %d)", why, signer.line)
	}
	return "", hint.With(fmt.Errorf("the signature is by the key %s, which %w", Fingerprint(key), why),
		"Sign the file with a key that allowed_signers lists, or list this one there.")
}

// Fingerprint names a key as `ssh-keygen -l` does.
func Fingerprint(key ssh.PublicKey) string {
	if cert, ok := key.(*ssh.Certificate); ok {
		key = cert.Key
	}
	return ssh.FingerprintSHA256(key)
}
