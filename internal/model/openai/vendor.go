package openai

import (
	"cmp"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/wire"
)

// A Vendor is a service whose Chat Completions are known to differ.
type Vendor string

// The vendors.
const (
	DeepSeek   Vendor = "deepseek"
	Google     Vendor = "google"
	Groq       Vendor = "groq"
	Mistral    Vendor = "mistral"
	OpenRouter Vendor = "openrouter"
	// Unknown is a server at an address of the user's, which may be any runtime or gateway.
	Unknown Vendor = "unknown"
)

func (v Vendor) dialect() dialect {
	return dialect{
		noStreamOptions: v == Mistral, plainIDs: v == Mistral, noUserAfterTool: v == Mistral,
		noReasoning:    v == Mistral || v == Google,
		plainReasoning: v == Groq || v == OpenRouter, alwaysReasoning: v == DeepSeek,
		bothReasonings: v == Unknown,
	}
}

// extra is where Google puts the signature of the thought that led to a call.
type extra struct {
	Google struct {
		Signature string `json:"thought_signature"`
	} `json:"google"`
}

const (
	googleThought = "thought_signature"
	unsigned      = "skip_thought_signature_validator" // Google's word for a call that Gemini did not make
)

// A detail is one of OpenRouter's reasoning_details, or a piece of one.
type detail struct {
	Type      string `json:"type"`
	ID        string `json:"id,omitempty"`
	Format    string `json:"format,omitempty"`
	Text      string `json:"text,omitempty"`
	Summary   string `json:"summary,omitempty"`
	Signature string `json:"signature,omitempty"`
	Data      string `json:"data,omitempty"`
}

// details puts the pieces together.
type details struct {
	whole []model.Thought
	texts [][]byte
	size  int
}

func (d *details) add(pieces []detail) {
	for _, p := range pieces {
		d.size += len(p.Type) + len(p.ID) + len(p.Format) +
			len(p.Text) + len(p.Summary) + len(p.Signature) + len(p.Data)
		last := len(d.whole) - 1
		if last < 0 || d.whole[last].Kind != p.Type || d.whole[last].Signature != "" {
			const overhead = 128
			d.whole = append(d.whole, model.Thought{Kind: p.Type})
			d.texts = append(d.texts, nil)
			d.size += overhead
			last++
		}
		t := &d.whole[last]
		t.ID, t.Format, t.Signature = cmp.Or(t.ID, p.ID), cmp.Or(t.Format, p.Format), p.Signature+p.Data
		d.texts[last] = append(d.texts[last], p.Text+p.Summary...)
	}
}

func (d *details) thoughts() []model.Thought {
	for i, text := range d.texts {
		d.whole[i].Text = string(text)
	}
	return d.whole
}

// carry puts the thoughts of m into its encoding.
func (v Vendor) carry(m model.Message, out *message) {
	for _, t := range m.Thoughts {
		d := detail{Type: t.Kind, ID: t.ID, Format: t.Format}
		switch t.Kind {
		case googleThought:
			if t.After >= 0 && t.After < len(out.ToolCalls) {
				out.ToolCalls[t.After].Extra.Google.Signature = t.Signature
			}
			continue
		case "reasoning.text":
			d.Text, d.Signature = t.Text, t.Signature
		case "reasoning.summary":
			d.Summary = t.Text
		case "reasoning.encrypted":
			d.Data = t.Signature
		default:
			continue
		}
		out.Details, out.Reasoning, out.ReasoningContent = append(out.Details, d), "", nil
	}
	if v == Google && len(out.ToolCalls) > 0 {
		first := &out.ToolCalls[0].Extra.Google
		first.Signature = cmp.Or(first.Signature, unsigned)
	}
}

type typed struct {
	Type string `json:"type"`
}

// tuning is the part of a request that says how to think.
type tuning struct {
	Effort    string `json:"reasoning_effort,omitempty"`
	Verbosity string `json:"verbosity,omitempty"`
	Thinking  typed  `json:"thinking,omitzero"`
	Cache     typed  `json:"cache_control,omitzero"`
	Reasoning struct {
		Effort string `json:"effort,omitempty"`
		Budget int    `json:"max_tokens,omitempty"`
	} `json:"reasoning,omitzero"`
	Body struct {
		Google struct {
			Thinking struct {
				Budget int `json:"thinking_budget"`
			} `json:"thinking_config"`
		} `json:"google"`
	} `json:"extra_body,omitzero"`
}

func (v Vendor) tuning(o model.Options) (t tuning) {
	switch asked := o.Tuning; v {
	case OpenRouter:
		if t.Reasoning.Effort = asked.Effort; asked.Effort == "" {
			t.Reasoning.Budget = asked.Budget
		}
		if strings.HasPrefix(o.Model, "anthropic/") { // the others cache unasked
			t.Cache.Type = "ephemeral"
		}
	case Google:
		if t.Effort = asked.Effort; asked.Effort == "" {
			t.Body.Google.Thinking.Budget = asked.Budget
		}
	default:
		t.Effort, t.Verbosity, t.Thinking.Type = asked.Effort, asked.Verbosity, asked.Thinking
	}
	return t
}

func (d dialect) id(id string) string {
	if d.plainIDs && id != "" {
		return wire.PlainID(id)
	}
	return id
}
