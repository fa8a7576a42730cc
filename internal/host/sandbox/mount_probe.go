package sandbox

import (
	"os/exec"
	"runtime"
	"syscall"
)

// probeName is the argv[0] that makes the binary ask a mount whether it is alive.
const probeName = "ambit-mount-probe"

// IsMountProbe reports whether AskMount started this run of the binary.
func IsMountProbe(args []string) bool { return len(args) == 2 && args[0] == probeName }

// ProbeMount is the main function of a mount probe. It calls statfs, which no file system answers from the kernel's
// cache. An error also shows that the mount answers.
func ProbeMount(args []string) { _ = syscall.Statfs(args[1], new(syscall.Statfs_t)) }

// AskMount returns when the mount at point has answered. It asks through a process that holds nothing of ambit's,
// because one that waits for a hung FUSE daemon cannot even be killed. If there can be no process, it returns at once.
func AskMount(point string) {
	runtime.LockOSThread() // The probe is killed when the thread that started it ends.
	defer runtime.UnlockOSThread()
	cmd := &exec.Cmd{
		Path: self(), Args: []string{probeName, point}, Dir: "/",
		Env: []string{"GORACE=atexit_sleep_ms=0"}, SysProcAttr: probeAttributes(),
	}
	_ = cmd.Run()
}
