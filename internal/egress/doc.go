// Package egress is the only dialer in the program.
//
// A [Dialer] makes every connection. Each connection names its [Purpose], and is checked against the perimeter on the
// address that is really dialled, so a DNS answer cannot lead it elsewhere. A request that leaves this host is written
// to the audit log before it is sent. A [Target] is a host and port in the one spelling that is both judged and
// dialled.
//
// This package knows no permission rules. A caller that acts for the agent must pass the gate first. Callers must also
// give [Options] a Log if they make requests. A refusal is a [*RefusedError].
package egress
