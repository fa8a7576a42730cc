package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/text"
)

// nearestWord is the known word of which word is a near miss, or "".
func nearestWord(word string, known []string) string { return text.Nearest(word, known, text.Strict) }

// oneOf checks a word from a closed set.
func oneOf(word string, choices ...string) error {
	if slices.Contains(choices, word) {
		return nil
	}
	last := len(choices) - 1
	problem := fmt.Sprintf("%s is not %s or %s", quote(word), strings.Join(choices[:last], ", "), choices[last])
	guess := nearestWord(word, choices)
	for _, choice := range choices {
		if guess == "" && strings.HasPrefix(strings.ToLower(word), choice[:3]) { // "denied", "allowed"
			guess = choice
		}
	}
	if guess != "" {
		return fmt.Errorf("%s; did you mean %q?", problem, guess)
	}
	return errors.New(problem)
}

func parseAction(word string) (policy.Action, error) {
	var action policy.Action
	if action.UnmarshalText([]byte(word)) != nil {
		return 0, oneOf(word, "allow", "ask", "deny")
	}
	return action, nil
}

func permissionNames() []string {
	var names []string
	for _, p := range effect.Permissions() {
		names = append(names, string(p))
	}
	return append(names, "shell", "subagent", "write", "patch", "apply_patch", "multiedit")
}

// governs reports whether name, which may be a pattern, covers a permission of ambit's own.
func governs(name string) bool {
	return slices.Contains(effect.Permissions(), policy.Canonical(name)) ||
		slices.ContainsFunc(permissionNames(), func(known string) bool { return policy.Match(name, known) })
}

// CheckPermission refuses a near miss of a permission's name, and what cannot be
// a name at all. Patterns, MCP tools and opencode's other tools pass.
func CheckPermission(name string) error {
	if len(name) > maxName {
		return fmt.Errorf("the permission %s is longer than the limit of %d bytes", quote(name), maxName)
	}
	if governs(name) {
		return nil
	}
	switch name {
	case "list", "ls", "lsp", "websearch", "codesearch", "todoread", "execute", "batch", "browser", "invalid":
		return nil
	}
	// "task_*" means the tools of an MCP server, and is not a typing mistake.
	guess := nearestWord(strings.TrimRight(name, "*"), permissionNames())
	if guess != "" && !strings.HasSuffix(name, "_*") {
		return fmt.Errorf("%s is not a permission; did you mean %q?", quote(name), guess)
	}
	if name == "" || strings.ContainsAny(name, "/()|,:") || strings.HasPrefix(name, "*.") ||
		strings.ContainsFunc(name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		return fmt.Errorf(`%s is not a permission; a pattern goes beneath one, as in "bash": {"rm *": "deny"}`,
			quote(name))
	}
	return nil
}
