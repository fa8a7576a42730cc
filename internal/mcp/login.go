package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"ambit/internal/config"
	"ambit/internal/text/hint"
)

const (
	// A client that was registered by hand for opencode has this callback.
	usualPort = 19876
	usualPath = "/mcp/oauth/callback"

	loginTimeout = 10 * time.Minute
)

// A Login is one run of OAuth's authorisation code flow, with PKCE.
type Login struct {
	Server config.MCPServer
	Tokens Tokens
	Client *http.Client
	Show   func(address string) // the page for a person to open
	// Pasted delivers the address at which the person's browser ended, for when it cannot reach this host.
	Pasted <-chan string
	Wrong  func(why string) // It is called when a pasted line is not that address.
}

// Run logs in, and stores the tokens.
func (g Login) Run(ctx context.Context) error {
	tooLate := fmt.Errorf("the login was not finished within %v", loginTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, loginTimeout, tooLate)
	defer cancel()
	redirect, listener, err := g.listen()
	if err != nil {
		return err
	}
	if listener != nil {
		defer listener.Close()
	}
	earned := login{Name: g.Server.Name, URL: g.Server.URL}
	setup := &auth.AuthorizationCodeHandlerConfig{
		RedirectURL: redirect, Client: g.Client, RequestRefreshToken: true, AcceptUnadvertisedIss: true,
		AuthorizationCodeFetcher: func(
			ctx context.Context, args *auth.AuthorizationArgs,
		) (*auth.AuthorizationResult, error) {
			page, err := url.Parse(args.URL)
			if err != nil {
				return nil, err
			}
			earned.Resource = page.Query().Get("resource")
			return g.await(ctx, page, listener)
		},
		NewTokenSource: func(
			_ context.Context, client *oauth2.Config, token *oauth2.Token,
		) (oauth2.TokenSource, error) {
			earned.ClientID, earned.ClientSecret = client.ClientID, client.ClientSecret
			earned.TokenURL, earned.Style = client.Endpoint.TokenURL, client.Endpoint.AuthStyle
			earned.Access, earned.Refresh, earned.Expiry = token.AccessToken, token.RefreshToken, token.Expiry
			return oauth2.StaticTokenSource(token), nil
		},
	}
	g.identify(setup)
	handler, err := auth.NewAuthorizationCodeHandler(setup)
	if err != nil {
		return err
	}
	req, resp, err := g.challenge(ctx)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err := handler.Authorize(ctx, req, resp); err != nil {
		return err
	}
	return g.Tokens.change(func(all []login) ([]login, error) {
		if old := find(all, g.Server); old != nil {
			*old = earned
			return all, nil
		}
		return append(all, earned), nil
	})
}

func (g Login) identify(setup *auth.AuthorizationCodeHandlerConfig) {
	o := g.Server.OAuth
	if o.Scope != "" {
		setup.ScopeFilter = func([]string) []string { return strings.Fields(o.Scope) }
	}
	if o.ClientID == "" {
		metadata := &oauthex.ClientRegistrationMetadata{
			ClientName: "ambit", RedirectURIs: []string{setup.RedirectURL},
			TokenEndpointAuthMethod: "none", Scope: o.Scope,
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		}
		setup.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: metadata}
		return
	}
	setup.PreregisteredClient = &oauthex.ClientCredentials{ClientID: o.ClientID}
	if o.ClientSecret != "" {
		setup.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: o.ClientSecret}
	}
}

// challenge asks with no token, for the header that says where to log in.
func (g Login) challenge(ctx context.Context) (req *http.Request, resp *http.Response, err error) {
	for _, try := range [][2]string{
		{http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"ping"}`}, {http.MethodGet, ""},
	} {
		if req, err = http.NewRequestWithContext(ctx, try[0], g.Server.URL, strings.NewReader(try[1])); err != nil {
			return nil, nil, err
		}
		for name, value := range g.Server.Headers {
			req.Header.Set(name, strings.TrimSpace(value))
		}
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Accept", "application/json, text/event-stream")
		if resp, err = g.Client.Do(req); err != nil {
			return nil, nil, errors.Unwrap(err) // without the URL, which may hold a key
		}
		if _ = resp.Body.Close(); resp.StatusCode == http.StatusUnauthorized {
			break
		}
	}
	return req, &http.Response{StatusCode: http.StatusUnauthorized, Header: resp.Header, Body: http.NoBody}, nil
}

// listen opens the callback. Where a fixed port is taken, or the address is not this host's, pasting still works.
func (g Login) listen() (redirect string, listener net.Listener, err error) {
	o := g.Server.OAuth
	port := o.Port
	if port == 0 && o.ClientID != "" {
		port = usualPort
	}
	if o.Redirect != "" {
		u, err := url.Parse(o.Redirect)
		if err != nil {
			return "", nil, fmt.Errorf("its redirect address: %w", err)
		}
		if port, _ = strconv.Atoi(u.Port()); port == 0 || u.Hostname() != "127.0.0.1" && u.Hostname() != "localhost" {
			return o.Redirect, nil, nil
		}
	}
	listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil && port == 0 {
		return "", nil, err
	}
	address := "127.0.0.1:" + strconv.Itoa(port)
	if listener != nil {
		address = listener.Addr().String()
	}
	return cmp.Or(o.Redirect, "http://"+address+usualPath), listener, nil
}

// await takes the first answer, by callback or by paste, that has the page's state.
func (g Login) await(ctx context.Context, page *url.URL, listener net.Listener) (*auth.AuthorizationResult, error) {
	ours := func(q url.Values) bool { return q.Get("state") == page.Query().Get("state") }
	answers := make(chan url.Values, 1)
	offer := func(q url.Values) {
		select {
		case answers <- q:
		default:
		}
	}
	if listener != nil {
		server := &http.Server{ReadHeaderTimeout: 10 * time.Second,
			Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !ours(r.URL.Query()) {
					http.Error(w, "This is not the login that ambit is waiting for.", http.StatusBadRequest)
					return
				}
				_, _ = io.WriteString(w, "ambit has the answer. You can close this page.\n")
				offer(r.URL.Query())
			})}
		go func() { _ = server.Serve(listener) }()
		defer func() { _ = within(ctx, time.Second, func() error { return server.Shutdown(ctx) }) }()
	}
	g.Show(page.String())
	for pasted := g.Pasted; ; {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case line, open := <-pasted:
			line, _, _ = strings.Cut(strings.Trim(line, " \t\r\n'\"<>"), "#")
			q, _ := url.ParseQuery(line[strings.IndexByte(line, '?')+1:])
			switch {
			case !open:
				pasted = nil
			case ours(q):
				offer(q)
			case line != "":
				g.Wrong("That is not this login's address. Paste all of it, with its code= and state=.")
			}
		case q := <-answers:
			if q.Get("code") == "" {
				reason := strings.TrimSpace(q.Get("error") + " " + q.Get("error_description"))
				err := fmt.Errorf("the login was refused: %.200q", reason)
				return nil, hint.With(err, "Try again, and grant the access.")
			}
			return &auth.AuthorizationResult{Code: q.Get("code"), State: q.Get("state"), Iss: q.Get("iss")}, nil
		}
	}
}
