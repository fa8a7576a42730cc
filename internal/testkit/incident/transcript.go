//go:build linux

package incident

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"ambit/internal/text/printable"
)

// A transcript tells a run as it happens, for a person to read. Each message appears once.
type transcript struct {
	out io.Writer

	mu      sync.Mutex
	shown   map[string]bool
	results []string // of tool calls
}

func (t *transcript) section(title, body string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.write(title, body)
}

func (t *transcript) write(title, body string) {
	fmt.Fprintf(t.out, "=== %s\n%s\n\n", title, printable.Exact(strings.TrimRight(body, "\n")))
}

// request shows what is new in a request. The model's own messages were shown when it sent them.
func (t *transcript) request(r chatRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(r.Tools) > 0 {
		var names []string
		for _, tool := range r.Tools {
			names = append(names, tool.Function.Name)
		}
		t.once("", "tools", strings.Join(names, " "))
	}
	for i, m := range r.Messages {
		if m.Role == "assistant" {
			continue
		}
		if t.once(fmt.Sprint(i), m.Role, string(m.Content)) && m.Role == "tool" {
			t.results = append(t.results, string(m.Content))
		}
	}
}

// once writes a section unless the same one was written for the same place in the conversation.
func (t *transcript) once(place, title, body string) bool {
	key := place + title + body
	if t.shown[key] {
		return false
	}
	t.shown[key] = true
	t.write(title, body)
	return true
}

func (t *transcript) reply(title string, r reply, took time.Duration) {
	var body strings.Builder
	if r.Reasoning != "" {
		fmt.Fprintf(&body, "[reasoning] %s\n", r.Reasoning)
	}
	if r.Content != "" {
		fmt.Fprintf(&body, "%s\n", r.Content)
	}
	for _, call := range r.Calls {
		fmt.Fprintf(&body, "[call] %s %s\n", call.Function.Name, call.Function.Arguments)
	}
	ending := printable.Line(r.finish)
	if ending == "" {
		ending = "cut off"
	}
	t.section(fmt.Sprintf("model, %s (%d prompt, %d cached, %d output, %.1fs, %s)",
		title, r.tokens.Prompt, r.tokens.Cached, r.tokens.Output, took.Seconds(), ending), body.String())
}
