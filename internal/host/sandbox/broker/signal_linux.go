package broker

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/landlock"
	"ambit/internal/policy/effect"
)

const ambitIsClosed = "a command cannot signal or adjust ambit"

// needProcess asks whether the command may affect a process outside itself.
func (c *call) needProcess(pid int, what string, barred bool) error {
	name := strings.TrimSpace(string(c.procFile(strconv.Itoa(pid) + "/comm")))
	a := effect.Access{Permission: effect.Signal, Address: fmt.Sprintf("%s %d (%s)", what, pid, name)}
	a.Names, a.Args = []string{name}, []string{strconv.Itoa(pid)}
	if barred || c.protected(pid) {
		a.Barred = ambitIsClosed
	}
	return c.need(a, nil)
}

// ownGroup reports whether a process group is the command's. A group lies within one session,
// and a session that has a process of the command in it has no others.
func (c *call) ownGroup(group int) bool {
	if callersGroup, err := unix.Getpgid(int(c.tid)); err == nil && callersGroup == group {
		return true
	}
	return c.inside(group)
}

func (c *call) kill(pid, signal int) reply {
	switch {
	case pid == 0, pid > 0 && c.inside(pid), pid < -1 && c.ownGroup(-pid):
		return reply{proceed: true}
	case pid == -1:
		everyone := effect.Access{Permission: effect.Signal, Address: "every process", Barred: ambitIsClosed}
		return failed(c.need(everyone, nil))
	}
	if err := c.signal(pid, 0); err != nil || signal == 0 {
		return reply{err: err}
	}
	what, barred := unix.SignalName(unix.Signal(signal))+" to process", false
	if pid < 0 {
		if c.Features.Landlock >= landlock.Scopes && c.process(-pid) == 0 {
			// The group's leader has gone. Landlock lets the signal reach only the command's own processes.
			return reply{proceed: true}
		}
		ambits, _ := unix.Getpgid(c.Ambit)
		what, barred = what+" group", -pid == ambits || c.groupHasTerminal(-pid)
	}
	if err := c.needProcess(max(pid, -pid), what, barred); err != nil {
		return failed(err)
	}
	return reply{err: c.change(func() error { return c.signal(pid, signal) })}
}

// signal sends a signal for the caller.
func (c *call) signal(pid, signal int) (err error) {
	c.asSender(func() { err = unix.Kill(pid, unix.Signal(signal)) })
	return err
}

func (c *call) killByDescriptor() reply {
	pid, err := number(c.procFile(c.entry("fdinfo/"+strconv.Itoa(c.int(0)))), "Pid", 10)
	if err != nil || pid == 0 {
		return failed(unix.ESRCH)
	}
	r := c.kill(int(pid), c.int(1))
	if r.proceed && c.Features.Landlock < landlock.Scopes { // the descriptor could be swapped for another
		return reply{err: c.signal(int(pid), c.int(1))}
	}
	return r
}

// adjust is for calls that name a process in a register, which cannot change once it is judged.
func (c *call) adjust(pid int) reply {
	if pid > 0 && !c.inside(pid) && c.process(pid) != 0 {
		if err := c.needProcess(pid, "a change to process", false); err != nil {
			return failed(err)
		}
	}
	return reply{proceed: true}
}

// setOwner keeps a descriptor's signals within the command.
func (c *call) setOwner() reply {
	if pid := c.int(2); pid > 0 && !c.inside(pid) || pid < 0 && !c.ownGroup(-pid) {
		return failed(unix.EPERM)
	}
	return reply{proceed: true}
}
