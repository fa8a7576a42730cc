package host

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"net/url"

	"ambit/internal/egress"
	"ambit/internal/host/tool"
	"ambit/internal/redact"
)

var errSecretURL = errors.New("the URL holds a secret or a placeholder for one, " +
	"and webfetch carries neither off this host. Fetch it without")

// webFetch is the tool, refusing a URL that would carry a secret away.
func (a *Agent) webFetch() tool.Tool {
	s := a.session
	guarded := *s.machine.Dialer.Client(egress.WebFetch)
	guarded.Transport = redirectCheck{s.Redactor(), guarded.Transport}
	t := s.workspace.WebFetch(&guarded)
	plan := t.Plan
	t.Plan = func(arguments json.RawMessage) (*tool.Plan, error) {
		p, err := plan(arguments)
		if err != nil {
			return nil, err
		}
		u, err := url.Parse(p.Title)
		if err != nil {
			return nil, err
		}
		a.conversation.LearnSecrets()
		if carries(u, func(text string) bool { return redact.Placeholder(text) != "" || s.Redactor().Holds(text) }) {
			return nil, errSecretURL
		}
		if err := a.conversation.AdmitFetch(u); err != nil {
			return nil, err
		}
		return p, nil
	}
	return t
}

// carries reports whether u leads off this host with something that holds finds.
func carries(u *url.URL, holds func(string) bool) bool {
	ip, err := netip.ParseAddr(u.Hostname())
	if u.Hostname() == "localhost" || err == nil && egress.OnHost(ip.String()) {
		return false
	}
	plain, _ := url.PathUnescape(u.String())
	return holds(u.String()) || holds(plain)
}

// redirectCheck refuses a redirect that carries a secret that is already known.
// A token that a server makes for its own redirect is none of ours.
type redirectCheck struct {
	secrets *redact.Redactor
	next    http.RoundTripper
}

func (c redirectCheck) RoundTrip(req *http.Request) (*http.Response, error) {
	if carries(req.URL, c.secrets.Knows) {
		return nil, errSecretURL
	}
	return c.next.RoundTrip(req)
}
