// Package textcall finds the tool calls that a model writes into its text, when the server lacks that model's parser.
//
// Every family of models has its own markup, but all of them give a tool's name and then its arguments. So one
// parser skips whatever looks like markup and reads those two.
//
// A StreamFilter holds streamed text back from where a call may start. Find lists the calls in a text, and
// Read decides whether they are meant to run.
package textcall

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"ambit/internal/model"
)

// lookahead is the most bytes that it takes to tell whether a call starts. Past it, one is presumed.
const lookahead = 192

// A match says whether a call starts at some place. The values are ordered, so that max picks the best.
type match uint8

const (
	no    match = iota
	maybe       // the text ends too soon to tell
	yes
)

// startsCall looks at the start of text. A bare name counts only at an edge: after a line break or a tag.
func startsCall(text string, atEdge bool, tools []model.Tool) match {
	head := text[:min(len(text), lookahead)]
	found := no
	switch first := head[0]; {
	case first == '<':
		found = startsTag(head)
	case first == '{':
		found = startsObject(withoutBlanks(head), tools)
	case first == '[':
		inner := withoutBlanks(head[1:])
		found = max(begins(head, "[TOOL_CALLS]"), startsObject(inner, tools), startsName(inner, tools))
	case atEdge && isWordByte(first):
		found = startsName(withoutBlanks(head), tools)
	}
	if found == maybe && len(head) == lookahead {
		return yes
	}
	return found
}

func begins(text string, prefixes ...string) match {
	found := no
	for _, prefix := range prefixes {
		if strings.HasPrefix(text, prefix) {
			return yes
		}
		if strings.HasPrefix(prefix, text) {
			found = maybe
		}
	}
	return found
}

func startsTag(head string) match {
	name, rest := cutTagName(head[1:])
	if !utf8.FullRuneInString(rest) {
		rest = "" // The rest of the character is yet to come.
	}
	found := begins(name, "tool_call", "toolcall", "tool_use", "function_call", "start_function_call", "dsml",
		"python_tag", "minimax:tool_call", "seed:tool_call")
	switch {
	case strings.HasPrefix(head, "</"), strings.HasPrefix(rest, ">`"): // A backtick ends a mention of the tag.
		return no
	case found != no && rest == "", found == yes && rest == ">":
		return maybe
	case found == yes:
		return yes
	}
	return begins(head, "<function=", "<function name=", "<invoke name=", "<tools>", "<|channel|>", "<|start|>")
}

// cutTagName returns a tag's name in lower case, without the bars and slash around it.
func cutTagName(text string) (name, rest string) {
	rest = strings.TrimLeftFunc(text, func(r rune) bool {
		return r < unicode.MaxASCII && isWordByte(byte(r)) || strings.ContainsRune("|｜▁/:", r)
	})
	name = strings.Trim(text[:len(text)-len(rest)], "|｜/")
	return strings.ToLower(strings.ReplaceAll(name, "▁", "_")), rest
}

// startsObject takes text without blanks.
func startsObject(text string, tools []model.Tool) match {
	text = strings.ReplaceAll(strings.ToLower(text), "'", `"`)
	found := begins(text, `{"arguments":`, `{"tool_calls":`, `{"type":"function"`, `{"function":{`, `{"id":"call`)
	for _, key := range []string{`{"name":"`, `{"tool":"`, `{"function":"`} {
		value, keyed := strings.CutPrefix(text, key)
		if !keyed {
			found = max(found, begins(text, key))
			continue
		}
		name, rest, closed := strings.Cut(value, `"`)
		if _, known := offered(name, tools); known && closed {
			return yes
		}
		found = max(found, begins(rest, `,"arguments"`))
	}
	return found
}

// startsName takes text without blanks. Its first forms are what is left of markup when a server drops special tokens.
func startsName(text string, tools []model.Tool) match {
	found := begins(text, "to=functions.", "commentaryto=", "assistantcommentaryto=")
	for _, prefix := range []string{"", "functions.", "call:"} {
		name, ok := strings.CutPrefix(text, prefix)
		if !ok {
			found = max(found, begins(text, prefix))
			continue
		}
		for _, t := range tools {
			rest, named := strings.CutPrefix(name, t.Name)
			switch {
			case !named:
				found = max(found, begins(name, t.Name))
			case prefix != "":
				return yes
			case strings.HasPrefix(rest, "("):
				found = max(found, begins(strings.TrimLeftFunc(rest[1:], unicode.IsLetter), "="))
			default:
				found = max(found, begins(rest, `{"`, "[ARGS]", "<arg_key>", "<parameter", "<|", "<｜"))
			}
		}
	}
	return found
}

// Name returns a tool's name without the control token or the namespace that some models stick to it.
func Name(name string) string {
	if end := strings.Index(name, "<|"); end > 0 {
		name = name[:end]
	}
	return strings.TrimPrefix(strings.TrimSpace(name), "functions.")
}

func offered(name string, tools []model.Tool) (model.Tool, bool) {
	name = Name(name)
	i := slices.IndexFunc(tools, func(t model.Tool) bool { return strings.EqualFold(t.Name, name) })
	if i < 0 {
		return model.Tool{}, false
	}
	return tools[i], true
}

func isWordByte(b byte) bool {
	return b == '_' || b == '-' || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z'
}

func withoutBlanks(text string) string { return strings.Join(strings.Fields(text), "") }
