// Package gate is the one way to an effect. It gets the policy's verdict, asks a person if need be, records the
// outcome durably, and only then lets a tool run.
//
// A [Gate] serves one session and its subagents. [Gate.Run] takes a [Call] and the plan of its effects. If a verdict
// is ask, the gate puts a [Question] to its [Asker]. The answer covers the kinds of effect and the places that the
// question showed. An Always answer becomes a grant, which lasts for the session.
//
// A command goes on having effects after it starts. The sandbox reports each one, and the gate judges it in the same
// way. A [Delegate] in the sandbox's supervisor lets through those that are already allowed.
//
// Callers must run every tool through [Gate.Run]. A [*Refusal] ends only that call. After an [*AuditError] the log
// cannot be written, and the caller must run nothing more. [Judge] gives verdicts without asking or recording.
package gate
