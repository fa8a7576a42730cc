package reliable

import (
	"context"
	"fmt"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/wire"
)

const howToCall = `You have access to the following tools:
<tools>
%s</tools>

To call a tool, reply in this format and with no other text:
<tool_call>{"name": "tool_name", "arguments": {"argument": "value"}}</tool_call>`

// WithToolsAsText serves a model whose chat template has no place for tools. Ollama refuses tools for such a model.
// llama-server drops them in silence, and the model then makes up an answer. So the tools go into the system
// prompt, earlier calls and results go as text, and Wrap reads the calls out of the reply.
func WithToolsAsText(adapter model.Client) model.Client { return toolsAsText{adapter} }

type toolsAsText struct{ next model.Client }

func (d toolsAsText) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	if len(req.Tools) > 0 {
		var list strings.Builder
		for _, t := range req.Tools {
			fmt.Fprintf(&list, `{"name": %s, "description": %s, "parameters": %s}`+"\n",
				marshal(t.Name), marshal(t.Description), wire.Schema(t))
		}
		req.System = strings.TrimSpace(req.System + "\n\n" + fmt.Sprintf(howToCall, list.String()))
	}
	req.Tools, req.Messages = nil, asText(req.Messages)
	return d.next.Stream(ctx, req, on)
}

// asText leaves only the user's and the assistant's turns, and makes them alternate.
func asText(messages []model.Message) []model.Message {
	var out []model.Message
	for _, m := range messages {
		for _, call := range m.Calls {
			m.Text += fmt.Sprintf("\n"+`<tool_call>{"name": %s, "arguments": %s}</tool_call>`,
				marshal(call.Name), call.Object())
		}
		if m.Role == model.ToolResult {
			// A result must not be able to close its own frame, and go on in the user's voice.
			text := strings.ReplaceAll(m.Text, "</tool_response>", "</ tool_response>")
			m.Role, m.Text = model.User, "<tool_response>\n"+text+"\n</tool_response>"
		}
		m.Text, m.Calls, m.Answers = strings.TrimPrefix(m.Text, "\n"), nil, model.Call{}
		if n := len(out); n > 0 && out[n-1].Role == model.User && m.Role == model.User {
			out[n-1].Text += "\n" + m.Text
			out[n-1].Images = append(out[n-1].Images[:len(out[n-1].Images):len(out[n-1].Images)], m.Images...)
			continue
		}
		out = append(out, m)
	}
	return out
}
