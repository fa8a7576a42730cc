package policy

import "ambit/internal/policy/effect"

// Irreversible guards a change whose old state cannot be saved.
const Irreversible Guard = "cannot be undone"

// Unsaved is the condition of the built-in rule that asks about such a change.
const Unsaved Condition = "with no undo"

// AskUnsaved is the question about destroying what cannot be saved. Outside the project only a person can answer it.
func (p *Policy) AskUnsaved(name, why string) Verdict {
	return Verdict{
		Request: Request{Permission: effect.Edit, Resource: name}, Action: Ask,
		Rule: builtIn(effect.Edit, "*", Ask).when(Unsaved), Layer: defaultsName, builtIn: true,
		Guard: Irreversible, Note: why, PersonOnly: !p.inProject(name),
	}
}

// OperatorAllows reports whether a change needs no answer, and a rule other than the defaults says so.
func (p *Policy) OperatorAllows(name string) bool {
	verdicts := p.WithGrants(nil).Decide(Request{Permission: effect.Edit, Resource: name})
	return verdicts.Action() == Allow && !verdicts[len(verdicts)-1].builtIn
}

// IsCache reports a change that builds make to a toolchain's cache.
func (p *Policy) IsCache(a effect.Access) bool {
	return p.isCache(&Request{
		Permission: a.Permission, Resource: a.Path.Real, Folder: a.Path.Folder, Operation: a.Operation, Made: a.Made,
	})
}

// closedForUndo is the verdict on saved state. It names the whole folder, so a walk through it is refused only once.
func closedForUndo(r Request, folder string) Verdict {
	r.Resource = folder
	return Closed(r, "this is what ambit keeps for undo, which is never open to the agent; "+
		"ambit frees it by itself when its disk is nearly full")
}
