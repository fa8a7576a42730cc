package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"ambit/internal/model/wire"
)

// ErrNoList says that a server answered, but not with a list of models.
var ErrNoList = errors.New("the server does not list its models")

// An Entry is a model in a server's list.
type Entry struct {
	ID     string
	Owner  string
	Window int // 0 if the server does not say
	Cold   bool
	NoChat bool
	Tools  bool // known to call tools
}

// Forwarded reports a model that a gateway, such as LiteLLM, lists as a hosted service's.
func (e Entry) Forwarded() bool { return e.Owner == "openai" || e.Owner == "anthropic" }

// maxPages stops a server whose list never ends.
const maxPages = 100

// listPages returns the items of every page. Anthropic's API, and those that copy it, give 20 at a time.
func listPages(ctx context.Context, e wire.Endpoint, path string) (items []json.RawMessage, err error) {
	e.Base = new(*e.Base)
	for range maxPages {
		var answer json.RawMessage
		if err := e.Get(ctx, path, &answer); err != nil {
			return nil, err
		}
		var page struct {
			Data    []json.RawMessage
			HasMore bool   `json:"has_more"`
			LastID  string `json:"last_id"`
		}
		if json.Unmarshal(answer, &page.Data) != nil { // Together's is a bare list.
			_ = json.Unmarshal(answer, &page)
		}
		if page.Data == nil {
			return nil, ErrNoList
		}
		query := e.Base.Query()
		if page.LastID != "" && page.LastID == query.Get("after_id") { // A gateway has dropped the query.
			return items, nil
		}
		items = append(items, page.Data...)
		if !page.HasMore || page.LastID == "" {
			return items, nil
		}
		query.Set("after_id", page.LastID)
		e.Base.RawQuery = query.Encode()
	}
	return nil, fmt.Errorf("the list of models at %s has more than %d pages", e, maxPages)
}

// List reads the list of models at path, with what each runtime and service adds to it.
func List(ctx context.Context, e wire.Endpoint, path string) ([]Entry, error) {
	items, err := listPages(ctx, e, path)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, data := range items {
		var m struct {
			ID, Type, State string
			Owner           string `json:"owned_by"`
			MaxModelLen     int    `json:"max_model_len"`
			Loaded          int    `json:"loaded_context_length"`
			ContextLength   int    `json:"context_length"`
			MaxInput        int    `json:"max_input_tokens"`   // Anthropic
			ContextWindow   int    `json:"context_window"`     // Groq
			MaxContext      int    `json:"max_context_length"` // Mistral, and LM Studio
			Status          struct{ Value string }
			Capabilities    json.RawMessage
			Meta            struct {
				Window int `json:"n_ctx"`
			}
		}
		_ = json.Unmarshal(data, &m) // a field of another type, on some other server, is only skipped
		if m.ID == "" {
			continue
		}
		if m.State != "" { // LM Studio's is what the model supports, not what it will be loaded with.
			m.MaxContext = 0
		}
		window := cmp.Or(m.Loaded, m.MaxModelLen, m.Meta.Window,
			m.MaxInput, m.ContextLength, m.ContextWindow, m.MaxContext)
		entries = append(entries, Entry{
			ID: m.ID, Owner: m.Owner,
			Window: max(window, 0),
			Cold:   m.State == "not-loaded" || m.Status.Value == "unloaded",
			NoChat: m.Type == "embeddings",
			Tools:  strings.Contains(string(m.Capabilities), "tool_use"),
		})
	}
	return entries, nil
}

// Props is what llama-server says of the model that it serves.
type Props struct {
	Window  int  // 0 if unknown
	NoTools bool // its chat template has no place for tools, so the server drops them
}

// LlamaProps asks the server whose root is e. Any other server, or none, gives the zero value.
func LlamaProps(ctx context.Context, e wire.Endpoint) Props {
	var props struct {
		Settings struct {
			Window int `json:"n_ctx"`
		} `json:"default_generation_settings"`
		Template struct {
			Tools *bool `json:"supports_tools"`
		} `json:"chat_template_caps"`
	}
	if e.Get(ctx, "props", &props) != nil {
		return Props{}
	}
	return Props{Window: max(props.Settings.Window, 0), NoTools: props.Template.Tools != nil && !*props.Template.Tools}
}
