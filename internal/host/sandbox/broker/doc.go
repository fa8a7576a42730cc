// Package broker handles a command's system calls inside the supervisor.
//
// A seccomp filter stops each call that a rule could apply to. The Broker copies the call's arguments, opens the files
// that they name, asks its Gate whether the access is allowed, and makes the call itself. So the command cannot change
// anything between the check and the use. A few calls, such as exec, can only be made by the command itself; the
// broker checks those and then lets the kernel go on.
//
// As root, a command can change its user. The broker then acts with the rights of the thread that made each call.
//
// Probe finds the Features of this host's kernel. For each command, the caller calls Prepare and Start, with garbage
// collection off. It then calls Follow and Wait from one thread, and Close when the last process has gone.
package broker
