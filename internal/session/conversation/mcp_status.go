package conversation

import (
	"net/url"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/mcp"
)

// MCPStatus says how the session's own servers stand now. It starts none, and waits for none.
func (s *Session) MCPStatus() (all []MCPStatus) {
	for _, cfg := range s.app.Config.MCP {
		if by := s.app.ruleConfig().ForbidsMCP(cfg.Name); by != "" {
			cfg.Forbidden = by
		}
		all = append(all, s.mcp.status(cfg))
	}
	return all
}

func (m *mcpServers) status(cfg config.MCPServer) MCPStatus {
	line := MCPStatus{Name: m.safe(cfg.Name), Target: m.safe(strings.Join(cfg.Command, " ")), Tools: []string{}}
	if u, err := url.Parse(cfg.URL); err == nil && cfg.URL != "" {
		line.Target = m.safe(u.Scheme + "://" + u.Host + u.Path)
	}
	i := slices.IndexFunc(m.list, func(s *mcp.Server) bool { return s.Config.Name == cfg.Name })
	switch {
	case cfg.Forbidden != "":
		line.Status, line.Notes = "forbidden", []string{m.safe("by " + cfg.Forbidden)}
	case cfg.Disabled:
		line.Status = "disabled"
	case i < 0:
		line.Status, line.Notes = "failed", []string{m.safe(cfg.Fault)}
	case m.list[i].Status().Starting:
		line.Status = "starting"
	default:
		m.report(m.list[i], &line)
	}
	return line
}
