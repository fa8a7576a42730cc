// Package sandbox runs commands under a supervisor, which brings their effects back to the gate.
//
// Three kinds of process take part:
//
//	ambit       holds the keys and is not dumpable; runs the gate, the proxy and the door
//	supervisor  is a second run of the binary, with no keys, few capabilities and an outer Landlock ruleset
//	command     runs under an inner Landlock ruleset and a seccomp filter
//
// A Runner starts one session's commands, and returns a Process for each. The caller supplies a Monitor, which
// gives the policy as Terms, decides each request and records what happened. The caller must close the Runner,
// which ends every process and removes the temporary folder. Probe tells what this Host's kernel can enforce.
//
// A supervisor is a subreaper and serves one command at a time, so every orphan that it adopts is that command's.
// It is used again once all of them have gone. It holds a Delegate, a copy of the policy that allows the easy
// cases without a message to ambit. Package broker handles the system calls.
//
// A command cannot gain rights inside the sandbox. When it calls sudo or a similar program, it runs the shim
// instead. The shim sends the arguments through the door to ambit, which asks the gate and runs the real program.
//
// Where sudoers allows, sudo runs a keeper in the command's place. The keeper starts a supervisor as the target user,
// and the command runs under that one, with the same Monitor.
//
// Supervisors, keepers, shims, mount probes and the process of an interactive session are all runs of ambit's own
// binary, so main must first check IsSupervisor, IsKeeper, IsLookShim, IsMountProbe and IsSession.
package sandbox
