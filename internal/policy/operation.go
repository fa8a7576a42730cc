package policy

import "ambit/internal/policy/effect"

// The conditions by which an exemption names its operations, worded for display.
const (
	Writing   Condition = "opening for writing"
	Creating  Condition = "creating, or changing what the command made"
	Rewriting Condition = "rewriting"
	Pruning   Condition = "rewriting or removing"
	Linking   Condition = "linking"
)

// covers reports whether the condition lets a rule apply to r's operation. Other conditions always do.
func (c Condition) covers(r *Request) bool {
	switch op := r.Operation; c {
	case Writing:
		return op == effect.Write || op == effect.Touch
	case Creating:
		return op == effect.Create || r.Made
	case Rewriting:
		return op == effect.Replace || Writing.covers(r)
	case Pruning:
		return op == effect.Remove || Rewriting.covers(r)
	case Linking:
		return op == effect.Link
	}
	return true
}

// only puts a condition on each of the rules.
func only(c Condition, rules []Rule) []Rule {
	for i := range rules {
		rules[i].When = c
	}
	return rules
}
