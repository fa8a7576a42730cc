// Package tinymodel writes a model that real runtimes can serve with no download.
//
// It is a llama whose one block is all zeros, so each token depends only on the
// one before. Its templates end the prompt with a cue: after a user's message the
// cue leads to a bash call, and after a tool's result to Answer.
package tinymodel

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// Answer is what the model says once it has a tool's result.
const Answer = "All is well."

const (
	width     = 32
	endOfTurn = "<|im_end|>"
	actCue    = "<|act|>"
	reportCue = "<|report|>"
)

// The same chat format, for llama-server and for Ollama.
const (
	jinjaTemplate = `{% for tool in tools or [] %}<|im_start|>offer
{{ tool | tojson }}<|im_end|>
{% endfor %}{% for message in messages %}<|im_start|>{{ message.role }}
{% if message.content %}{{ message.content }}{% endif %}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{{ '<|report|>' if (messages | last).role == 'tool' else '<|act|>' }}{% endif %}`

	modelfile = `FROM ./tiny.gguf
TEMPLATE """{{ range .Tools }}<|im_start|>offer
{{ . }}<|im_end|>
{{ end }}{{ $cue := "" }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ if eq .Role "tool" }}{{ $cue = "<|report|>" }}{{ else }}{{ $cue = "<|act|>" }}{{ end }}{{ end }}<|im_start|>assistant
{{ $cue }}"""
`
)

// ToollessTemplate is a chat template for llama-server that has no place for tools.
// The model then acts only if the system prompt describes bash, and reports once it is sent a result as text.
const ToollessTemplate = `{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}<|im_start|>assistant
{{ '<|act|>' if '"name": "bash"' in messages[0].content and 'tool_response' not in (messages | last).content ` +
	`else '<|report|>' }}`

// Write makes a model that runs command, and returns the paths of its GGUF file and its Modelfile.
// Each byte of a prompt is one token.
func Write(t testing.TB, command string) (gguf, modelfilePath string) {
	t.Helper()
	dir := t.TempDir()
	gguf, modelfilePath = filepath.Join(dir, "tiny.gguf"), filepath.Join(dir, "Modelfile")
	for path, data := range map[string][]byte{gguf: build(command), modelfilePath: []byte(modelfile)} {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return gguf, modelfilePath
}

// The kinds of token.
const (
	normal      = 1
	unknown     = 2
	control     = 3
	userDefined = 4
	rawByte     = 6
)

type vocabulary struct {
	texts []string
	kinds []int32
}

func (v *vocabulary) add(kind int32, text string) int {
	v.texts, v.kinds = append(v.texts, text), append(v.kinds, kind)
	return len(v.texts) - 1
}

func build(command string) []byte {
	quoted, _ := json.Marshal(command) // a string always encodes
	speeches := [][]string{
		{
			actCue, "<tool_call>", "\n" + `{"name": "bash", "arguments": {"command"`, fmt.Sprintf(": %s}}\n", quoted),
			"</tool_call>",
		},
		{reportCue, Answer},
	}
	var v vocabulary
	missing, begin, end := v.add(unknown, "<unk>"), v.add(control, "<|im_start|>"), v.add(control, endOfTurn)
	v.add(normal, "\u2581") // SentencePiece's space
	for b := range 256 {
		v.add(rawByte, fmt.Sprintf("<0x%02X>", b))
	}
	ordinary := len(v.texts)
	for _, piece := range slices.Concat(speeches...) {
		v.add(userDefined, piece)
	}

	// Each piece of a speech has an axis to itself, along which its successor scores.
	// All other tokens share axis 0, and end the turn.
	in, out := make([]float32, len(v.texts)*width), make([]float32, len(v.texts)*width)
	link := func(token, axis, successor int) { in[token*width+axis], out[successor*width+axis] = 1, 20 }
	for token := range ordinary {
		link(token, 0, end)
	}
	token := ordinary
	for _, speech := range speeches {
		for i := range speech {
			successor := token + 1
			if i == len(speech)-1 {
				successor = end
			}
			link(token, 1+token-ordinary, successor)
			token++
		}
	}

	var f file
	describe(&f, v)
	f.set("tokenizer.ggml.unknown_token_id", typeUint32, uint32(missing))
	f.set("tokenizer.ggml.bos_token_id", typeUint32, uint32(begin))
	f.set("tokenizer.ggml.eos_token_id", typeUint32, uint32(end))
	f.tensor("token_embd.weight", in, width, uint64(len(v.texts)))
	f.tensor("output.weight", out, width, uint64(len(v.texts)))
	for _, norm := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		f.tensor(norm+".weight", slices.Repeat([]float32{1}, width), width)
	}
	for _, matrix := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_gate", "ffn_down"} {
		f.tensor("blk.0."+matrix+".weight", make([]float32, width*width), width, width)
	}
	return f.bytes()
}

func describe(f *file, v vocabulary) {
	f.set("general.architecture", typeString, "llama")
	f.set("general.file_type", typeUint32, uint32(0))
	f.set("llama.context_length", typeUint32, uint32(65536))
	f.set("llama.vocab_size", typeUint32, uint32(len(v.texts)))
	for _, key := range []string{"embedding_length", "feed_forward_length", "rope.dimension_count"} {
		f.set("llama."+key, typeUint32, uint32(width))
	}
	for _, key := range []string{"block_count", "attention.head_count", "attention.head_count_kv"} {
		f.set("llama."+key, typeUint32, uint32(1))
	}
	f.set("llama.attention.layer_norm_rms_epsilon", typeFloat32, float32(1e-6))
	f.set("tokenizer.chat_template", typeString, jinjaTemplate)
	f.set("tokenizer.ggml.model", typeString, "llama")
	f.set("tokenizer.ggml.add_bos_token", typeBool, false)
	f.set("tokenizer.ggml.add_space_prefix", typeBool, false)
	setList(f, "tokenizer.ggml.tokens", typeString, v.texts)
	setList(f, "tokenizer.ggml.token_type", typeInt32, v.kinds)
	setList(f, "tokenizer.ggml.scores", typeFloat32, make([]float32, len(v.texts)))
}
