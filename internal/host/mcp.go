package host

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/mcp"
	"ambit/internal/model"
	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
	"ambit/internal/redact"
)

const maxMCPFiles = 8 // of one reply

func (m *Machine) mcpTokens() mcp.Tokens { return mcp.Tokens{Dir: m.Config().Places.Data} }

func (m *Machine) newServers(secrets *redact.Redactor, notice func(string)) *mcp.Group {
	return mcp.NewGroup(mcp.GroupOptions{
		Servers: m.Config().MCP, Dialer: m.Dialer, Tokens: m.mcpTokens(), Secrets: secrets, Notice: notice,
	})
}

// MCPLogin runs login, whose ways to a person are set, for the server with that name.
func (m *Machine) MCPLogin(ctx context.Context, name string, login mcp.Login) error {
	cfg, err := mcp.LoginServer(m.Config().MCP, name)
	if err != nil {
		return err
	}
	login.Server, login.Tokens, login.Client = cfg, m.mcpTokens(), mcp.IssuerClient(m.Dialer, cfg)
	return login.Run(ctx)
}

// MCPStatus starts each server under the default agent's rules, with nobody to ask, and ends it again.
func (m *Machine) MCPStatus(ctx context.Context) ([]mcp.Report, error) {
	call, err := m.callWithoutModel("", SessionRules{})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(m.Config().MCP, config.MCPServer.Usable) {
		if err := m.noteStart(call, audit.Start{}); err != nil {
			return nil, err
		}
	}
	servers := m.newServers(m.Redactor, func(string) {}) // the reports tell of every problem
	defer servers.Close()
	starter := serverStarter{machine: m, gate: m.newGate(gate.Options{}), servers: servers, call: call}
	servers.Start(egress.WithSession(ctx, call.Session), starter.launcher)
	servers.Await(ctx)
	all := []mcp.Report{}
	for _, cfg := range m.Config().MCP {
		all = append(all, servers.Report(cfg))
	}
	return all, ctx.Err()
}

// MCPStatus says how the session's own servers stand now. It starts none, and waits for none.
func (s *Session) MCPStatus() (all []mcp.Report) {
	cfg := s.machine.Config()
	for _, server := range cfg.MCP {
		server.Forbidden = cmp.Or(cfg.ForbidsMCP(server.Name), server.Forbidden)
		all = append(all, s.servers.Report(server))
	}
	return all
}

// StartMCP starts the session's servers in the background, as commands of this agent. Call it once in a session.
func (a *Agent) StartMCP(ctx context.Context) {
	a.session.servers.Start(egress.WithSession(ctx, a.role.Conversation), a.launcher)
}

func (a *Agent) launcher(cfg config.MCPServer) mcp.Launcher {
	s := a.session
	return serverStarter{machine: s.machine, gate: s.gate, servers: s.servers, call: a.caller()}.launcher(cfg)
}

// mcpTools returns what the servers have for the agent's next step.
func (a *Agent) mcpTools(ctx context.Context) (tools []tool.Tool) {
	rules := mcp.Rules{
		ForbiddenBy: func(server string) string { return a.session.machine.Config().ForbidsMCP(server) },
		DeniesAll:   func(permission effect.Permission) bool { return a.Policy().DeniesAll(permission) },
	}
	if !a.offer.Subagent { // a server must not keep the rights of an agent that the session has left
		rules.Launcher = a.launcher
	}
	for _, t := range a.session.servers.Refresh(ctx, rules) {
		tools = append(tools, tool.Tool{
			Tool:       model.Tool{Name: t.Name, Description: t.Description, Schema: t.Schema},
			Permission: t.Permission,
			Plan:       func(input json.RawMessage) (*tool.Plan, error) { return a.planMCP(t, input) },
		})
	}
	return tools
}

func (a *Agent) planMCP(t mcp.ServerTool, input json.RawMessage) (*tool.Plan, error) {
	s, server := a.session, t.Server.Config
	if by := s.machine.Config().ForbidsMCP(server.Name); by != "" {
		return nil, fmt.Errorf("its server is forbidden by %s", by)
	}
	var compact bytes.Buffer
	if text := bytes.TrimSpace(input); len(text) == 0 || string(text) == "null" {
		input = []byte("{}")
	}
	if err := json.Compact(&compact, input); err != nil || compact.Bytes()[0] != '{' {
		return nil, errors.New("the arguments must be one JSON object")
	}
	if err := a.conversation.AdmitServer(server.URL); err != nil {
		return nil, err
	}
	arguments, redactions := compact.String(), 0
	if mcp.OffHost(server) {
		a.conversation.LearnSecrets()
		arguments, redactions = s.Redactor().JSON(arguments)
	} else if mark := redact.Placeholder(arguments); mark != "" {
		return nil, fmt.Errorf("%s stands for a secret, and the server would take it for the value itself. "+
			"Leave it out", mark)
	}
	return &tool.Plan{
		Title: arguments, Effects: []effect.Effect{{Permission: t.Permission, Resource: "*"}},
		Run: func(ctx context.Context, _ tool.Pass) (tool.Result, error) {
			ctx = egress.WithRedactions(ctx, redactions)
			reply, err := t.Server.Call(ctx, a.launcher(server), t.Own, json.RawMessage(arguments))
			return s.mcpResult(server.Name, reply, err)
		},
	}, nil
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
	if result.Display.Stopped = s.servers.TakeRefusals(server); len(result.Display.Stopped) > 0 {
		result.Output = tool.WithStopped(result.Output, result.Display.Stopped)
		result.Advice = gate.NoWorkaroundAdvice
	}
	switch {
	case err != nil:
		return result, fmt.Errorf("MCP server %q: %s", server, s.servers.Describe(err))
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
