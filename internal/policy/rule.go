package policy

import (
	"fmt"
	"slices"
	"strconv"

	"ambit/internal/policy/effect"
)

// An Action is what a rule says. A greater one is stricter, and the zero value is none.
type Action uint8

// The actions, from the most permissive.
const (
	Allow Action = iota + 1
	Ask
	Deny
)

func (a Action) String() string { return [...]string{"none", "allow", "ask", "deny"}[a] }

// MarshalText writes the action as rules spell it.
func (a Action) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads "allow", "ask" or "deny".
func (a *Action) UnmarshalText(text []byte) error {
	for known := Allow; known <= Deny; known++ {
		if string(text) == known.String() {
			*a = known
			return nil
		}
	}
	return fmt.Errorf("%q is not allow, ask or deny", text)
}

// A Source says where a rule was written.
type Source struct {
	File string `json:"file"` // a path, or a name such as "built-in", "--permission" or "$OPENCODE_PERMISSION"
	Line int    `json:"line,omitempty"`
}

func (s Source) String() string {
	if s.Line == 0 {
		return s.File
	}
	return s.File + ":" + strconv.Itoa(s.Line)
}

// A Rule gives an action to the requests that match its two patterns.
type Rule struct {
	Permission string    `json:"permission"` // as written: a name, another name for it, or a pattern
	Pattern    string    `json:"pattern"`
	Action     Action    `json:"action"`
	When       Condition `json:"when,omitempty"` // built-in rules only
	Source     Source    `json:"source"`
	// Folder, in a built-in rule, is the start of Pattern beyond which no link is followed.
	// Any command may make a link in a cache, and that must not move the cache's exemptions.
	Folder string `json:"-"`
}

// A Condition narrows a built-in rule in a way that a pattern cannot.
type Condition string

// The conditions, worded for display.
const (
	Listing   Condition = "listing a folder"
	Reading   Condition = "reading"
	LookFirst Condition = "look first"
)

// CatchAll reports whether the rule's pattern names nothing in particular.
func (r Rule) CatchAll() bool {
	return r.Pattern == "*" || r.Pattern == "**" || r.Pattern == "/*" || r.Pattern == "/**"
}

// String gives the rule without its source, such as `bash "rm *": deny`.
func (r Rule) String() string {
	s := fmt.Sprintf("%s %q: %s", r.Permission, r.Pattern, r.Action)
	if r.When != "" {
		s += " (" + string(r.When) + ")"
	}
	return s
}

// Canonical maps opencode's other names for a permission to ambit's.
func Canonical(name string) effect.Permission {
	switch name {
	case "shell":
		return effect.Bash
	case "subagent":
		return effect.Task
	}
	if slices.Contains(editAliases(), name) {
		return effect.Edit
	}
	return effect.Permission(name)
}

// editAliases are the names of tools that edit. opencode has no permission of these names, so a rule under one
// can only make a verdict stricter. That is not so for shell and subagent, which are opencode 2's real names.
func editAliases() []string { return []string{"write", "patch", "apply_patch", "multiedit"} }

// A Layer is the rules of one origin, in the order written.
type Layer struct {
	Name  string `json:"name"` // for people: "user config", "agent review"
	Rules []Rule `json:"rules"`
	// Default marks the built-in rules of ambit or of a front end, which no user wrote.
	Default bool `json:"default,omitempty"`
	// Firm marks defaults that the operator asked for. Their asks stop even an approved command.
	Firm bool `json:"firm,omitempty"`
	// Untrusted rules can only make the verdict of earlier layers stricter.
	Untrusted bool `json:"untrusted,omitempty"`
	// Managed marks the machine's or a signed policy, whose asks only a person answers.
	Managed bool `json:"managed,omitempty"`
	// Foreign marks rules that another machine has sent. Even if they are managed there, they open nothing here.
	Foreign bool `json:"foreign,omitempty"`
}
