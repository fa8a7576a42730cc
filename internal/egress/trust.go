package egress

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"syscall"
)

const maxCABytes = 8 << 20

// authorities are the system's and the user's own.
type authorities struct {
	roots  *x509.CertPool // nil if the user named none
	unread error          // why a file that the user named added nothing
}

func loadAuthorities(o Options) (a authorities) {
	files := slices.Clone(o.CAFiles)
	if o.Getenv != nil {
		files = append(files, o.Getenv("SSL_CERT_FILE"), o.Getenv("NODE_EXTRA_CA_CERTS"))
	}
	for _, path := range files {
		if path == "" {
			continue
		}
		if a.roots == nil {
			if a.roots, _ = x509.SystemCertPool(); a.roots == nil { // a bare container has none
				a.roots = x509.NewCertPool()
			}
		}
		if err := addAuthorities(a.roots, path); err != nil && a.unread == nil {
			a.unread = err
		}
	}
	return a
}

func addAuthorities(roots *x509.CertPool, path string) error {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a pipe must not hang the request
	if err != nil {
		return err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxCABytes))
	if err != nil || roots.AppendCertsFromPEM(data) {
		return err
	}
	return fmt.Errorf("%s holds no PEM certificate (`openssl x509 -inform der` converts a binary one)", path)
}

// trusting adds the user's authorities to key, if req uses TLS. Only then are they read.
func (d *Dialer) trusting(key pool, req *http.Request) pool {
	via, _ := d.upstream(req.URL)
	if key.ca == "" && (req.URL.Scheme == "https" || via != nil && via.Scheme == "https") {
		key.roots = d.authorities().roots
	}
	return key
}

// explainTrust names a file of authorities that could not be used, where that may be why a certificate was refused.
func (d *Dialer) explainTrust(err error) error {
	if errors.As(err, new(*tls.CertificateVerificationError)) && d.authorities().unread != nil {
		return fmt.Errorf("%w; and a file of authorities was not used: %w", err, d.authorities().unread)
	}
	return err
}
