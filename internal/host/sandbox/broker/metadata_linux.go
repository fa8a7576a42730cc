package broker

import (
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/saved"
	"ambit/internal/policy/effect"
)

// alter changes a file's size or metadata, which Landlock does not see. The
// change goes through the pinned descriptor, so it reaches the file that was judged.
func (c *call) alter(find finder, do func(t *target) error) reply {
	t, err := find()
	if err != nil {
		return failed(err)
	}
	t.operation = c.alteration()
	itself := *t
	itself.viaProc = false // Being given a file as output does not allow changing its mode.
	if err := c.needFile(effect.Edit, &itself, func() error {
		const overOwners = 1<<unix.CAP_FOWNER | 1<<unix.CAP_CHOWN | 1<<unix.CAP_SETFCAP
		if !c.callerHas(overOwners) && c.fileUser() != t.stat.Uid && access(t.fd, unix.W_OK) != nil {
			return unix.EPERM
		}
		return nil
	}); err != nil {
		return failed(err)
	}
	if t.is(unix.S_IFCHR) && !c.own.hasTerminal(t.stat.Rdev) && t.stat.Mode&unix.S_IWOTH != 0 &&
		t.operation != effect.Touch {
		return failed(unix.EPERM) // any program may write to /dev/null, but none may change it
	}
	t.ownProcess, t.viaProc = itself.ownProcess, false
	op := saved.Alter
	if t.operation == effect.Write {
		op = saved.Write
		c.keepBackups(t)
	}
	var save saver
	if op == saved.Alter || t.is(unix.S_IFREG) { // Nothing else can be truncated.
		save = c.modification(t, op)
	}
	return c.commit(func() error { return do(t) }, save, t)
}

// alteration says which operation the call is. The older calls that set times count as any change of metadata.
func (c *call) alteration() effect.Operation {
	switch c.nr {
	case unix.SYS_TRUNCATE:
		return effect.Write
	case unix.SYS_UTIMENSAT:
		return effect.Touch
	}
	return effect.Metadata
}

func (c *call) truncate(p place, length int64) reply {
	if length < 0 {
		return failed(unix.EINVAL)
	}
	return c.alter(c.named(p, 0), func(t *target) error {
		// The kernel would hold the call to the broker's limit, and not to the caller's.
		if t.is(unix.S_IFREG) && length > t.stat.Size && uint64(length) > c.limit(unix.RLIMIT_FSIZE, "Max file size") {
			_ = c.inspect(func() error { return unix.Kill(int(c.tid), unix.SIGXFSZ) })
			return unix.EFBIG
		}
		return unix.Truncate(ownFDPath(t.fd), length)
	})
}

func (c *call) chmod(mode int) func(*target) error {
	return func(t *target) error {
		if t.is(unix.S_IFLNK) {
			return unix.EOPNOTSUPP
		}
		if c.table[unix.SYS_FCHMODAT2].handle != nil { // which spares a look-up in /proc
			return unix.Fchmodat(t.fd, "", uint32(c.args[mode]), unix.AT_EMPTY_PATH)
		}
		return unix.Chmod(ownFDPath(t.fd), uint32(c.args[mode]))
	}
}

func (c *call) chown(user int) func(*target) error {
	return func(t *target) error { return unix.Fchownat(t.fd, "", c.int(user), c.int(user+1), unix.AT_EMPTY_PATH) }
}

// The units in which the calls that set times give the part of a second.
const (
	seconds      = 0
	nanoseconds  = 1
	microseconds = 1000
)

func (c *call) utimes(times int, unit int64) func(*target) error {
	return func(t *target) error {
		var given []unix.Timespec
		if address := c.args[times]; address != 0 && unit == seconds {
			w, err := c.words(address, 2)
			if err != nil {
				return err
			}
			given = []unix.Timespec{{Sec: int64(w[0])}, {Sec: int64(w[1])}}
		} else if address != 0 {
			w, err := c.words(address, 4)
			if err != nil {
				return err
			}
			given = []unix.Timespec{
				{Sec: int64(w[0]), Nsec: int64(w[1]) * unit}, {Sec: int64(w[2]), Nsec: int64(w[3]) * unit},
			}
		}
		return unix.UtimesNanoAt(t.fd, "", given, unix.AT_EMPTY_PATH)
	}
}

const maxValue = 64 << 10 // of an extended attribute

// getxattr judges a "user." attribute as the file's content, as the kernel does. Labels and ACLs are like its mode.
func (c *call) getxattr(find finder) reply {
	name, err := c.string(c.args[1])
	if err != nil {
		return failed(err)
	}
	t, err := find()
	if err != nil {
		return failed(err)
	}
	size, err := unix.Getxattr(ownFDPath(t.fd), name, nil)
	if err == nil && strings.HasPrefix(name, "user.") {
		err = c.needFile(effect.Read, t, nil)
	}
	if err != nil || size == 0 {
		return reply{err: err}
	}
	value := make([]byte, min(c.args[3], maxValue))
	if size, err = unix.Getxattr(ownFDPath(t.fd), name, value); err != nil {
		return failed(err)
	}
	if !c.listener.waiting(c.id) { // Its id may be another process's by now.
		return failed(unix.ESRCH)
	}
	return reply{value: int64(size), err: c.transfer(unix.SYS_PROCESS_VM_WRITEV, c.args[2], value[:size])}
}

func (c *call) setxattr(t *target) error {
	name, err := c.string(c.args[1])
	if err != nil {
		return err
	}
	if c.args[3] > maxValue {
		return unix.E2BIG
	}
	value, err := c.bytes(c.args[2], c.args[3], maxValue)
	if err != nil {
		return err
	}
	return unix.Setxattr(ownFDPath(t.fd), name, value, c.int(4))
}

func (c *call) removexattr(t *target) error {
	name, err := c.string(c.args[1])
	if err != nil {
		return err
	}
	return unix.Removexattr(ownFDPath(t.fd), name)
}
