// Package share puts a session on the team's hub, redacted, and encrypted under a key that only its link holds.
//
// A [Service] checks the config and prepares an [Offer], which holds a redacted [Draft]. The caller must show the offer
// to a person before it calls Accept. A [Sharer] makes the requests and their audit records. A [Session] keeps the
// share of an open session up to date.
package share

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"strings"
)

const (
	version  = 1
	keyBytes = 32
	overhead = 1 + 12 + 16 // version, nonce and tag
)

// A Link is all that it takes to read a share.
type Link struct {
	Hub, ID string
	Key     []byte
}

// NewLink returns a link to a share that is yet to be made.
func NewLink(hub string) Link {
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // it never fails
	return Link{Hub: hub, ID: strings.ToLower(rand.Text()[:26]), Key: key}
}

// Address is the link without its key.
func (l Link) Address() string { return strings.TrimRight(l.Hub, "/") + "/s/" + l.ID }

// URL has the key in its fragment, which a browser never sends.
func (l Link) URL() string { return l.Address() + "#" + base64.RawURLEncoding.EncodeToString(l.Key) }

// Seal returns what the hub stores: the format's version in one byte, a fresh nonce, and plain under AES-256-GCM.
// The id is authenticated, so one share cannot pass for another.
func (l Link) Seal(plain []byte) ([]byte, error) {
	block, err := aes.NewCipher(l.Key)
	if err != nil {
		return nil, err
	}
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	return gcm.Seal([]byte{version}, nil, plain, []byte("ambit share 1 "+l.ID)), nil
}
