package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"time"

	"golang.org/x/oauth2"

	"ambit/internal/config"
	"ambit/internal/host/files/private"
	"ambit/internal/text/hint"
)

// TokenFile is in the data folder.
const TokenFile = "mcp-auth.json"

const refreshTimeout = 20 * time.Second

// ErrLogin says that a server wants credentials that ambit lacks.
var ErrLogin = errors.New("it needs a login")

// A login is the result of one `mcp auth`. It is valid only for that name at that address.
type login struct {
	Name         string           `json:"name"`
	URL          string           `json:"url"`
	Resource     string           `json:"resource"`
	TokenURL     string           `json:"tokenURL"`
	Style        oauth2.AuthStyle `json:"authStyle"`
	ClientID     string           `json:"clientID"`
	ClientSecret string           `json:"clientSecret,omitempty"`
	Access       string           `json:"access"`
	Refresh      string           `json:"refresh,omitempty"`
	Expiry       time.Time        `json:"expiry,omitzero"`
}

// Tokens is the store of logins in a data folder.
type Tokens struct{ Dir string }

func (t Tokens) path() string { return t.Dir + "/" + TokenFile }

func (t Tokens) read() (all []login, err error) {
	data, err := os.ReadFile(t.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &all)
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("reading %s: %w", t.path(), err),
			"Remove the file, and log in again with `ambit mcp auth`.")
	}
	return all, nil
}

func find(all []login, s config.MCPServer) *login {
	for i := range all {
		if all[i].Name == s.Name && all[i].URL == s.URL {
			return &all[i]
		}
	}
	return nil
}

// change holds a lock throughout, because a refresh token may be good for one use only.
func (t Tokens) change(edit func([]login) ([]login, error)) error {
	if err := private.Mkdir(t.Dir); err != nil {
		return err
	}
	lock, err := private.Exclusive(t.path()+".lock", private.LockTimeout)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	all, err := t.read()
	if err != nil {
		return err
	}
	if all, err = edit(all); err != nil {
		return err
	}
	data, err := json.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	f, err := private.Open(t.path()+".new", os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return os.Rename(t.path()+".new", t.path())
}

// Logout forgets the logins under a name, and reports whether there were any.
func (t Tokens) Logout(name string) (found bool, err error) {
	err = t.change(func(all []login) (kept []login, _ error) {
		for _, l := range all {
			if l.Name != name {
				kept = append(kept, l)
			}
		}
		found = len(kept) < len(all)
		return kept, nil
	})
	return found, err
}

// Secrets lists the stored values that must not be shown.
func (t Tokens) Secrets() (values []string) {
	all, _ := t.read() // a server that needs them reports it
	for _, l := range all {
		values = append(values, l.Access, l.Refresh, l.ClientSecret)
	}
	return values
}

// A Bearer adds a server's token to the requests for it, and renews the token.
type Bearer struct {
	Server  config.MCPServer
	Tokens  Tokens
	Next    http.RoundTripper
	Issuer  *http.Client    // for the authorisation server, which gets none of the server's headers
	Renewed func(...string) // told each token, to keep it secret
}

// RoundTrip implements http.RoundTripper. A request is repeated only after a 401, which had no effect.
func (b Bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	var l *login
	if !b.Server.OAuth.Off {
		all, err := b.Tokens.read()
		if err != nil {
			return nil, err
		}
		l = find(all, b.Server)
	}
	renew := l != nil && l.Refresh != "" && !l.Expiry.IsZero() && time.Until(l.Expiry) < 10*time.Second
	for {
		var err error
		if renew {
			if l, err = b.renew(req.Context(), l.Access); err != nil {
				return nil, err
			}
		}
		try := req.Clone(req.Context())
		if l != nil {
			b.Renewed(l.Access, l.Refresh)
			try.Header.Set("Authorization", "Bearer "+l.Access)
		}
		if req.GetBody != nil {
			if try.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
		resp, err := b.Next.RoundTrip(try)
		if err != nil || resp.StatusCode != http.StatusUnauthorized {
			return resp, err
		}
		_ = resp.Body.Close()
		if renew || l == nil || l.Refresh == "" {
			return nil, b.unauthorised()
		}
		renew = true
	}
}

func (b Bearer) unauthorised() error {
	if b.Server.OAuth.Off {
		return hint.With(fmt.Errorf("%w: it answered 401", ErrLogin),
			`Check its "headers", and that the variables they name are set.`)
	}
	return hint.Withf(ErrLogin, "Run: ambit mcp auth %q", b.Server.Name)
}

func (b Bearer) renew(ctx context.Context, spent string) (l *login, err error) {
	// An interrupt must not lose a token that has already replaced the stored one.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshTimeout)
	defer cancel()
	err = b.Tokens.change(func(all []login) ([]login, error) {
		if l = find(all, b.Server); l == nil {
			return nil, b.unauthorised()
		}
		if l.Access != spent { // another session was first
			return all, nil
		}
		client := oauth2.Config{
			ClientID: l.ClientID, ClientSecret: l.ClientSecret,
			Endpoint: oauth2.Endpoint{TokenURL: l.TokenURL, AuthStyle: l.Style},
		}
		// Exchange, unlike a TokenSource, can name the resource, as MCP requires.
		token, err := client.Exchange(context.WithValue(ctx, oauth2.HTTPClient, b.Issuer), "",
			oauth2.SetAuthURLParam("grant_type", "refresh_token"), oauth2.SetAuthURLParam("refresh_token", l.Refresh),
			oauth2.SetAuthURLParam("resource", l.Resource))
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.Response.StatusCode < 500 {
			return nil, b.unauthorised()
		}
		if err != nil {
			return nil, fmt.Errorf("renewing its token: %w", err)
		}
		l.Access, l.Refresh, l.Expiry = token.AccessToken, token.RefreshToken, token.Expiry
		return all, nil
	})
	return l, err
}
