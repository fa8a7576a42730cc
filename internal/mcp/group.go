package mcp

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/policy/effect"
	"ambit/internal/redact"
)

const (
	firstWait   = 4 * time.Second // from the start of the servers
	refreshWait = time.Second
	maxOffered  = 110 // with ambit's own, within the 128 tools that some providers accept
	maxRefusals = 8
	maxNotices  = 200
)

// GroupOptions make a Group.
type GroupOptions struct {
	Servers []config.MCPServer
	Dialer  *egress.Dialer
	Tokens  Tokens
	Secrets *redact.Redactor  // keeps secrets out of what is shown, and learns renewed tokens
	Notice  func(text string) // is told each problem that Refresh finds, once
}

// A Group is all the servers of one session.
type Group struct {
	opts    GroupOptions
	servers []*Server // the usable ones, once started
	began   time.Time

	mu       sync.Mutex
	refusals map[string][]string // by server, not yet told
	told     map[string]bool
}

// NewGroup starts nothing.
func NewGroup(opts GroupOptions) *Group {
	return &Group{opts: opts, refusals: map[string][]string{}, told: map[string]bool{}}
}

// Start brings the usable servers up in the background. Call it once, before the other methods.
func (g *Group) Start(ctx context.Context, launcher func(config.MCPServer) Launcher) {
	g.began = time.Now()
	for _, cfg := range g.opts.Servers {
		if !cfg.Usable() {
			continue
		}
		var client *http.Client
		if cfg.URL != "" {
			client = g.opts.Dialer.Client(egress.MCP)
			client.Transport = Bearer{
				Server: cfg, Tokens: g.opts.Tokens, Next: client.Transport,
				Issuer: IssuerClient(g.opts.Dialer, cfg), Renewed: g.opts.Secrets.Add,
			}
		}
		server := New(ctx, cfg, client)
		server.Start(launcher(cfg))
		g.servers = append(g.servers, server)
	}
}

// Await waits until each server is ready or has failed.
func (g *Group) Await(ctx context.Context) {
	for _, server := range g.servers {
		server.Await(ctx)
	}
}

// Close ends the servers.
func (g *Group) Close() {
	var all sync.WaitGroup
	for _, server := range g.servers {
		all.Go(server.Close)
	}
	all.Wait()
}

// Rules are what an agent's policy means for the servers.
type Rules struct {
	// ForbiddenBy names what forbids a server, or is "". A signed policy can do that at any time.
	ForbiddenBy func(server string) string
	// DeniesAll reports a tool that the model is not offered.
	DeniesAll func(effect.Permission) bool
	// Launcher, if set, starts a local server again if it runs under other rules.
	Launcher func(config.MCPServer) Launcher
}

// A ServerTool is a tool with the server that has it.
type ServerTool struct {
	Tool
	Server *Server
}

// Refresh returns the servers' tools for an agent's next step, in a stable order. It waits only briefly.
// Denied tools come last. They are never offered, but a call of one is then refused by its rule.
func (g *Group) Refresh(ctx context.Context, rules Rules) []ServerTool {
	if len(g.opts.Servers) == 0 {
		return nil
	}
	g.enforce(ctx, rules)
	listing, cancel := context.WithTimeout(ctx, refreshWait)
	defer cancel()
	var tools, denied []ServerTool
	for _, server := range g.servers {
		if server.Closed() {
			continue
		}
		server.Refresh(listing)
		name, status := server.Config.Name, server.Status()
		g.tellProblems(name, status)
		usable, omitted := g.usableTools(name, status)
		surplus := 0
		for _, t := range usable {
			switch {
			case rules.DeniesAll(t.Permission):
				denied = append(denied, ServerTool{t, server})
			case len(tools) < maxOffered:
				tools = append(tools, ServerTool{t, server})
			default:
				surplus++
			}
		}
		if surplus > 0 {
			const tooMany = "%d, past the limit of %d for all servers; deny those that are not needed"
			omitted = append(omitted, fmt.Sprintf(tooMany, surplus, maxOffered))
		}
		if len(omitted) > 0 {
			g.tell(name, "tools left out: "+strings.Join(omitted, "; "))
		}
	}
	return append(tools, denied...)
}

// enforce ends the servers that are now forbidden, and brings the others under the rules.
func (g *Group) enforce(ctx context.Context, rules Rules) {
	for _, cfg := range g.opts.Servers {
		if cfg.Fault != "" {
			g.tell(cfg.Name, cfg.Fault)
		}
	}
	starting, cancel := context.WithDeadline(ctx, g.began.Add(firstWait))
	defer cancel()
	for _, server := range g.servers {
		if by := rules.ForbiddenBy(server.Config.Name); by != "" {
			server.Close()
			g.tell(server.Config.Name, "it is now forbidden by "+by)
		} else if rules.Launcher != nil {
			server.Start(rules.Launcher(server.Config))
		}
		server.Await(starting)
	}
}

// usableTools returns the tools that a server may offer, and says which it may not.
func (g *Group) usableTools(server string, status Status) (tools []Tool, omitted []string) {
	omitted = slices.Clone(status.Omitted)
	for _, t := range status.Tools {
		if why := Clash(t, server, g.opts.Servers); why == "" {
			tools = append(tools, t)
		} else {
			omitted = append(omitted, t.Name+": "+why)
		}
	}
	return tools, omitted
}
