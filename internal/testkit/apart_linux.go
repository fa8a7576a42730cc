package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// InOwnProcess is InNetns for a process that adopts every orphan of the test, and no other test's.
// With mounts it has a mount namespace of its own too.
func InOwnProcess(t *testing.T, mounts bool) bool {
	const variable = "AMBIT_TEST_APART"
	if os.Getenv(variable) == t.Name() {
		Must(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
		return true
	}
	t.Parallel()
	dependOnSources()
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.timeout=8m", "-test.run=^"+t.Name()+"$",
		fmt.Sprint("-test.short=", testing.Short()))
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), variable+"="+t.Name()), &syscall.SysProcAttr{}
	if mounts {
		cmd.SysProcAttr.Unshareflags = unix.CLONE_NEWNS // Go then makes every mount private
	}
	if mounts && os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		Lacks(t, "cannot make a mount namespace: "+err.Error())
	}
	if t.Logf("%s", out); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fail()
	}
	return false
}
