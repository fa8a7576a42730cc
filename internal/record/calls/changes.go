package calls

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
)

// A Verb says what became of a file.
type Verb string

// The verbs.
const (
	Created Verb = "created"
	Edited  Verb = "edited"
	Deleted Verb = "deleted"
	Moved   Verb = "moved"
	Changed Verb = "changed" // in a way that the records do not tell
)

// A Group is the files that fared alike. It may name fewer than it counts.
type Group struct {
	Verb Verb
	audit.Files
}

// Unnamed is how many files the group only counts.
func (g Group) Unnamed() int { return max(g.Count-len(g.Names), 0) }

// Changes is what a call did to files. Temporary files are left out.
type Changes struct {
	Groups []Group // none is empty
	// Touched has further names, if a group only counts some files. It may hold temporary ones.
	Touched []string
	// Unrecorded says that some or all of the call ran with no supervisor, so it may have changed anything.
	Unrecorded bool
	TakenBack  bool // its check failed, and what it had changed was restored
}

// String is a few words, such as "2 created, 1 deleted". It is "" if nothing changed.
func (c Changes) String() string {
	var parts []string
	for _, g := range c.Groups {
		parts = append(parts, fmt.Sprint(g.Count, " ", g.Verb))
	}
	switch {
	case c.Unrecorded && len(parts) > 0:
		parts = append(parts, "the rest not recorded")
	case c.Unrecorded:
		parts = append(parts, "not recorded")
	}
	if c.TakenBack {
		parts = append(parts, "taken back")
	}
	return strings.Join(parts, ", ")
}

// Changes is what the records say that the call changed.
func (c *Call) Changes() (all Changes) {
	if !c.Started() {
		return all
	}
	all.Unrecorded = c.Unconfined() || c.isForeign() ||
		c.asked(effect.Bash) && !c.Supervised && len(c.Activity.Programs)+len(c.Activity.Changed) == 0
	sum, vague := audit.Changes{}, c.Activity.Changed
	if r := c.Result; r != nil && r.Changes != nil {
		sum, vague, all.TakenBack = *r.Changes, c.Late, r.TakenBack
	} else if files := c.allowedFiles(); c.Diff != "" && !strings.Contains(c.Diff, "\n@@ -0,0 ") {
		sum.Edited = audit.Files{Count: len(files), Names: files}
	} else { // A diff from nothing is that of a new file, or of one that was empty.
		vague = slices.Concat(files, vague)
	}
	seen := map[string]bool{}
	for _, name := range slices.Concat(sum.Created.Names, sum.Edited.Names, sum.Deleted.Names, sum.Moved.Names,
		sum.Other.Names) {
		seen[name] = true
	}
	sum.Other.Names = slices.Clone(sum.Other.Names)
	for _, name := range vague {
		if !seen[name] && !Temporary(name, c.Activity.Programs) {
			seen[name], sum.Other.Count, sum.Other.Names = true, sum.Other.Count+1, append(sum.Other.Names, name)
		}
	}
	all.Groups = slices.DeleteFunc([]Group{
		{Deleted, sum.Deleted}, {Edited, sum.Edited}, {Created, sum.Created}, {Moved, sum.Moved}, {Changed, sum.Other},
	}, func(g Group) bool { return g.Count <= 0 })
	if slices.ContainsFunc(all.Groups, func(g Group) bool { return g.Unnamed() > 0 }) {
		all.Touched = slices.DeleteFunc(slices.Clone(c.Activity.Changed), func(name string) bool { return seen[name] })
	}
	return all
}

// Applied reports whether the call's Diff is known to have been made, and to stand.
func (c *Call) Applied() bool {
	r := c.Result
	return r != nil && !r.TakenBack && (r.Error == "" || r.Changes != nil && len(c.Changes().Groups) > 0)
}

// asked reports whether the call needed that permission to start.
func (c *Call) asked(p effect.Permission) bool {
	if p == effect.Bash && (c.Tool == "bash" || c.Tool == "exec") {
		return true
	}
	return len(c.Decisions) > 0 &&
		slices.ContainsFunc(c.Decisions[0].Verdicts, func(v audit.Verdict) bool { return v.Permission == string(p) })
}

// isForeign reports a tool of an MCP server, which does its work outside the call. Those are named SERVER_TOOL.
func (c *Call) isForeign() bool {
	return strings.Contains(c.Tool, "_") && !c.asked(effect.PlanEnter) && !c.asked(effect.PlanExit) &&
		c.asked(effect.Permission(c.Tool))
}

// allowedFiles lists the files that a tool other than a command was allowed to change, if it then worked.
func (c *Call) allowedFiles() (files []string) {
	if c.Result == nil || c.Result.Error != "" || len(c.Decisions) == 0 || c.asked(effect.Bash) {
		return nil
	}
	for _, v := range c.Decisions[0].Verdicts {
		edits := v.Permission == string(effect.Edit) || v.Permission == string(effect.SudoEdit)
		if edits && !slices.Contains(files, v.Resource) {
			files = append(files, v.Resource)
		}
	}
	return files
}

// Temporary reports whether name is one that `sed -i` gives its new copy, and sed is among the programs that ran. It is
// for a list of every name that a command touched. A sum of changes has no temporary files to begin with.
func Temporary(name string, programs []string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	random, ok := strings.CutPrefix(path.Base(name), "sed")
	return ok && len(random) == 6 && strings.Trim(random, alphanumeric) == "" &&
		slices.ContainsFunc(programs, func(line string) bool {
			program, _, _ := strings.Cut(line, " ")
			return path.Base(program) == "sed"
		})
}
