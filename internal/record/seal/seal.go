// Package seal encrypts records to age recipients, so that a host can write what it cannot later read.
package seal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"filippo.io/age"

	"ambit/internal/text/hint"
)

// magic begins a sealed record. No text begins so, as it is not UTF-8.
const magic = "\xffseal1"

// ErrLocked means that a record is sealed, and that no identity at hand opens it.
var ErrLocked = errors.New("it is encrypted")

var errDamaged = errors.New("an encrypted record is damaged")

// A Keyring seals and opens records. It is safe for concurrent use. A nil one has no keys.
//
// It seals under one random key, which exists only in memory. Each record carries that key
// wrapped for the recipients, so it stands alone, yet costs no public-key operation.
type Keyring struct {
	identities []age.Identity
	prefix     []byte // the magic and the wrapped key; nil with no recipients
	own        cipher.AEAD

	mu    sync.Mutex
	known map[string]unwrapped
}

type unwrapped struct {
	key cipher.AEAD
	err error
}

// New returns a keyring that seals to recipients, and opens its own records and those of identities.
func New(recipients []string, identities []age.Identity) (*Keyring, error) {
	to := make([]age.Recipient, len(recipients))
	for i, text := range recipients {
		var err error
		if to[i], err = ParseRecipient(text); err != nil {
			return nil, err
		}
	}
	return newKeyring(to, identities)
}

func newKeyring(to []age.Recipient, identities []age.Identity) (*Keyring, error) {
	k := &Keyring{identities: identities, known: map[string]unwrapped{}}
	if len(to) == 0 {
		return k, nil
	}
	key := make([]byte, 32)
	rand.Read(key)
	wrapped, err := wrap(key, to)
	if err != nil {
		return nil, fmt.Errorf("cannot encrypt to storage.recipients: %w", err)
	}
	if k.own, err = newCipher(key); err != nil {
		return nil, err
	}
	k.prefix = slices.Concat(binary.BigEndian.AppendUint32([]byte(magic), uint32(len(wrapped))), wrapped)
	k.known[string(wrapped)] = unwrapped{key: k.own}
	return k, nil
}

func wrap(key []byte, to []age.Recipient) ([]byte, error) {
	var buf bytes.Buffer
	w, err := age.Encrypt(&buf, to...)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(key)
	err = errors.Join(err, w.Close())
	return buf.Bytes(), err
}

func newCipher(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Seals reports whether there are recipients.
func (k *Keyring) Seals() bool { return k != nil && k.prefix != nil }

// Seal returns the record to store: plain itself if there are no recipients.
func (k *Keyring) Seal(plain []byte) []byte {
	if !k.Seals() {
		return plain
	}
	out := append(make([]byte, 0, len(k.prefix)+len(plain)+k.own.Overhead()), k.prefix...)
	return k.own.Seal(out, nil, plain, nil)
}

// Challenge seals secret to the recipients. With none it seals to the first identity, because a process that holds one
// may have opened encrypted records. With no keys at all it returns nil.
func (k *Keyring) Challenge(secret []byte) ([]byte, error) {
	if k.Seals() {
		return k.Seal(secret), nil
	}
	if k == nil || len(k.identities) == 0 {
		return nil, nil
	}
	to, err := recipientOf(k.identities[0])
	if err != nil {
		return nil, err
	}
	own, err := newKeyring([]age.Recipient{to}, nil)
	if err != nil {
		return nil, err
	}
	return own.Seal(secret), nil
}

// Sealed reports whether record is encrypted.
func Sealed(record []byte) bool { return bytes.HasPrefix(record, []byte(magic)) }

// Open undoes Seal. A record that is not sealed is returned as it is.
func (k *Keyring) Open(record []byte) ([]byte, error) {
	rest, sealed := bytes.CutPrefix(record, []byte(magic))
	if !sealed {
		return record, nil
	}
	if len(rest) < 4 || int64(binary.BigEndian.Uint32(rest)) > int64(len(rest)-4) {
		return nil, errDamaged
	}
	end := 4 + int(binary.BigEndian.Uint32(rest))
	key, err := k.key(rest[4:end])
	if err != nil {
		return nil, err
	}
	plain, err := key.Open(nil, nil, rest[end:], nil)
	if err != nil {
		return nil, errDamaged
	}
	return plain, nil
}

func (k *Keyring) key(wrapped []byte) (cipher.AEAD, error) {
	if k == nil {
		return unwrap(wrapped, nil)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	u, ok := k.known[string(wrapped)]
	if !ok {
		u.key, u.err = unwrap(wrapped, k.identities)
		k.known[string(wrapped)] = u
	}
	return u.key, u.err
}

func unwrap(wrapped []byte, identities []age.Identity) (cipher.AEAD, error) {
	const next = "Add --identity FILE, with the age or SSH private key of one of its storage.recipients."
	if len(identities) == 0 {
		return nil, hint.With(ErrLocked, next)
	}
	r, err := age.Decrypt(bytes.NewReader(wrapped), identities...)
	if errors.As(err, new(*age.NoIdentityMatchError)) {
		return nil, hint.With(fmt.Errorf("%w, and not to the identity given", ErrLocked), next)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	key, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return newCipher(key)
}
