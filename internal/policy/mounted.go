package policy

import (
	"slices"
	"strings"
)

// decideMounted returns the asks and denies that name r's file by another of its mounts.
// Catch-alls do not count, so a folder that is mounted in the project is a part of the project.
func (p *Policy) decideMounted(r *Request) Verdicts {
	var verdicts Verdicts
	for _, other := range r.Mounted {
		other.TrustLevel, other.Scratch, other.Inert, other.Command = r.TrustLevel, r.Scratch, r.Inert, r.Command
		other.Disk = nil // whether it is private depends on where it is read
		for _, v := range p.decideFile(&other) {
			if v.Action != Allow && p.addsTo(r, v) {
				v.Note = strings.TrimSuffix("a mount shows it as "+r.Resource+"; "+v.Note, "; ")
				verdicts = append(verdicts, v)
			}
		}
	}
	return verdicts
}

// addsTo reports whether v, which is about another name, says something that r's own verdicts do not.
func (p *Policy) addsTo(r *Request, v Verdict) bool {
	if v.Guard != "" {
		return p.guardFile(Verdict{Request: *r, Action: Ask}).Guard == ""
	}
	if secret, found := p.secretByName(r.Resource); found && secret == v.Rule {
		return false
	}
	own := *r
	own.Permission = v.Request.Permission
	return !v.Rule.CatchAll() && !slices.Contains(p.Matching(own), v.Rule)
}
