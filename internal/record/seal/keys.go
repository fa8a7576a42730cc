package seal

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/armor"
	"golang.org/x/crypto/ssh"
)

// Identities are private keys.
type Identities = []age.Identity

// ParseRecipient reads an age or SSH public key. Its error never repeats text, which may be a private key.
func ParseRecipient(text string) (r age.Recipient, err error) {
	switch text = strings.TrimSpace(text); {
	case strings.Contains(text, "AGE-SECRET-KEY-") || strings.Contains(text, "PRIVATE KEY"):
		return nil, errors.New("this is a private key; give its public key, and keep the private one off this host")
	case strings.HasPrefix(text, "age1pq1"):
		r, err = age.ParseHybridRecipient(text)
	case strings.HasPrefix(text, "age1"):
		r, err = age.ParseX25519Recipient(text)
	default:
		r, err = agessh.ParseRecipient(text)
	}
	if err != nil {
		return nil, errors.New("this is not a whole public key of a kind that can encrypt: " +
			"age1..., ssh-ed25519, or ssh-rsa of 2048 bits or more")
	}
	return r, nil
}

// Unlock returns the content of an identity file in a form that needs no passphrase. It calls passphrase if the file
// has one. The result is a private key.
func Unlock(data []byte, passphrase func() ([]byte, error)) ([]byte, error) {
	text := bytes.TrimSpace(data)
	switch {
	case bytes.HasPrefix(text, []byte(armor.Header)):
		return unlockAge(armor.NewReader(bytes.NewReader(text)), passphrase)
	case bytes.HasPrefix(text, []byte("age-encryption.org/")):
		return unlockAge(bytes.NewReader(data), passphrase)
	case bytes.HasPrefix(text, []byte("-----BEGIN")):
		return unlockSSH(text, passphrase)
	}
	return text, nil
}

// ParseIdentities reads a file of age identities, or an SSH private key. It calls passphrase if the file has one.
func ParseIdentities(data []byte, passphrase func() ([]byte, error)) (Identities, error) {
	text, err := Unlock(data, passphrase)
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(text, []byte("-----BEGIN")):
		id, err := sshIdentity(text)
		return Identities{id}, err
	case bytes.HasPrefix(text, []byte("ssh-")) || bytes.HasPrefix(text, []byte("age1")):
		return nil, errors.New("this is a public key, not a private one")
	}
	ids, err := age.ParseIdentities(bytes.NewReader(text))
	if err != nil {
		return nil, errors.New("this is not an age identity file or an SSH private key")
	}
	return ids, nil
}

func unlockAge(file io.Reader, passphrase func() ([]byte, error)) ([]byte, error) {
	phrase, err := passphrase()
	if err != nil {
		return nil, err
	}
	id, err := age.NewScryptIdentity(string(phrase))
	if err != nil {
		return nil, err
	}
	plain, err := age.Decrypt(file, id)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(plain)
}

func unlockSSH(text []byte, passphrase func() ([]byte, error)) ([]byte, error) {
	if _, err := ssh.ParseRawPrivateKey(text); !errors.As(err, new(*ssh.PassphraseMissingError)) {
		return text, err
	}
	phrase, err := passphrase()
	if err != nil {
		return nil, err
	}
	key, err := ssh.ParseRawPrivateKeyWithPassphrase(text, phrase)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(block), nil
}

func sshIdentity(text []byte) (age.Identity, error) {
	key, err := ssh.ParseRawPrivateKey(text)
	if err != nil {
		return nil, err
	}
	switch key := key.(type) {
	case *ed25519.PrivateKey:
		return agessh.NewEd25519Identity(*key)
	case ed25519.PrivateKey:
		return agessh.NewEd25519Identity(key)
	case *rsa.PrivateKey:
		return agessh.NewRSAIdentity(key)
	}
	return nil, fmt.Errorf("only Ed25519 and RSA keys can decrypt, and this is %T", key)
}

func recipientOf(identity age.Identity) (age.Recipient, error) {
	switch identity := identity.(type) {
	case *age.X25519Identity:
		return identity.Recipient(), nil
	case *age.HybridIdentity:
		return identity.Recipient(), nil
	case *agessh.Ed25519Identity:
		return identity.Recipient(), nil
	case *agessh.RSAIdentity:
		return identity.Recipient(), nil
	}
	return nil, fmt.Errorf("a key of the kind %T has no public half", identity)
}
