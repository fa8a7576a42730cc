package broker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ids are a thread's user ids, or its group ids.
type ids struct{ real, effective, saved, fs uint32 }

// rights are what the kernel checks when a thread makes a call. Each thread has its own, and only it can change them.
type rights struct {
	user, group ids
	groups      string       // the array that setgroups takes
	caps        capabilities // the effective ones
}

// rightsIn reads a thread's status file.
func rightsIn(status []byte) (rights, error) {
	users, userErr := numbers(status, "Uid")
	groups, groupErr := numbers(status, "Gid")
	further, furtherErr := numbers(status, "Groups")
	caps, capsErr := number(status, "CapEff", 16)
	if errors.Join(userErr, groupErr, furtherErr, capsErr) != nil || len(users) != 4 || len(groups) != 4 {
		return rights{}, unix.ESRCH
	}
	var packed []byte
	for _, id := range further {
		packed = binary.NativeEndian.AppendUint32(packed, id)
	}
	return rights{
		user:   ids{users[0], users[1], users[2], users[3]},
		group:  ids{groups[0], groups[1], groups[2], groups[3]},
		groups: string(packed), caps: capabilities(caps),
	}, nil
}

// numbers reads a line of ids.
func numbers(status []byte, name string) (list []uint32, err error) {
	_, rest, found := bytes.Cut(status, []byte("\n"+name+":"))
	line, _, whole := bytes.Cut(rest, []byte("\n"))
	if !found || !whole {
		return nil, unix.ESRCH
	}
	for field := range bytes.FieldsSeq(line) {
		id, err := strconv.ParseUint(string(field), 10, 32)
		if err != nil {
			return nil, err
		}
		list = append(list, uint32(id))
	}
	return list, nil
}

// privilege describes a supervisor that has capabilities, whose commands can therefore have other rights than its own.
type privilege struct {
	full  rights // of any thread of the supervisor that is not acting for a command
	plain rights // with which a command starts
	sets  capabilitySets
}

// ownPrivilege returns nil for a supervisor that has no capabilities.
func ownPrivilege(proc int) (*privilege, error) {
	sets, err := threadCapabilities()
	if err != nil || sets.permitted == 0 {
		return nil, err
	}
	status, readErr := wholeFile(proc, "thread-self/status")
	full, err := rightsIn(status)
	if err = errors.Join(readErr, err); err != nil {
		return nil, fmt.Errorf("reading the supervisor's own rights: %w", err)
	}
	p := &privilege{full: full, plain: full, sets: sets}
	p.plain.caps &^= inspection
	return p, nil
}

// change gives the current thread, which must be locked, other rights. It keeps its permitted capabilities, so it can
// change back. The calls are raw because Go's own change every thread.
func (p *privilege) change(from, to *rights) {
	// The kernel has given a command these rights, and the supervisor may do all that a command may. If it fails even
	// so, nobody knows what this thread could do, and the supervisor must not go on.
	must := func(err error) {
		if err != nil {
			panic(fmt.Errorf("changing a thread's rights: %w", err))
		}
	}
	set := func(trap uintptr, a, b, c uint32) {
		if _, _, errno := unix.RawSyscall(trap, uintptr(a), uintptr(b), uintptr(c)); errno != 0 {
			must(errno)
		}
	}
	setFS := func(trap uintptr, id ids) { // These report no error, only the id that the thread had.
		if id.fs == id.effective {
			return
		}
		_, _, _ = unix.RawSyscall(trap, uintptr(id.fs), 0, 0)
		if now, _, _ := unix.RawSyscall(trap, uintptr(id.fs), 0, 0); uint32(now) != id.fs {
			must(unix.EPERM)
		}
	}
	use := func(caps capabilities) {
		must(capabilitySets{caps & p.sets.permitted, p.sets.permitted, p.sets.inheritable}.apply())
	}
	if from.user != to.user || from.group != to.group || from.groups != to.groups {
		use(p.sets.permitted)
	}
	if from.groups != to.groups {
		list := unsafe.StringData(to.groups)
		_, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(to.groups)/4), uintptr(unsafe.Pointer(list)), 0)
		if errno != 0 {
			must(errno)
		}
	}
	if from.group != to.group {
		set(unix.SYS_SETRESGID, to.group.real, to.group.effective, to.group.saved)
		setFS(unix.SYS_SETFSGID, to.group)
	}
	if from.user != to.user {
		if to.user.real != 0 && to.user.saved != 0 {
			set(unix.SYS_PRCTL, unix.PR_SET_KEEPCAPS, 1, 0)
		}
		set(unix.SYS_SETRESUID, to.user.real, to.user.effective, to.user.saved)
		if to.user.fs != to.user.effective {
			use(p.sets.permitted)
		}
		setFS(unix.SYS_SETFSUID, to.user)
	}
	use(to.caps)
}
