package mcp

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"ambit/internal/config"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/text"
)

const (
	maxTools       = 100 // of one server
	maxListed      = 10_000
	maxPages       = 100
	maxSchema      = 32 << 10
	maxCatalog     = 256 << 10 // one server's schemas and descriptions
	maxDescription = 4 << 10
	maxOwnName     = 256
	maxName        = 64 // the least that providers accept
)

// A Tool is one that a server offers.
type Tool struct {
	Own         string            // the server's name for it
	Name        string            // the model's
	Permission  effect.Permission // the same, but never changed to suit a provider
	Description string
	Schema      json.RawMessage
}

// Prefix begins the names of a server's tools.
func Prefix(server string) string { return sanitise(server) + "_" }

func sanitise(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
}

// Clash says why server may not offer t, or "". A name belongs to the server whose prefix of it is longest, and may
// never be one of ambit's own. The result depends only on the config, not on which servers are up.
func Clash(t Tool, server string, all []config.MCPServer) string {
	name := strings.ToLower(string(t.Permission))
	if own := policy.Canonical(name); slices.Contains(effect.Permissions(), own) {
		return "the name is one of ambit's own permissions"
	}
	mine := len(Prefix(server))
	for _, other := range all {
		prefix := strings.ToLower(Prefix(other.Name))
		if strings.HasPrefix(name, prefix) && (len(prefix) > mine || len(prefix) == mine && other.Name < server) {
			return fmt.Sprintf("the name belongs to the server %q", other.Name)
		}
	}
	return ""
}

func (s *Server) list(ctx context.Context, l *link) error {
	l.stale.Store(false)
	offers := l.session.InitializeResult().Capabilities
	if offers != nil && offers.Tools == nil && (offers.Prompts != nil || offers.Resources != nil) {
		return nil
	}
	var c catalog
	err := within(ctx, 0, func() error {
		params := &sdk.ListToolsParams{}
		for range maxPages {
			page, err := l.session.ListTools(ctx, params)
			if err != nil {
				return fmt.Errorf("listing its tools: %w", err)
			}
			for _, t := range page.Tools {
				c.add(s.Config.Name, t)
			}
			if page.NextCursor == "" || page.NextCursor == params.Cursor || c.surplus >= maxListed {
				break
			}
			params = &sdk.ListToolsParams{Cursor: page.NextCursor}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if c.surplus > 0 {
		c.omitted = append(c.omitted,
			fmt.Sprintf("%d tools, past the limit of %d tools or %d KiB for one server",
				c.surplus, maxTools, maxCatalog>>10))
	}
	slices.SortFunc(c.tools, func(a, b Tool) int { return strings.Compare(a.Name, b.Name) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tools, s.omitted = c.tools, c.omitted
	return nil
}

type catalog struct {
	tools         []Tool
	omitted       []string
	size, surplus int
}

func (c *catalog) omit(name, why string) {
	if len(c.omitted) < 10 {
		c.omitted = append(c.omitted, fmt.Sprintf("%.80q: %s", name, why))
	}
}

func (c *catalog) add(server string, offered *sdk.Tool) {
	if len(c.tools) >= maxTools {
		c.surplus++
		return
	}
	if offered == nil || offered.Name == "" || len(offered.Name) > maxOwnName {
		c.omit("", fmt.Sprintf("a name must have 1 to %d bytes", maxOwnName))
		return
	}
	name := Prefix(server) + sanitise(offered.Name)
	t := Tool{Own: offered.Name, Name: name, Permission: effect.Permission(name), Schema: objectSchema(offered)}
	if name[0] <= '9' { // a digit or a hyphen, with which Google lets no name begin
		t.Name = "_" + name
	}
	if len(t.Name) > maxName {
		sum := sha256.Sum256([]byte(name))
		t.Name = fmt.Sprintf("%s-%x", t.Name[:maxName-13], sum[:6])
	}
	t.Description = strings.Clone(text.Head(offered.Description, maxDescription))
	size := len(t.Schema) + len(t.Description)
	switch {
	case len(t.Schema) > maxSchema:
		c.omit(t.Own, fmt.Sprintf("its schema is larger than the limit of %d KiB", maxSchema>>10))
	case slices.ContainsFunc(c.tools, func(other Tool) bool { return strings.EqualFold(other.Name, t.Name) }):
		c.omit(t.Own, "another of its tools has the name "+t.Name)
	case c.size+size > maxCatalog:
		c.surplus++
	default:
		c.tools, c.size = append(c.tools, t), c.size+size
	}
}

// objectSchema adds what providers insist on, as one bad schema would fail every request.
func objectSchema(t *sdk.Tool) json.RawMessage {
	schema, _ := t.InputSchema.(map[string]any)
	if schema == nil {
		schema = map[string]any{}
	}
	schema["type"] = "object"
	if _, ok := schema["properties"].(map[string]any); !ok {
		schema["properties"] = struct{}{}
	}
	if _, ok := schema["required"].([]any); !ok {
		delete(schema, "required")
	}
	data, _ := json.Marshal(schema) // it came from JSON
	return data
}

// A Reply is what a tool answered.
type Reply struct {
	Texts  []string
	Files  []File
	Failed bool
}

// A File is an image, a sound or other bytes.
type File struct {
	Type string
	Data []byte
}

func replyOf(result *sdk.CallToolResult) Reply {
	if result.NeedsInput() {
		return Reply{Failed: true, Texts: []string{"The server asks for input of its own, which ambit does not give."}}
	}
	r := Reply{Failed: result.IsError}
	for _, content := range result.Content {
		switch c := content.(type) {
		case *sdk.TextContent:
			r.Texts = append(r.Texts, c.Text)
		case *sdk.ImageContent:
			r.Files = append(r.Files, File{c.MIMEType, c.Data})
		case *sdk.AudioContent:
			r.Files = append(r.Files, File{c.MIMEType, c.Data})
		case *sdk.ResourceLink:
			r.Texts = append(r.Texts,
				strings.TrimSpace(fmt.Sprintf("Resource %s: %s %s", c.URI, c.Name, c.Description)))
		case *sdk.EmbeddedResource:
			if res := c.Resource; res != nil && len(res.Blob) > 0 {
				r.Files = append(r.Files, File{res.MIMEType, res.Blob})
			} else if res != nil {
				r.Texts = append(r.Texts, "Resource "+res.URI+":\n"+res.Text)
			}
		}
	}
	// A server should repeat structured content as text, but some send only a summary.
	isJSON := func(text string) bool { return json.Valid([]byte(text)) }
	if result.StructuredContent != nil && !slices.ContainsFunc(r.Texts, isJSON) {
		data, _ := json.Marshal(result.StructuredContent) // it came from JSON
		text, _ := json.Marshal(strings.Join(r.Texts, "\n"))
		if len(r.Texts) == 0 || !strings.Contains(string(data), string(text)) || len(data) > len(text)+32 {
			r.Texts = append(r.Texts, string(data))
		}
	}
	return r
}
