// Package landlock restricts one thread, and so everything that the thread starts. It acts on a thread and not on the
// process because ambit may be linked with cgo. A restriction cannot be lifted, so call Ruleset.Restrict inside
// OnSpareThread.
package landlock

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The first ABI that has each feature. Without Renames, Landlock refuses a rename across folders, so mv copies.
const (
	Renames     = 2
	Truncation  = 3
	TCP         = 4
	Scopes      = 6
	UnixSockets = 9
	UDP         = 10
)

// ABI is the kernel's Landlock version, or 0 if it has none.
func ABI() int {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	// Inside ambit's own sandbox, the filter refuses this call outright.
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ^uintptr(0), 0, 0); errno == unix.ENOSYS {
		return 0
	}
	return int(abi)
}

// A Ruleset says which rights to take away. A restriction that the kernel's ABI does not support is skipped.
type Ruleset struct {
	ABI      int
	Writable []string // changes are possible only beneath these, or their nearest folders that exist
	Flat     []string // files can be changed beneath these too, but no folder made
	NoDial   bool     // no connection or addressed datagram
	NoUnix   bool     // nor any to a unix socket outside
	Scoped   bool     // no signal to a process outside
}

func since(abi, first int, bits uint64) uint64 {
	if abi < first {
		return 0
	}
	return bits
}

// Restrict applies r to the calling thread, which must be locked and have no_new_privs.
func (r Ruleset) Restrict() error {
	onFile := unix.LANDLOCK_ACCESS_FS_WRITE_FILE | since(r.ABI, Truncation, unix.LANDLOCK_ACCESS_FS_TRUNCATE)
	changes := onFile | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG |
		unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | since(r.ABI, Renames, unix.LANDLOCK_ACCESS_FS_REFER)
	attr := unix.LandlockRulesetAttr{Handled_access_fs: changes}
	if r.NoDial {
		attr.Handled_access_net = since(r.ABI, TCP, unix.LANDLOCK_ACCESS_NET_CONNECT_TCP) |
			since(r.ABI, UDP, unix.LANDLOCK_ACCESS_NET_CONNECT_SEND_UDP)
	}
	if r.NoUnix {
		attr.Handled_access_fs |= since(r.ABI, UnixSockets, unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX)
		attr.Scoped = since(r.ABI, Scopes, unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET)
	}
	if r.Scoped {
		attr.Scoped |= since(r.ABI, Scopes, unix.LANDLOCK_SCOPE_SIGNAL)
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return fmt.Errorf("creating a Landlock ruleset: %w", errno)
	}
	defer func() { _ = unix.Close(int(ruleset)) }()
	for _, name := range r.Writable {
		if err := allow(ruleset, name, changes, onFile); err != nil {
			return fmt.Errorf("opening %s to changes: %w", name, err)
		}
	}
	for _, name := range r.Flat {
		if err := allow(ruleset, name, changes&^unix.LANDLOCK_ACCESS_FS_MAKE_DIR, onFile); err != nil {
			return fmt.Errorf("opening %s to changes: %w", name, err)
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return fmt.Errorf("entering a Landlock domain: %w", errno)
	}
	return nil
}

func allow(ruleset uintptr, name string, onFolder, onFile uint64) error {
	fd, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) && name != "/" {
		return allow(ruleset, filepath.Dir(name), onFolder, onFile)
	}
	if err != nil {
		return nil // what cannot be reached needs no rule
	}
	defer func() { _ = unix.Close(fd) }()
	rule := unix.LandlockPathBeneathAttr{Allowed_access: onFile, Parent_fd: int32(fd)}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		rule.Allowed_access = onFolder
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// OnSpareThread runs f with no_new_privs on a thread that ends with it, so f may restrict that thread for good.
func OnSpareThread(f func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread never ends. Holding it makes the next goroutine take another.
			done <- OnSpareThread(f)
			runtime.UnlockOSThread()
			return
		}
		err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if err == nil {
			err = f()
		}
		done <- err
	}()
	return <-done
}
