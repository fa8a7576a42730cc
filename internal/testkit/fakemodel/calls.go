package fakemodel

import (
	"encoding/json"
	"fmt"
	"slices"
)

// ChatStream is an answer with one call, whose input comes in two pieces, or with none.
func ChatStream(id, tool, input string) []byte {
	const event = `data: {"choices":[{"delta":%s}]}` + "\n\n"
	stream := fmt.Appendf(nil, event, `{"content":"Working."}`)
	if half := len(input) / 2; tool != "" {
		stream = fmt.Appendf(stream, event,
			fmt.Sprintf(`{"tool_calls":[{"index":0,"id":%q,"function":{"name":%q,"arguments":%q}}]}`,
				id, tool, input[:half]))
		stream = fmt.Appendf(stream, event,
			fmt.Sprintf(`{"tool_calls":[{"index":0,"function":{"arguments":%q}}]}`, input[half:]))
	}
	return append(stream,
		`data: {"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":9}}`+
			"\n\ndata: [DONE]\n\n"...)
}

// CallWith calls a tool with pairs of a name and a text.
func CallWith(tool string, pairs ...string) Step {
	arguments := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		arguments[pair[0]] = pair[1]
	}
	text, _ := json.Marshal(arguments)
	return Call(tool, string(text))
}

// Callf calls a tool with formatted JSON.
func Callf(tool, format string, args ...any) Step {
	return Call(tool, fmt.Sprintf(format, args...))
}

// Bash runs a command.
func Bash(command string) Step {
	quoted, _ := json.Marshal(command)
	return Call("bash", `{"command": `+string(quoted)+`}`)
}

// BashWith runs a command, with one more field of JSON.
func BashWith(command, field string) Step {
	quoted, _ := json.Marshal(command)
	return Call("bash", `{"command": `+string(quoted)+`, `+field+`}`)
}

// UnconfinedBash asks to run a command outside the sandbox.
func UnconfinedBash(command string) Step { return BashWith(command, `"unconfined": true`) }

// Read reads a file.
func Read(path string) Step { return CallWith("read", "filePath", path) }

// Edit replaces text in a file.
func Edit(path, from, to string) Step {
	return CallWith("edit", "filePath", path, "oldString", from, "newString", to)
}

// Write writes the line "new" to a file.
func Write(path string) Step {
	return Call("write", `{"filePath": "`+path+`", "content": "new\n"}`)
}

// WriteText writes content to a file.
func WriteText(path, content string) Step {
	return Call("write", fmt.Sprintf(`{"filePath": %q, "content": %q}`, path, content))
}
