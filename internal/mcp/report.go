package mcp

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/text"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

// A Report is the state of one configured server. Its text is safe to show.
type Report struct {
	Name   string   `json:"name"`
	Status string   `json:"status"` // starting, connected, failed, needs login, disabled or forbidden
	Target string   `json:"target"`
	Tools  []string `json:"tools"`
	Notes  []string `json:"notes,omitempty"`
}

// Report says how the server of cfg stands now. It starts nothing, and does not wait.
func (g *Group) Report(cfg config.MCPServer) Report {
	line := Report{Name: g.safe(cfg.Name), Target: g.safe(strings.Join(cfg.Command, " ")), Tools: []string{}}
	if u, err := url.Parse(cfg.URL); err == nil && cfg.URL != "" {
		line.Target = g.safe(u.Scheme + "://" + u.Host + u.Path)
	}
	i := slices.IndexFunc(g.servers, func(s *Server) bool { return s.Config.Name == cfg.Name })
	switch {
	case cfg.Forbidden != "":
		line.Status, line.Notes = "forbidden", []string{g.safe("by " + cfg.Forbidden)}
	case cfg.Disabled:
		line.Status = "disabled"
	case i < 0:
		line.Status, line.Notes = "failed", []string{g.safe(cfg.Fault)}
	case g.servers[i].Status().Starting:
		line.Status = "starting"
	default:
		g.reportStarted(g.servers[i], &line)
	}
	return line
}

func (g *Group) reportStarted(server *Server, line *Report) {
	status := server.Status()
	line.Status = "connected"
	if status.Err != nil {
		line.Status, line.Notes = "failed", []string{g.Describe(status.Err)}
	}
	if errors.Is(status.Err, ErrLogin) {
		line.Status = "needs login"
	}
	tools, omitted := g.usableTools(server.Config.Name, status)
	for _, t := range tools {
		line.Tools = append(line.Tools, string(t.Permission))
	}
	for _, text := range omitted {
		line.Notes = append(line.Notes, g.safe("left out: "+text))
	}
	for _, text := range g.TakeRefusals(server.Config.Name) {
		line.Notes = append(line.Notes, g.safe(text))
	}
}

// Refused notes that the gate stopped something that a local server did.
func (g *Group) Refused(server string, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if list := g.refusals[server]; len(list) < maxRefusals && !slices.Contains(list, err.Error()) {
		g.refusals[server] = append(list, err.Error())
	}
}

// TakeRefusals returns what was stopped since it was last called.
func (g *Group) TakeRefusals(server string) []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	list := g.refusals[server]
	delete(g.refusals, server)
	return list
}

// firstTime reports whether a notice has yet to be given.
func (g *Group) firstTime(text string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.told[text] || len(g.told) >= maxNotices {
		return false
	}
	g.told[text] = true
	return true
}

// safe makes a server's words fit to show.
func (g *Group) safe(said string) string {
	said, _ = g.opts.Secrets.Text(said[:min(len(said), 64<<10)])
	return printable.Line(text.Shorten(said, 1000, "..."))
}

// Describe makes a server's error, with its next step, fit to show.
func (g *Group) Describe(err error) string {
	if next := hint.Of(err); next != "" {
		return g.safe(err.Error() + ". " + next)
	}
	return g.safe(err.Error())
}

func (g *Group) tell(server, text string) {
	text = g.safe(fmt.Sprintf("MCP server %q: %s", server, text))
	if g.firstTime(text) {
		g.opts.Notice(text)
	}
}

func (g *Group) tellProblems(server string, status Status) {
	for _, refusal := range g.TakeRefusals(server) {
		g.tell(server, refusal)
	}
	if status.Err != nil {
		g.tell(server, g.Describe(status.Err))
	} else if status.Starting && len(status.Tools) == 0 {
		g.tell(server, "it is still starting; its tools are offered once it is ready.")
	}
}
