// Package policy decides requests. It is pure: rules and a request go in, and verdicts come out.
//
// A [Request] is a permission and a resource, such as editing /etc/hosts. A [Rule] matches requests by a pattern, and
// says allow, ask or deny. A [Verdict] is the action for one request, with the rule that decided it. One tool call can
// make several requests, and the strictest of their verdicts counts.
//
// Rules come in layers: the built-in defaults, each config file, the agent, the command line. Within that stack the
// last rule that matches wins. A [Ceiling] stands apart from the stack. It can make a verdict stricter but never
// looser, so a machine's rules hold whatever a user or a project writes.
//
// A [Grant] is a person's Always answer. It lifts asks, and never a deny. A [Guard] marks a request that could defeat
// the rules themselves, such as leaving the sandbox.
//
// [New] compiles a [Spec] into a [Policy], which never changes. The package asks nobody and enforces nothing: package
// gate does that. Callers must resolve links in a path before they ask, and must give the request the [TrustLevel] of
// the command that makes it.
package policy
