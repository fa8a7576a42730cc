package conversation

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host/gate"
	"ambit/internal/mcp"
	"ambit/internal/record/audit"
	"ambit/internal/text/hint"
)

// An MCPStatus is how one configured server stands. Its text is fit to show.
type MCPStatus struct {
	Name   string   `json:"name"`
	Status string   `json:"status"` // connected, failed, needs login, disabled or forbidden
	Target string   `json:"target"`
	Tools  []string `json:"tools"`
	Notes  []string `json:"notes,omitempty"`
}

// MCPStatus starts each server under the default agent's rules, with nobody to ask, and ends it again.
func (a *App) MCPStatus(ctx context.Context) ([]MCPStatus, error) {
	rules, err := NewRules(a.Config, a.opts.Getenv, nil)
	if err != nil {
		return nil, err
	}
	def, err := rules.Agent("")
	if err != nil {
		return nil, err
	}
	call := gate.Call{Session: transcript.NewID("ses"), Agent: def.Name, Policy: rules.Policy(def)}
	if slices.ContainsFunc(a.Config.MCP, config.MCPServer.Usable) {
		start, err := a.startRecord(call.Policy, false)
		if err != nil {
			return nil, err
		}
		if err := a.Log.Note(audit.Entry{Session: call.Session, Agent: call.Agent, Start: start}); err != nil {
			return nil, err
		}
	}
	m := a.startMCP(ctx, gate.New(gate.Options{Log: a.Log, Term: a.term, Resolver: a.dialer}), a.redactor, call)
	defer m.close()
	for _, server := range m.list {
		server.Await(ctx)
	}
	all := []MCPStatus{}
	for _, cfg := range a.Config.MCP {
		all = append(all, m.status(cfg))
	}
	return all, ctx.Err()
}

func (m *mcpServers) report(server *mcp.Server, line *MCPStatus) {
	status := server.Status()
	line.Status = "connected"
	if status.Err != nil {
		line.Status, line.Notes = "failed", []string{m.describe(status.Err)}
	}
	if errors.Is(status.Err, mcp.ErrLogin) {
		line.Status = "needs login"
	}
	tools, omitted := m.offer(server, status)
	for _, t := range tools {
		line.Tools = append(line.Tools, string(t.Permission))
	}
	for _, text := range omitted {
		line.Notes = append(line.Notes, m.safe("left out: "+text))
	}
	for _, text := range m.takeRefusals(server.Config.Name) {
		line.Notes = append(line.Notes, m.safe(text))
	}
}

func (a *App) mcpTokens() mcp.Tokens { return mcp.Tokens{Dir: a.Config.Places.Data} }

// MCPLogin runs login, whose ways to a person are set, for the server with that name.
func (a *App) MCPLogin(ctx context.Context, name string, login mcp.Login) error {
	i := slices.IndexFunc(a.Config.MCP, func(s config.MCPServer) bool { return s.Name == name })
	if i < 0 {
		return &hint.UsageError{Err: hint.With(fmt.Errorf("there is no MCP server %q", name), "`ambit mcp list` shows them.")}
	}
	switch cfg := a.Config.MCP[i]; {
	case cfg.Forbidden != "":
		return &hint.UsageError{Err: fmt.Errorf("the MCP server %q is forbidden by %s", name, cfg.Forbidden)}
	case cfg.Fault != "":
		return &hint.UsageError{Err: fmt.Errorf("the MCP server %q: %s", name, cfg.Fault)}
	case cfg.URL == "":
		return &hint.UsageError{Err: hint.With(fmt.Errorf("%q is not a remote server", name), `A local one gets its keys from "environment".`)}
	case cfg.OAuth.Off:
		return &hint.UsageError{Err: hint.With(fmt.Errorf("%q does not use OAuth", name), `Remove its "oauth": false, or its Authorization header.`)}
	default:
		login.Server, login.Tokens, login.Client = cfg, a.mcpTokens(), a.issuerClient(cfg)
		return login.Run(ctx)
	}
}

// issuerClient is for the addresses that a server names for its login.
func (a *App) issuerClient(cfg config.MCPServer) *http.Client {
	client := a.dialer.Client(egress.MCP)
	if client.Timeout = 30 * time.Second; offHost(cfg) {
		client.Transport = outward{client.Transport}
	}
	return client
}

// outward keeps a server on another host from pointing a login at this host's own services.
type outward struct{ next http.RoundTripper }

func (o outward) RoundTrip(req *http.Request) (*http.Response, error) {
	inward := fmt.Errorf("a server on another host may not send its login to %s", req.URL.Host)
	if target, err := egress.TargetOf(req.URL); err != nil || target.OnHost() {
		return nil, inward
	}
	return o.next.RoundTrip(req.WithContext(egress.Guarded(req.Context(), func(_ egress.Target, to netip.AddrPort, _ bool) error {
		if ip := to.Addr(); ip.IsLoopback() || ip.IsLinkLocalUnicast() || ip.IsUnspecified() {
			return inward
		}
		return nil
	})))
}

// mcpSecrets lists the servers' keys and tokens.
func mcpSecrets(cfg *config.Config) []string {
	values := mcp.Tokens{Dir: cfg.Places.Data}.Secrets()
	secret := func(name string) bool {
		name = strings.ToUpper(name)
		return slices.ContainsFunc([]string{"KEY", "TOKEN", "SECRET", "PASSWORD", "PASS", "_PAT"}, func(end string) bool { return strings.HasSuffix(name, end) })
	}
	for _, s := range cfg.MCP {
		values = append(append(values, s.OAuth.ClientSecret), urlSecrets(s.URL)...)
		for name, value := range s.Headers {
			if value = strings.TrimSpace(value); !describesClient(name) {
				values = append(values, value[strings.LastIndexByte(value, ' ')+1:]) // without "Bearer"
			}
		}
		for name, value := range s.Environment {
			if secret(name) {
				values = append(values, value)
			}
		}
		if u, err := url.Parse(s.URL); err == nil {
			for name, given := range u.Query() {
				if secret(name) {
					values = append(values, given...)
				}
			}
		}
	}
	return values
}
