package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/egress"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/text/hint"
)

// pendingFile holds the credential until the hub has answered, so that a lost reply does not waste the token.
const pendingFile = "pending.json"

// ParseURL reads a hub's address as typed. Its errors never quote an address that could hold a secret.
func ParseURL(text string) (string, error) {
	const next = "Give the hub's address, such as https://hub.example.com."
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return "", hint.With(errors.New("the hub's address is not an https:// URL"), next)
	case u.User != nil || u.RawQuery != "" || u.Fragment != "" || strings.Contains(text, hubapi.TokenPrefix):
		return "", hint.With(errors.New("the hub's address cannot hold a user, a query or a token"), next)
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme == "http" && !ip.IsLoopback() && !strings.EqualFold(u.Hostname(), "localhost") {
		return "", hint.With(
			fmt.Errorf("plain http is for loopback only: anyone on the way to %s could take the credential", u.Host),
			"Use https://, with --ca FILE for a private authority.")
	}
	return u.Scheme + "://" + u.Host + strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/v1"), nil
}

// Enrol spends a token. The caller sets the URL, CA and Name of e.
func Enrol(
	ctx context.Context, places config.Places, dialer *egress.Dialer, e config.Enrolment, token string,
) (*Client, error) {
	data := places.HubData()
	var pending config.Enrolment
	if config.ReadHubFile(data, pendingFile, &pending) == nil &&
		pending.URL == e.URL && hubapi.IsCredential(pending.Credential) {
		e.Credential = pending.Credential
	} else {
		e.Credential = hubapi.NewCredential()
	}
	if err := edit.WriteHubFile(data, pendingFile, e); err != nil {
		return nil, err
	}
	c := newClient(e, places, dialer)
	body, err := json.Marshal(hubapi.Enrolment{Token: token, Credential: e.Credential, Name: e.Name})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	req, err := c.NewRequest(ctx, http.MethodPost, hubapi.PathEnrol, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	host, err := call[hubapi.Host](c.send, req)
	if err != nil {
		return nil, err
	}
	if host.ID == "" {
		return nil, hint.With(fmt.Errorf("%s did not answer as a hub does", e.URL), "Check the address.")
	}
	c.ID, c.Name, c.Group = host.ID, host.Name, host.Group
	if err := edit.WriteHubFile(data, config.EnrolmentFile, c.Enrolment); err != nil {
		return nil, err
	}
	return c, remove(data, pendingFile, progressFile)
}

// Leave forgets the hub and the credential. The hub's policy stays in force, so that nobody can escape it by leaving.
func Leave(data string) error { return remove(data, config.EnrolmentFile, pendingFile, progressFile) }

func remove(data string, names ...string) error {
	for _, name := range names {
		if err := os.Remove(config.HubFile(data, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
