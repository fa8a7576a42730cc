package policy

import (
	"slices"
	"strings"

	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// ChangingAsRoot guards a change that a file tool makes through sudo.
const ChangingAsRoot Guard = "changes a file as root"

// DecideAsRoot judges a read or an edit that a tool makes through sudo. Every rule for the file holds, and the last
// verdict is on using root.
func (p *Policy) DecideAsRoot(r Request) Verdicts {
	for _, other := range []string{"/.local/share/ambit/", "/opencode/auth.json/", "/opencode/mcp-auth.json/"} {
		if strings.Contains(r.Resource+"/", other) {
			return Verdicts{Closed(r, "no user's ambit data or stored keys are open to the agent")}
		}
	}
	root := p.judgeRoot(r)
	if r.Permission != effect.Read {
		return append(p.Decide(r), root)
	}
	// The question about root already says that the file is private and where it is, so it stands for those two
	// built-in asks. If a rule allows root there is no such question, and they hold.
	asks := root.Action == Ask
	disk := Disk(closedDisk{r.Disk})
	if asks || r.Disk == nil {
		disk = nil
	}
	r.Disk, r.Mounted = disk, slices.Clone(r.Mounted)
	for i := range r.Mounted {
		r.Mounted[i].Disk = disk
	}
	verdicts := slices.DeleteFunc(p.Decide(r), func(v Verdict) bool {
		outside := v.Request.Permission == effect.External && v.Action == Ask
		return asks && outside && v.builtIn && v.General() && !v.firm && !v.PersonOnly
	})
	return append(verdicts, p.grant(root))
}

// A closedDisk takes a file that this user cannot look at for a private one.
type closedDisk struct{ Disk }

func (d closedDisk) Stat(name string) (FileStat, bool) {
	if stat, exists := d.Disk.Stat(name); exists {
		return stat, true
	}
	return FileStat{Mode: 0o600}, true
}

func (p *Policy) judgeRoot(file Request) Verdict {
	r := Request{Permission: effect.SudoRead, Resource: file.Resource, Aliases: file.Aliases, Folder: file.Folder}
	like := shell.Command{Words: []string{"sudo", "cat", file.Resource}}
	if file.Permission == effect.Edit {
		r.Permission, like.Words[1] = effect.SudoEdit, "tee"
	}
	v := Verdict{Request: r, Action: Ask, Rule: builtIn(r.Permission, "*", Ask), Layer: defaultsName, builtIn: true}
	if c := p.rootRule(p.layers, &r, like); c != nil {
		v = c.verdict(&r)
	}
	for _, ceiling := range p.ceilings {
		v = stricter(v, p.rootRule(ceiling, &r, like).verdict(&r))
	}
	v.PersonOnly = v.Action == Ask
	if r.Permission == effect.SudoEdit {
		v.Guard = ChangingAsRoot
	}
	return v
}

// rootRule returns the rule of s that decides about using root for a file, or nil. That is a rule under r's own
// permission, or else one for the sudo command that is like r. A deny of either holds.
func (p *Policy) rootRule(s *stack, r *Request, like shell.Command) *rule {
	own := p.lastMatch(s, &query{Request: r, skips: func(c *rule) bool {
		return c.layer.Default || c.Action == Allow && (c.name != string(r.Permission) || c.layer.Untrusted)
	}})
	leaving, line := commandRequest(effect.Unconfined, like), commandRequest(effect.Bash, like)
	naming := p.ruleNaming(s, &leaving, "sudo")
	for _, c := range []*rule{own, naming, p.lastMatch(s, &query{Request: &line})} {
		if c != nil && c.Action == Deny {
			return c
		}
	}
	if own != nil && (naming == nil || own.name == string(r.Permission)) {
		return own
	}
	return naming
}
