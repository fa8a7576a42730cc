package mcp

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/text/hint"
)

// LoginServer finds the server with that name, or says why nobody can log in to it.
func LoginServer(all []config.MCPServer, name string) (config.MCPServer, error) {
	i := slices.IndexFunc(all, func(s config.MCPServer) bool { return s.Name == name })
	var err error
	switch {
	case i < 0:
		err = hint.With(fmt.Errorf("there is no MCP server %q", name), "`ambit mcp list` shows them.")
	case all[i].Forbidden != "":
		err = fmt.Errorf("the MCP server %q is forbidden by %s", name, all[i].Forbidden)
	case all[i].Fault != "":
		err = fmt.Errorf("the MCP server %q: %s", name, all[i].Fault)
	case all[i].URL == "":
		err = hint.With(fmt.Errorf("%q is not a remote server", name), `A local one gets its keys from "environment".`)
	case all[i].OAuth.Off:
		err = hint.With(fmt.Errorf("%q does not use OAuth", name),
			`Remove its "oauth": false, or its Authorization header.`)
	default:
		return all[i], nil
	}
	return config.MCPServer{}, hint.Usage(err)
}

// OffHost reports whether what is sent to a server leaves this host.
func OffHost(cfg config.MCPServer) bool {
	if cfg.URL == "" {
		return false
	}
	u, err := url.Parse(cfg.URL)
	if err != nil {
		return true
	}
	target, err := egress.TargetOf(u)
	return err != nil || !target.OnHost()
}

// IssuerClient is for the addresses that a server names for its login.
func IssuerClient(dialer *egress.Dialer, cfg config.MCPServer) *http.Client {
	client := dialer.Client(egress.MCP)
	client.Timeout = 30 * time.Second
	if OffHost(cfg) {
		client.Transport = offHostOnly{client.Transport}
	}
	return client
}

// offHostOnly keeps a server on another host from pointing a login at this host's own services.
type offHostOnly struct{ next http.RoundTripper }

func (o offHostOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	refusal := fmt.Errorf("a server on another host may not send its login to %s", req.URL.Host)
	if target, err := egress.TargetOf(req.URL); err != nil || target.OnHost() {
		return nil, refusal
	}
	ctx := egress.Guarded(req.Context(), func(_ egress.Target, to netip.AddrPort, _ bool) error {
		if ip := to.Addr(); ip.IsLoopback() || ip.IsLinkLocalUnicast() || ip.IsUnspecified() {
			return refusal
		}
		return nil
	})
	return o.next.RoundTrip(req.WithContext(ctx))
}
