package broker

import (
	"errors"
	"os"
	"path"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// A privileged broker handles each call with the rights of the thread that made it, from the first step of the path
// to the call itself. It takes its own back only where it says so: asBroker for the policy and the record, and inspect
// for the caller's memory and descriptors. A mistake therefore makes a call fail, and gives no right away.

// changesRights reports whether a call that the filter has stopped may change a thread's rights, now or at an exec.
func changesRights(nr int32) bool { return nr == unix.SYS_PRCTL || slices.Contains(rightsCalls(), nr) }

// noteRightsChange lets the kernel make the change. Until the first one, all of a command's threads have the same.
func (c *call) noteRightsChange() reply {
	c.rightsVary = true
	c.caller.forgetRights()
	return reply{proceed: true}
}

// callersRights returns nil if the supervisor has no privilege, so that every caller's rights are its own.
// The caller cannot change them while it waits.
func (c *call) callersRights() (*rights, error) {
	if c.privilege == nil {
		return nil, nil
	}
	if !c.rightsVary {
		return &c.privilege.plain, nil
	}
	c.mayBeHidden = true
	k := c.caller
	if c.nr == unix.SYS_EXECVE || c.nr == unix.SYS_EXECVEAT {
		defer k.forgetRights()
	}
	if k != nil && k.rights != nil && k.alive() {
		return k.rights, nil
	}
	var status []byte
	_ = c.inspect(func() (err error) { // With no status, there are no rights in it.
		status, err = wholeFile(c.proc, c.entry("status"))
		return err
	})
	found, err := rightsIn(status)
	if err != nil || !c.listener.waiting(c.id) { // The id may be another thread's by now.
		return nil, unix.ESRCH
	}
	r := &found
	if found == c.privilege.plain {
		r = &c.privilege.plain
	}
	// A second thread could be in an exec, from which it would return with this one's id and its own rights.
	if threads, _ := number(status, "Threads", 10); threads == 1 && k != nil && k.pidfd >= 0 {
		k.rights = r
	}
	return r, nil
}

// with runs f on a thread that has the rights r. Nil stands for the supervisor's own, if those are all that there are.
func (c *call) with(r *rights, f func()) {
	if r == c.current || r == nil {
		f()
		return
	}
	before, from := c.current, c.current
	if from == nil {
		from = &c.privilege.full
	}
	if c.current = r; *from == *r {
		f()
	} else {
		runtime.LockOSThread() // Go starts no new thread from a locked one, so none inherits these rights.
		c.privilege.change(from, r)
		f()
		c.privilege.change(r, from)
		runtime.UnlockOSThread()
	}
	c.current = before
}

// asCaller runs f with the caller's rights. The real and the saved user stay the supervisor's, because they say who
// may signal it, and no check of a file or a connection looks at them.
func (c *call) asCaller(f func()) {
	r := c.rights
	if r != nil && r != &c.privilege.plain {
		r = new(*r)
		r.user.real, r.user.saved = c.privilege.full.user.real, c.privilege.full.user.saved
	}
	c.with(r, f)
}

// asSender is asCaller for a signal or a message, where the kernel looks at the real and the saved user too.
func (c *call) asSender(f func()) { c.with(c.rights, f) }

// inBackground runs f in another goroutine, with the caller's rights. F must not use the call.
func (c *call) inBackground(f func()) { go (&call{Broker: c.Broker, rights: c.rights}).asCaller(f) }

// asBroker runs f with the rights that the command started with, whatever the caller has given up since.
func (c *call) asBroker(f func()) {
	if c.current == nil {
		f()
		return
	}
	c.with(&c.privilege.plain, f)
}

// withMore runs do with some capabilities added to the thread's.
func (c *call) withMore(caps capabilities, do func() error) (err error) {
	more := *c.current
	more.caps |= caps
	c.with(&more, func() { err = do() })
	return err
}

func isRefusal(err error) bool { return errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM) }

// inspect runs do, which reaches into a process for the broker's own use, with the capabilities for that.
func (c *call) inspect(do func() error) error {
	if c.current == nil {
		return do()
	}
	if c.current == &c.privilege.plain { // These are enough, unless the process has ever changed its user.
		if err := do(); !isRefusal(err) && (!c.mayBeHidden || !errors.Is(err, unix.ENOENT)) {
			return err
		}
	}
	return c.withMore(c.privilege.full.caps, do)
}

// openFor opens a file for the caller. The kernel lets a process into its own part of /proc even where it keeps the
// same user's other processes out, and the broker is another process. So if the kernel refuses, and the descriptor
// about is of that part, openFor tries again with what makes up for the difference.
func (c *call) openFor(about, dir int, name string, flags int, mode uint32) (int, error) {
	fd, err := unix.Openat(dir, name, flags, mode)
	if c.current == nil || !isRefusal(err) || !onProc(about) {
		return fd, err
	}
	place, _ := c.nameOf(about)
	pid, last := owner(place)
	if own := c.process(int(c.tid)); pid == 0 || own == 0 || c.process(pid) != own {
		return fd, err
	}
	caps := inspection
	if last == "fd" || last == "map_files" || last == "comm" && path.Base(path.Dir(path.Dir(place))) == "task" {
		caps |= 1 << unix.CAP_DAC_OVERRIDE
	}
	err = c.withMore(caps, func() (err error) {
		fd, err = unix.Openat(dir, name, flags, mode)
		return err
	})
	return fd, err
}

// fileUser is the user as whom the caller uses files.
func (c *call) fileUser() uint32 {
	if c.rights == nil {
		return uint32(os.Geteuid())
	}
	return c.rights.user.fs
}

// callerHas reports whether the caller has any of some capabilities.
func (c *call) callerHas(caps capabilities) bool { return c.rights != nil && c.rights.caps&caps != 0 }

// hasDroppedRights reports whether the caller is no longer the user who started the command, with all of those rights.
func (c *call) hasDroppedRights() bool {
	return c.rights != nil && (c.rights.user != c.privilege.plain.user || c.rights.caps != c.privilege.plain.caps)
}
