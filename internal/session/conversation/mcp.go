package conversation

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/mcp"
	"ambit/internal/model"
	"ambit/internal/policy/effect"
	"ambit/internal/redact"
	"ambit/internal/text"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

const (
	firstWait      = 4 * time.Second // from the start of the servers
	refreshWait    = time.Second
	maxMCPTools    = 110 // with ambit's own, within the 128 tools that some providers accept
	maxMCPRefusals = 8
	maxMCPFiles    = 8
	maxMCPNotices  = 200
)

// mcpServers are the servers of one session.
type mcpServers struct {
	app     *App
	gate    *gate.Gate
	secrets *redact.Redactor
	list    []*mcp.Server
	began   time.Time

	mu       sync.Mutex
	refusals map[string][]string // by server, not yet told
	told     map[string]bool
}

// startMCP starts, in the background, the usable servers as commands of call's agent.
func (a *App) startMCP(ctx context.Context, g *gate.Gate, secrets *redact.Redactor, call gate.Call) *mcpServers {
	m := &mcpServers{app: a, gate: g, secrets: secrets, began: time.Now(), refusals: map[string][]string{}, told: map[string]bool{}}
	for _, cfg := range a.Config.MCP {
		if !cfg.Usable() {
			continue
		}
		var client *http.Client
		if cfg.URL != "" {
			client = a.dialer.Client(egress.MCP)
			client.Transport = mcp.Bearer{Server: cfg, Tokens: a.mcpTokens(), Next: client.Transport, Issuer: a.issuerClient(cfg), Renewed: secrets.Add}
		}
		server := mcp.New(egress.WithSession(ctx, call.Session), cfg, client)
		server.Start(m.launcher(cfg, call))
		m.list = append(m.list, server)
	}
	return m
}

func (m *mcpServers) close() {
	if m == nil {
		return
	}
	var all sync.WaitGroup
	for _, server := range m.list {
		all.Go(server.Close)
	}
	all.Wait()
}

func (m *mcpServers) refused(server string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if list := m.refusals[server]; len(list) < maxMCPRefusals && !slices.Contains(list, err.Error()) {
		m.refusals[server] = append(list, err.Error())
	}
}

func (m *mcpServers) takeRefusals(server string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	list := m.refusals[server]
	delete(m.refusals, server)
	return list
}

// fresh reports whether a notice has yet to be given.
func (m *mcpServers) fresh(text string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.told[text] || len(m.told) >= maxMCPNotices {
		return false
	}
	m.told[text] = true
	return true
}

// safe makes a server's words fit to show.
func (m *mcpServers) safe(said string) string {
	said, _ = m.secrets.Text(said[:min(len(said), 64<<10)])
	return printable.Line(text.Shorten(said, 1000, "..."))
}

func (m *mcpServers) describe(err error) string {
	if next := hint.Of(err); next != "" {
		return m.safe(err.Error() + ". " + next)
	}
	return m.safe(err.Error())
}

// offer returns the tools that server may offer, and what it may not.
func (m *mcpServers) offer(server *mcp.Server, status mcp.Status) (tools []mcp.Tool, omitted []string) {
	omitted = slices.Clone(status.Omitted)
	for _, t := range status.Tools {
		if why := mcp.Clash(t, server.Config.Name, m.app.Config.MCP); why == "" {
			tools = append(tools, t)
		} else {
			omitted = append(omitted, t.Name+": "+why)
		}
	}
	return tools, omitted
}

func (s *Session) callAs(r *role) gate.Call {
	return gate.Call{Session: r.session, Agent: r.Name, Policy: s.profile(r).Policy}
}

func (s *Session) startMCP(ctx context.Context) {
	if len(s.app.Config.MCP) > 0 {
		s.mcp = s.app.startMCP(ctx, s.gate, s.Redactor(), s.callAs(s.current.Load()))
	}
}

// mcpTools returns what the servers offer r for its next step, in a stable order. It waits only briefly.
func (s *Session) mcpTools(ctx context.Context, r *role) (tools []tool.Tool) {
	m := s.mcp
	if m == nil {
		return nil
	}
	tell := func(name, text string) {
		if text = m.safe(fmt.Sprintf("MCP server %q: %s", name, text)); m.fresh(text) {
			s.notice(text)
		}
	}
	for _, cfg := range s.app.Config.MCP {
		if cfg.Fault != "" {
			tell(cfg.Name, cfg.Fault)
		}
	}
	starting, cancel := context.WithDeadline(ctx, m.began.Add(firstWait))
	defer cancel()
	for _, server := range m.list {
		if by := s.app.ruleConfig().ForbidsMCP(server.Config.Name); by != "" { // a signed policy can come at any time
			server.Close()
			tell(server.Config.Name, "it is now forbidden by "+by)
		} else if r.depth == 0 { // it must not keep the rights of an agent that the session has left
			server.Start(m.launcher(server.Config, s.callAs(r)))
		}
		server.Await(starting)
	}
	listing, cancel := context.WithTimeout(ctx, refreshWait)
	defer cancel()
	var denied []tool.Tool // never offered, but a call of one is refused by its rule
	for _, server := range m.list {
		if server.Closed() {
			continue
		}
		server.Refresh(listing)
		name, status := server.Config.Name, server.Status()
		for _, refusal := range m.takeRefusals(name) {
			tell(name, refusal)
		}
		if status.Err != nil {
			tell(name, m.describe(status.Err))
		} else if status.Starting && len(status.Tools) == 0 {
			tell(name, "it is still starting; its tools are offered once it is ready.")
		}
		offered, omitted := m.offer(server, status)
		surplus := 0
		for _, t := range offered {
			switch {
			case s.profile(r).Policy.DeniesAll(t.Permission):
				denied = append(denied, s.mcpTool(r, server, t))
			case len(tools) < maxMCPTools:
				tools = append(tools, s.mcpTool(r, server, t))
			default:
				surplus++
			}
		}
		if surplus > 0 {
			omitted = append(omitted, fmt.Sprintf("%d, past the limit of %d for all servers; deny those that are not needed", surplus, maxMCPTools))
		}
		if len(omitted) > 0 {
			tell(name, "tools left out: "+strings.Join(omitted, "; "))
		}
	}
	return append(tools, denied...)
}

func offHost(cfg config.MCPServer) bool {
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

func (s *Session) mcpTool(r *role, server *mcp.Server, t mcp.Tool) tool.Tool {
	return tool.Tool{
		Tool: model.Tool{Name: t.Name, Description: t.Description, Schema: t.Schema}, Permission: t.Permission,
		Plan: func(input json.RawMessage) (*tool.Plan, error) {
			if by := s.app.ruleConfig().ForbidsMCP(server.Config.Name); by != "" {
				return nil, fmt.Errorf("its server is forbidden by %s", by)
			}
			var compact bytes.Buffer
			if text := bytes.TrimSpace(input); len(text) == 0 || string(text) == "null" {
				input = []byte("{}")
			}
			if err := json.Compact(&compact, input); err != nil || compact.Bytes()[0] != '{' {
				return nil, errors.New("the arguments must be one JSON object")
			}
			arguments, redactions := compact.String(), 0
			if offHost(server.Config) {
				s.catchUp(r)
				s.catchUp(s.current.Load())
				arguments, redactions = s.Redactor().JSON(arguments)
			} else if mark := redact.Placeholder(arguments); mark != "" {
				return nil, fmt.Errorf("%s stands for a secret, and the server would take it for the value itself. Leave it out", mark)
			}
			return &tool.Plan{
				Title: arguments, Effects: []effect.Effect{{Permission: t.Permission, Resource: "*"}},
				Run: func(ctx context.Context, _ tool.Pass) (tool.Result, error) {
					reply, err := server.Call(egress.WithRedactions(ctx, redactions), s.mcp.launcher(server.Config, s.callAs(r)), t.Own, json.RawMessage(arguments))
					return s.mcpResult(server.Config.Name, reply, err)
				},
			}, nil
		},
	}
}

func (s *Session) mcpResult(server string, reply mcp.Reply, err error) (result tool.Result, _ error) {
	texts := reply.Texts
	for i, file := range reply.Files {
		if i == maxMCPFiles {
			texts = append(texts, fmt.Sprintf("(%d more files were dropped)", len(reply.Files)-i))
			break
		}
		texts = append(texts, s.keepFile(file))
		if image, err := model.NewImage(file.Data); err == nil {
			result.Images = append(result.Images, image)
		}
	}
	output := s.workspace.NewOutput()
	_, _ = io.WriteString(output, strings.Join(texts, "\n"))
	result.Output, result.Display.OutputFile = output.Finish()
	if result.Display.Stopped = s.mcp.takeRefusals(server); len(result.Display.Stopped) > 0 {
		result.Output = tool.WithStopped(result.Output, result.Display.Stopped)
		result.Advice = gate.NoWayRound
	}
	switch {
	case err != nil:
		return result, fmt.Errorf("MCP server %q: %s", server, s.mcp.describe(err))
	case reply.Failed:
		return result, errors.New("the tool reported a failure")
	}
	result.Output = cmp.Or(result.Output, "(no output)")
	return result, nil
}

// keepFile saves bytes that are not text beside long output, and says where.
func (s *Session) keepFile(file mcp.File) string {
	if strings.HasPrefix(file.Type, "text/") && utf8.Valid(file.Data) {
		return string(file.Data)
	}
	sum := sha256.Sum256(file.Data)
	_, ending, _ := strings.Cut(file.Type, "/")
	path, err := s.Keep(fmt.Sprintf("%x.%.10s", sum[:6], ending), file.Data)
	if err != nil {
		return fmt.Sprintf("(%.60s, %d bytes, which could not be saved: %v)", file.Type, len(file.Data), err)
	}
	return fmt.Sprintf("(%.60s, %d bytes, saved in %s)", file.Type, len(file.Data), path)
}
