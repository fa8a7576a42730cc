package broker

import (
	"errors"

	"golang.org/x/sys/unix"
)

// capabilities is a set, with one bit for each.
type capabilities uint64

const (
	// administration is what root needs to work on other users' files and processes. The gate judges all such work.
	administration capabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_DAC_READ_SEARCH |
		1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID | 1<<unix.CAP_SETFCAP | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_LEASE |
		1<<unix.CAP_KILL | 1<<unix.CAP_SYS_NICE | 1<<unix.CAP_SYS_RESOURCE | 1<<unix.CAP_IPC_OWNER |
		1<<unix.CAP_IPC_LOCK | 1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_SYSLOG | 1<<unix.CAP_AUDIT_WRITE
	changingUser capabilities = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	// inspection lets the supervisor read the memory and descriptors of a process that has changed its user.
	// No command has it.
	inspection capabilities = 1 << unix.CAP_SYS_PTRACE
)

type capabilitySets struct{ effective, permitted, inheritable capabilities }

func threadCapabilities() (capabilitySets, error) {
	var halves [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &halves[0])
	join := func(low, high uint32) capabilities { return capabilities(high)<<32 | capabilities(low) }
	return capabilitySets{
		effective:   join(halves[0].Effective, halves[1].Effective),
		permitted:   join(halves[0].Permitted, halves[1].Permitted),
		inheritable: join(halves[0].Inheritable, halves[1].Inheritable),
	}, err
}

// apply gives the sets to the current thread.
func (s capabilitySets) apply() error {
	var halves [2]unix.CapUserData
	for i := range halves {
		half := func(set capabilities) uint32 { return uint32(set >> (32 * i)) }
		halves[i] = unix.CapUserData{
			Effective: half(s.effective), Permitted: half(s.permitted), Inheritable: half(s.inheritable),
		}
	}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &halves[0])
}

// DropCapabilities takes from the current thread, for good, each capability that would be a way round a rule.
// Call it before starting a supervisor, and say whether that one will have a broker.
func DropCapabilities(brokered bool) error {
	sets, err := threadCapabilities()
	if err != nil {
		return err
	}
	switch {
	case !brokered:
		return sets.keepOnly(administration | changingUser)
	case sets.permitted&inspection == 0: // As in Docker. The broker could serve no process that had changed its user.
		return sets.keepOnly(administration)
	}
	return sets.keepOnly(administration | changingUser | inspection)
}

// keepOnly limits the current thread, which has the sets s. With no_new_privs, an exec cannot bring the others back.
func (s capabilitySets) keepOnly(kept capabilities) error {
	// The bounding set goes too. If an exec would otherwise gain from it, the kernel also undoes a seteuid.
	for bit := 0; bit < 64 && s.effective&(1<<unix.CAP_SETPCAP) != 0; bit++ {
		if kept&(1<<bit) != 0 {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(bit), 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // The kernel knows no more.
		} else if err != nil {
			return err
		}
	}
	return capabilitySets{s.effective & kept, s.permitted & kept, s.inheritable & kept}.apply()
}
