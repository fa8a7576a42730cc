package config

import (
	"slices"
	"strings"

	"ambit/internal/policy"
)

// ignore skips a setting that ambit does not act on. If the setting restricts something, that is an error, because its
// author relies on it.
func (d *decoder) ignore(n *node) {
	if advice := unmetRestriction(d.path, n); advice != "" {
		d.fail(n.keyLine, "%s holds a restriction that ambit cannot honour; %s", d.where(), advice)
	} else {
		d.notice(n.keyLine, "ambit ignores %s", d.where())
	}
}

// unmetRestriction says what to do in place of n, which is at path, if n restricts anything that ambit has.
func unmetRestriction(path []string, n *node) (advice string) {
	section := path[0]
	if section == "plugins" || section == "plugin" {
		if slices.ContainsFunc(items(n), removesTool) {
			return `deny the tool under "permission", and remove the "-opencode.tool" entry`
		}
		return ""
	}
	inRequests := slices.Contains([]string{"provider", "providers", "agent", "agents", "mode"}, section)
	isEntryKey := len(path) == 3 || len(path) == 5 && path[2] == "models"
	switch {
	case inRequests && n.anywhere(limitsRouting):
		return `OpenRouter's routing is read from "options": {"provider": {...}} of a provider or a model; ` +
			`set any other in your account with the service`
	case inRequests && isEntryKey && turnsOff(n):
		return `use "disabled_providers" for a provider, and "disabled": true for a model or an agent`
	case n.key == "blacklist" || n.key == "whitelist":
		return `it is read only directly beneath a provider`
	case n.key == "subagent_depth":
		return `it is read only at the top level, or beneath "experimental"`
	case n.key == "primary_tools" && slices.ContainsFunc(items(n), namesTool):
		return `deny those tools in each subagent's "permission"`
	case listsTools(section, n):
		return `write it as rules under "permission"`
	}
	return ""
}

// removesTool reports an entry of opencode's plugin list that takes away a tool which ambit has too.
func removesTool(n *node) bool {
	pattern, removes := strings.CutPrefix(n.text, "-")
	covers := func(name string) bool { return policy.Match(pattern, "opencode.tool."+name) }
	return removes && strings.HasPrefix(pattern, "opencode.") && slices.ContainsFunc(permissionNames(), covers)
}

// namesTool reports whether n names a tool. Any name with an underscore counts as an MCP server's tool.
func namesTool(n *node) bool { return governs(n.text) || strings.Contains(n.text, "_") }

// limitsRouting reports a setting on where a conversation may be processed or kept.
func limitsRouting(n *node) bool {
	switch bareKey(n.key) {
	case "zdr", "zerodataretention", "disallowprompttraining":
		return n.text != "false"
	case "datacollection":
		return n.text != "allow"
	case "inferencegeo":
		return n.text != "global"
	case "provider", "gateway":
		return slices.ContainsFunc(n.children, func(c *node) bool {
			return c.key == "only" || c.key == "ignore" || c.key == "allow_fallbacks" && c.text == "false"
		})
	}
	return false
}

// listsTools reports the way in which other agents' files limit the tools of an agent or an MCP server.
func listsTools(section string, n *node) bool {
	keys := []string{
		"tools", "allowedtools", "disallowedtools", "includetools", "excludetools", "enabledtools", "disabledtools",
	}
	limits := slices.ContainsFunc(items(n), func(c *node) bool { return c.kind != null && c.text != "*" })
	hasTools := slices.Contains([]string{"agent", "agents", "mode", "mcp"}, section)
	return limits && hasTools && slices.Contains(keys, bareKey(n.key))
}

func bareKey(key string) string {
	return strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(key))
}
