//go:build linux

package testkit

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const netnsVariable = "AMBIT_TEST_NETNS"

// InNetns runs the calling test again, in a network namespace that has only
// loopback. It returns true in that run; in the outer one it reports the result
// and returns false, and the test must then return:
//
//	if !testkit.InNetns(t) {
//		return
//	}
func InNetns(t *testing.T) bool {
	t.Helper()
	return isolate(t, 0)
}

// InMountns is InNetns with mount and IPC namespaces too, in which the test may mount and remove what it likes.
func InMountns(t *testing.T) bool {
	t.Helper()
	return isolate(t, syscall.CLONE_NEWNS|syscall.CLONE_NEWIPC)
}

func isolate(t *testing.T, further uintptr) bool {
	t.Helper()
	if os.Getenv(netnsVariable) == t.Name() {
		if err := raiseLoopback(); err != nil {
			Lacks(t, "cannot bring up loopback in a network namespace: "+err.Error())
		}
		return true
	}
	dependOnSources()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.timeout=5m", "-test.run="+strings.Join(levels, "/"))
	cmd.Env = append(os.Environ(), netnsVariable+"="+t.Name())
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Unshareflags: further}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	out, err := cmd.CombinedOutput()
	_, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case err != nil && !ran:
		Lacks(t, "cannot make a network namespace: "+err.Error())
	case err == nil && bytes.Contains(out, []byte("--- SKIP: "+t.Name()+" (")):
		t.Skipf("in its network namespace:\n%s", out)
	case err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" (")):
		t.Errorf("in its network namespace:\n%s", out)
	}
	return false
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
