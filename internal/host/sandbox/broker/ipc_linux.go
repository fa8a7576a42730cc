package broker

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"ambit/internal/policy/effect"
)

// An ipcKind is one of System V's three kinds of object.
type ipcKind struct {
	name     string
	control  uintptr  // its ctl call
	command  int      // the argument of that call which says what to do
	looks    []uint32 // the commands that change nothing
	getFlags int      // the argument of its get call that has the flags
}

type ipcObject struct {
	kind string
	id   int
}

func addIPCCalls(t map[int32]handler) {
	const stat, info = unix.IPC_STAT, 3
	// After those two come each kind's own STAT, INFO and STAT_ANY, and for semaphores GETPID to GETZCNT.
	memory := ipcKind{"shared memory", unix.SYS_SHMCTL, 1, []uint32{stat, info, 13, 14, 15}, 2}
	queue := ipcKind{"message queue", unix.SYS_MSGCTL, 1, []uint32{stat, info, 11, 12, 13}, 1}
	semaphores := ipcKind{"semaphore set", unix.SYS_SEMCTL, 2, []uint32{stat, info, 18, 19, 20, 11, 12, 13, 14, 15}, 2}
	for nr, k := range map[int32]ipcKind{unix.SYS_SHMGET: memory, unix.SYS_MSGGET: queue, unix.SYS_SEMGET: semaphores} {
		creates := ifIn(0, []uint32{unix.IPC_PRIVATE}, stop(), ifBits(k.getFlags, unix.IPC_CREAT, stop(), allow()))
		t[nr] = handler{func(c *call) reply { return c.getIPC(k) }, creates}
		changes := ifIn(k.command, k.looks, allow(), stop())
		t[int32(k.control)] = handler{func(c *call) reply { return c.controlIPC(k) }, changes}
	}
	for nr, k := range map[int32]ipcKind{
		unix.SYS_SHMAT: memory, unix.SYS_MSGSND: queue, unix.SYS_MSGRCV: queue,
		unix.SYS_SEMOP: semaphores, unix.SYS_SEMTIMEDOP: semaphores,
	} {
		t[nr] = handler{handle: func(c *call) reply { return c.useIPC(k, "use") }}
	}
	t[unix.SYS_MQ_OPEN] = handler{handle: (*call).openQueue}
	t[unix.SYS_MQ_UNLINK] = handler{handle: (*call).unlinkQueue}
}

// forOthers are the bits of a mode that let other users in.
const forOthers = 0o066

// sharing is the request to open an object to other users, who could then read what the command puts there.
func sharing(object string) effect.Access {
	return effect.Access{Permission: effect.Signal, Address: "sharing of its " + object + " with other users"}
}

// getIPC makes the object itself, and exclusively, which is the only way to know that it is the command's own.
func (c *call) getIPC(k ipcKind) reply {
	if c.int(k.getFlags)&forOthers != 0 {
		if err := c.need(sharing("System V "+k.name), nil); err != nil {
			return failed(err)
		}
	}
	var id int
	get := func(flags int) error {
		args := c.args
		args[k.getFlags] = uint64(uint32(flags))
		n, _, errno := unix.Syscall(uintptr(c.nr), uintptr(args[0]), uintptr(args[1]), uintptr(args[2]))
		if id = int(n); errno != 0 {
			return errno
		}
		return nil
	}
	err := c.change(func() error {
		made, err := createOrFind(c.int(k.getFlags), unix.IPC_CREAT, unix.IPC_EXCL, get)
		if made {
			c.own.ipc[ipcObject{k.name, id}] = true
		}
		return err
	})
	return reply{value: int64(id), err: err}
}

// createOrFind makes a call that may create an object, and reports whether it did.
func createOrFind(flags, create, exclusive int, try func(flags int) error) (made bool, err error) {
	for {
		if err = try(flags | exclusive); !errors.Is(err, unix.EEXIST) || flags&exclusive != 0 {
			return err == nil, err
		}
		if err = try(flags &^ create); !errors.Is(err, unix.ENOENT) { // or it was removed in between
			return false, err
		}
	}
}

func (c *call) controlIPC(k ipcKind) reply {
	if c.int(k.command) == unix.IPC_RMID {
		return c.useIPC(k, "removal")
	}
	if c.int(k.command) == unix.IPC_SET && c.own.ipc[ipcObject{k.name, c.int(0)}] { // It sets the owner and the mode.
		return reply{err: c.need(sharing("System V "+k.name), nil), proceed: true}
	}
	return c.useIPC(k, "change")
}

// useIPC leaves the call to the kernel, as the object's id is in a register and cannot change.
func (c *call) useIPC(k ipcKind, what string) reply {
	id := c.int(0)
	if c.own.ipc[ipcObject{k.name, id}] {
		return reply{proceed: true}
	}
	a := effect.Access{Permission: effect.Signal, Address: fmt.Sprintf("%s of System V %s %d", what, k.name, id)}
	return reply{err: c.need(a, func() error { return k.missing(id) }), proceed: true}
}

// missing returns the error for an id that names nothing.
func (k ipcKind) missing(id int) error {
	var status [32]uint64 // more than any kind needs
	var errno unix.Errno
	if k.control == unix.SYS_SEMCTL {
		_, _, errno = unix.Syscall6(k.control, uintptr(id), 0, unix.IPC_STAT, uintptr(unsafe.Pointer(&status)), 0, 0)
	} else {
		_, _, errno = unix.Syscall(k.control, uintptr(id), unix.IPC_STAT, uintptr(unsafe.Pointer(&status)))
	}
	if errno == unix.EINVAL || errno == unix.EIDRM {
		return errno
	}
	return nil
}

func mqOpen(name string, flags int, mode uint64, attributes []byte) (int, error) {
	text, err := unix.BytePtrFromString(name)
	if err != nil {
		return -1, err
	}
	fd, _, errno := unix.Syscall6(unix.SYS_MQ_OPEN, uintptr(unsafe.Pointer(text)), uintptr(flags), uintptr(mode),
		uintptr(unsafe.Pointer(unsafe.SliceData(attributes))), 0, 0)
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}

// needQueue has the use of a POSIX queue judged, unless the command made it.
func (c *call) needQueue(fd int, what, name string) error {
	if c.own.files[inodeAt(fd)] {
		return nil
	}
	return c.need(effect.Access{Permission: effect.Signal, Address: what + " of POSIX message queue /" + name}, nil)
}

// openQueue opens first, which does nothing to a queue, and hands the descriptor over once that is allowed.
// Under Landlock, opening a queue to send needs /dev/mqueue to be mounted, as systemd and Docker do.
func (c *call) openQueue() reply {
	const attributesSize = 64
	name, err := c.string(c.args[0])
	var attributes []byte
	if err == nil && c.args[3] != 0 {
		attributes, err = c.bytes(c.args[3], attributesSize, attributesSize)
	}
	if err == nil && c.int(1)&unix.O_CREAT != 0 && c.int(2)&forOthers != 0 {
		err = c.need(sharing("POSIX message queue"), nil)
	}
	if err != nil {
		return failed(err)
	}
	fd, made := -1, false
	open := func(flags int) (err error) {
		fd, err = mqOpen(name, flags, c.args[2], attributes)
		return err
	}
	err = c.changeUnderUmask(func() (err error) {
		if c.int(1)&unix.O_CREAT == 0 {
			return open(c.int(1))
		}
		made, err = createOrFind(c.int(1), unix.O_CREAT, unix.O_EXCL, open)
		return err
	})
	if made {
		c.own.files[inodeAt(fd)] = true
	}
	if err == nil {
		err = c.needQueue(fd, "use", name)
	}
	if err != nil {
		closeFD(fd)
		return failed(err)
	}
	return reply{give: true, fd: fd, closeOnExec: true}
}

func (c *call) unlinkQueue() reply {
	name, err := c.string(c.args[0])
	if err != nil {
		return failed(err)
	}
	fd, err := c.keep(mqOpen(name, unix.O_RDONLY, 0, nil))
	if err == nil || errors.Is(err, unix.EACCES) { // its owner may remove a queue that it cannot read
		err = c.needQueue(fd, "removal", name)
	}
	if err != nil {
		return failed(err)
	}
	return reply{err: c.change(func() error {
		text := append([]byte(name), 0)
		if _, _, errno := unix.Syscall(unix.SYS_MQ_UNLINK, uintptr(unsafe.Pointer(&text[0])), 0, 0); errno != 0 {
			return errno
		}
		return nil
	})}
}
