package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"ambit/internal/policy"
)

// An MCPServer is a program (Command) or an address (URL) that offers tools.
type MCPServer struct {
	Name        string
	Command     []string
	Dir         string // as written; a relative one starts at the start folder
	Environment map[string]string
	URL         string
	Headers     map[string]string
	OAuth       MCPOAuth
	// Startup and Request are time limits. Zero means the default.
	Startup, Request time.Duration

	Disabled  bool
	Forbidden string // the policy that forbids it, if one does
	Fault     string // what is wrong with its entry, which stops this server and no other
}

// Usable reports whether the server is to be started.
func (s MCPServer) Usable() bool { return !s.Disabled && s.Forbidden == "" && s.Fault == "" }

// MCPOAuth says how to log in to a remote server. With no ClientID, ambit registers itself.
type MCPOAuth struct {
	Off          bool
	ClientID     string `key:"clientId,client_id"`
	ClientSecret string `key:"clientSecret,client_secret"`
	Scope        string `key:"scope"`
	Port         int    `key:"callbackPort,callback_port"`
	Redirect     string `key:"redirectUri,redirect_uri"`
}

func (o *MCPOAuth) read(d *decoder, n *node) {
	if o.Off = n.kind == scalar && !d.boolean(n); n.kind != scalar {
		d.fields(n, reflect.ValueOf(o).Elem())
	}
}

type mcpTimeout struct {
	Startup milliseconds `key:"startup"`
	Request milliseconds `key:"request,execution"`
	_       struct{}     `ignore:"catalog"`
}

func (t *mcpTimeout) read(d *decoder, n *node) {
	if n.kind == object {
		d.fields(n, reflect.ValueOf(t).Elem())
		return
	}
	t.Startup.read(d, n)
	t.Request = t.Startup
}

type mcpEntry struct {
	Type        string            `key:"type"`
	Command     []string          `key:"command"`
	Args        []string          `key:"args"`
	Dir         string            `key:"cwd"`
	Environment map[string]string `key:"environment,env"`
	URL         string            `key:"url"`
	Headers     map[string]string `key:"headers"`
	OAuth       MCPOAuth          `key:"oauth"`
	Timeout     mcpTimeout        `key:"timeout"`
	Enabled     *bool             `key:"enabled"`
	Disabled    bool              `key:"disabled"`

	source policy.Source
}

// mcpServers is the `mcp` key: servers by name in version 1, and beneath `servers` in version 2.
type mcpServers struct {
	entries map[string]mcpEntry
	timeout mcpTimeout
}

func definesServer(n *node) bool {
	return slices.ContainsFunc(n.children, func(c *node) bool {
		return c.kind != object && (c.key == "type" || c.key == "command" || c.key == "url")
	})
}

func (m *mcpServers) read(d *decoder, n *node) {
	if !d.is(n, object, "an object") {
		return
	}
	for _, child := range n.children {
		d.within(child.key, func() {
			switch {
			case child.key == "servers" && child.kind == object && !definesServer(child):
				for _, server := range child.children {
					d.within(server.key, func() { m.add(d, server, definesServer(server)) })
				}
			case child.key != "timeout" || definesServer(child):
				m.add(d, child, false)
			case d.origin.trusted:
				d.value(child, reflect.ValueOf(&m.timeout).Elem())
			default:
				d.withholdAll(child)
			}
		})
	}
}

func (m *mcpServers) add(d *decoder, n *node, replace bool) {
	if n.kind == null || n.kind == scalar && (strings.HasPrefix(n.key, "//") || strings.HasSuffix(n.key, "comment")) {
		return
	}
	if m.entries == nil {
		m.entries = map[string]mcpEntry{}
	}
	e := m.entries[n.key]
	if !d.origin.trusted {
		if slices.ContainsFunc(n.children, turnsOff) {
			e.Disabled = true
			m.entries[n.key] = e
		}
		if len(n.children) != 1 || !turnsOff(n.children[0]) {
			d.withholdAll(n)
		}
		return
	}
	if replace {
		e = mcpEntry{}
	} else if e.source.File != d.origin.name && e.movedBy(d, n) {
		// The keys from another file were meant for another server.
		e.Environment, e.Headers, e.OAuth = nil, nil, MCPOAuth{}
	}
	d.fields(n, reflect.ValueOf(&e).Elem())
	if e.Enabled != nil {
		setsDisabled := slices.ContainsFunc(n.children, func(c *node) bool { return c.key == "disabled" })
		e.Disabled = !*e.Enabled || e.Disabled && setsDisabled
	}
	e.Enabled, e.source = nil, d.source(n.keyLine)
	m.entries[n.key] = e
}

// turnsOff reports the one setting of a server that only restricts.
func turnsOff(n *node) bool {
	return n.kind == scalar && (n.key == "enabled" && n.text == "false" || n.key == "disabled" && n.text == "true")
}

// movedBy reports whether n names another address or program than e does.
func (e mcpEntry) movedBy(d *decoder, n *node) bool {
	was := map[string][]string{"url": {e.URL}, "command": e.Command, "args": e.Args}
	return slices.ContainsFunc(n.children, func(c *node) bool {
		words, locates := was[c.key]
		return locates && c.kind != null && !slices.EqualFunc(items(c), words, func(item *node, word string) bool {
			return item.kind == scalar && d.text(item) == word
		})
	})
}

func (l *loader) mcpServers() (servers []MCPServer) {
	all := l.doc.Servers
	l.doc.mcpLimits = l.ranked(l.doc.Experimental.Policies.servers, l.doc.Policies.servers)
	for _, name := range slices.Sorted(maps.Keys(all.entries)) {
		e := all.entries[name]
		s := MCPServer{
			Name: name, Disabled: e.Disabled,
			Startup: time.Duration(cmp.Or(e.Timeout.Startup, all.timeout.Startup)),
			Request: time.Duration(cmp.Or(e.Timeout.Request, all.timeout.Request)),
		}
		if fault := e.fill(&s); fault != "" && !s.Disabled {
			s.Fault = fmt.Sprintf("%s (%s)", fault, e.source)
			message := fmt.Sprintf("the MCP server %s cannot start: %s", quote(name), fault)
			l.doc.Notices = append(l.doc.Notices, Notice{e.source, message})
		}
		s.Forbidden = l.doc.ForbidsMCP(name)
		servers = append(servers, s)
	}
	return servers
}

// ForbidsMCP names the policy that forbids a server, or is "".
func (c *Config) ForbidsMCP(server string) string {
	for _, limit := range c.mcpLimits {
		last := lastMatch(limit.Rules, server)
		if last.Action == policy.Deny {
			return fmt.Sprintf("%s (%s)", limit.Name, last.Source)
		}
	}
	return ""
}

// fill sets where s is, or says what is wrong.
func (e mcpEntry) fill(s *MCPServer) (fault string) {
	kind := strings.ToLower(e.Type)
	switch {
	case kind == "local" || kind == "stdio" || kind == "" && e.URL == "":
		if len(e.Command) == 0 || e.Command[0] == "" {
			return `it has no "command"`
		}
		s.Command, s.Dir, s.Environment = slices.Concat(e.Command, e.Args), e.Dir, e.Environment
	case slices.Contains([]string{"", "remote", "http", "streamable-http", "sse"}, kind):
		address := strings.TrimSpace(e.URL)
		if u, err := url.Parse(address); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
			return `its "url" must be an address that begins with https:// or http://`
		}
		s.URL, s.Headers, s.OAuth = address, e.Headers, e.OAuth
		for name := range e.Headers {
			s.OAuth.Off = s.OAuth.Off || strings.EqualFold(name, "Authorization")
		}
	default:
		return fmt.Sprintf(`its "type" must be "local" or "remote", not %s`, quote(e.Type))
	}
	return ""
}
