package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"ambit/internal/host/sandbox/shim"
)

// sessionName is the argv[0] that makes the binary the process of an interactive session.
const sessionName = "ambit-session"

// CheckIndependent returns an error if a process is a supervisor, or descends from any ambit. Every command does,
// confined or not, because supervisors and ambit adopt their orphans.
func CheckIndependent(pid int) error { return checkAncestors(pid, nameAndParent) }

func checkAncestors(pid int, describe func(pid int) (name string, parent int, err error)) error {
	if pid <= 0 {
		return errors.New("it is in another process namespace, so its origin cannot be told")
	}
	binary, _ := os.Executable()
	ambits := []string{sessionName, "ambit", filepath.Base(binary)}
	for ancestor := false; pid > 0; ancestor = true {
		name, parent, err := describe(pid)
		switch {
		case err != nil && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH):
			return errors.New("it or its parent has ended, so its origin cannot be told")
		case errors.Is(err, os.ErrNotExist), errors.Is(err, os.ErrPermission):
			return nil // The host hides that process, as with hidepid. No more can be told.
		case err != nil:
			return fmt.Errorf("its origin cannot be told: %w", err)
		case name == supervisorName, ancestor && (pid == os.Getpid() || slices.Contains(ambits, name)):
			return errors.New("ambit started it, and an agent must not answer its own questions")
		}
		pid = parent
	}
	return nil
}

// ProtectTerminal keeps every command from signalling or reading this process, as it is kept from ambit's session.
func ProtectTerminal() error { return shim.Protect() }

// HideMemory keeps other processes of the same user from reading this one's memory and environment.
func HideMemory() error { return shim.HideMemory() }
