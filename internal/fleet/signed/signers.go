package signed

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ambit/internal/policy"
	"ambit/internal/text/hint"
)

// Signers are the lines of an allowed_signers file, as ssh-keygen(1) describes it.
type Signers []signer

type signer struct {
	line          int
	principals    string // a list of patterns, as is namespaces
	namespaces    string
	authority     bool
	after, before time.Time
	key           ssh.PublicKey
}

// ParseSigners reads an allowed_signers file, which messages call name. A line that it cannot read is an error.
func ParseSigners(name string, data []byte) (Signers, error) {
	const form = "Each line is a name, any options, and a public key: ops@example.com ssh-ed25519 AAAA..."
	var signers Signers
	for i, line := range strings.Split(string(plain(data)), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		s, err := parseSigner(line)
		if err != nil {
			return nil, hint.With(fmt.Errorf("%s:%d: %w", name, i+1, err), form)
		}
		s.line = i + 1
		signers = append(signers, s)
	}
	if len(signers) == 0 {
		return nil, hint.With(fmt.Errorf("%s lists no key, so no policy can be verified", name), form)
	}
	return signers, nil
}

// plain gives text as UTF-8 with "\n" line ends.
func plain(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // what does not convert does not parse
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}

func parseSigner(line string) (signer, error) {
	s, quoted := signer{namespaces: "*"}, false
	end := strings.IndexFunc(line, func(r rune) bool {
		quoted = quoted != (r == '"')
		return !quoted && (r == ' ' || r == '\t')
	})
	if end < 0 {
		return s, errors.New("this line has no public key")
	}
	s.principals = strings.ReplaceAll(line[:end], `"`, "")
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line[end:]))
	if err != nil {
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
			return s, errors.New("this line lacks the signer's name before the key")
		}
		return s, errors.New("this line has no public key that can be read")
	}
	s.key = key
	seen := map[string]bool{}
	for _, option := range options {
		name, value, _ := strings.Cut(option, "=")
		if name = strings.ToLower(name); seen[name] {
			return s, fmt.Errorf("the option %s is given twice", name)
		}
		seen[name] = true
		if err := s.set(name, strings.Trim(value, `"`)); err != nil {
			return s, err
		}
	}
	return s, nil
}

func (s *signer) set(option, value string) (err error) {
	switch option {
	case "cert-authority":
		s.authority = true
	case "namespaces":
		s.namespaces = value
	case "valid-after":
		s.after, err = parseTime(value)
	case "valid-before":
		s.before, err = parseTime(value)
	default:
		err = fmt.Errorf("%.80q is not one of the options cert-authority, namespaces, valid-after and valid-before",
			option)
	}
	return err
}

func parseTime(text string) (time.Time, error) {
	const layout = "20060102150405"
	digits, zone := strings.ToUpper(text), time.Local
	for _, mark := range []string{"Z", "UTC"} {
		if rest, ok := strings.CutSuffix(digits, mark); ok {
			digits, zone = rest, time.UTC
		}
	}
	if n := len(digits); n == 8 || n == 12 || n == 14 {
		if t, err := time.ParseInLocation(layout[:n], digits, zone); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.80q is not a time of the form YYYYMMDD[HHMM[SS]][Z]", text)
}

// covers reports whether the line is about key: it lists it, or the authority that certified it.
func (s signer) covers(key ssh.PublicKey) bool {
	if s.authority {
		cert, ok := key.(*ssh.Certificate)
		if !ok {
			return false
		}
		key = cert.SignatureKey
	}
	return bytes.Equal(key.Marshal(), s.key.Marshal())
}

// admits says why a key that s covers may not sign a policy now, if so.
func (s signer) admits(key ssh.PublicKey, now time.Time) error {
	switch {
	case !listed(s.namespaces, Namespace):
		return fmt.Errorf("may not sign in the namespace %s", Namespace)
	case now.Before(s.after):
		return fmt.Errorf("is not valid until %s", s.after.Format(time.RFC3339))
	case !s.before.IsZero() && now.Truncate(time.Second).After(s.before):
		return fmt.Errorf("expired at %s", s.before.Format(time.RFC3339))
	case !s.authority:
		return nil
	}
	cert := key.(*ssh.Certificate)
	i := slices.IndexFunc(cert.ValidPrincipals, func(name string) bool { return listed(s.principals, name) })
	if i < 0 || cert.CertType != ssh.UserCert {
		return fmt.Errorf("has no user certificate for %s", s.principals)
	}
	checker := ssh.CertChecker{Clock: func() time.Time { return now },
		SupportedCriticalOptions: []string{"force-command", "verify-required"}}
	if err := checker.CheckCert(cert.ValidPrincipals[i], cert); err != nil {
		return fmt.Errorf("has a certificate that is not valid: %w", err)
	}
	return nil
}

// listed matches name against a pattern-list of ssh_config(5).
func listed(patterns, name string) (found bool) {
	for pattern := range strings.SplitSeq(patterns, ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if policy.Match(pattern, name) {
			if negated {
				return false
			}
			found = true
		}
	}
	return found
}
