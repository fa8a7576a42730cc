package sandbox

import "golang.org/x/sys/unix"

// nameAndParent returns the name of a process's program, and its parent.
func nameAndParent(pid int) (name string, parent int, err error) {
	process, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return "", 0, err
	}
	return unix.ByteSliceToString(process.Proc.P_comm[:]), int(process.Eproc.Ppid), nil
}
