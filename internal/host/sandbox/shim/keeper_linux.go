package shim

import (
	"errors"
	"os"
	"slices"
	"syscall"
)

// TerminalMark is the name of the second thread of each terminal. Terminals come and go while a command runs, and they
// hide all else about themselves. The first thread keeps its name, which is the one that ps and killall know.
const TerminalMark = "ambit-terminal"

// Protect has every broker keep its command from signalling this process, and hides the process's memory.
func Protect() error {
	if thread := SecondThread("self"); thread != "" {
		_ = os.WriteFile(thread+"/comm", []byte(TerminalMark), 0) // Without /proc there is no broker either.
	}
	return HideMemory()
}

// HideMemory keeps other processes of the same user from reading this one's memory and environment.
func HideMemory() error {
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// SecondThread returns the folder of a process's second thread, or "". In a Go program that thread never ends.
func SecondThread(process string) string {
	tasks, err := os.Open("/proc/" + process + "/task")
	if err != nil {
		return ""
	}
	defer tasks.Close()
	if names, _ := tasks.Readdirnames(2); len(names) == 2 {
		return tasks.Name() + "/" + names[1]
	}
	return ""
}

// Greet sends a keeper's greeting, and returns the connection.
func Greet(i Invitation) (*os.File, error) {
	fields := []string{
		GreetingToken: i.Token, GreetingVouched: i.Waiting, GreetingParent: decimal(uint64(os.Getppid())),
		GreetingInheritance: inheritance(),
	}
	if err := Protect(); err != nil {
		return nil, err
	}
	fd, err := connect(i.Socket, false)
	if err != nil {
		return nil, err
	}
	peer, err := syscall.GetsockoptUcred(fd, syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	if err != nil || decimal(uint64(peer.Pid)) != i.Ambit {
		return nil, errors.New("another process has its socket")
	}
	const pathOnly = 0x200000 // O_PATH
	files := []int{0, 1, 2}
	if folder, err := syscall.Open(".", pathOnly|syscall.O_CLOEXEC, 0); err == nil {
		defer func() { _ = syscall.Close(folder) }()
		files = append(files, folder)
	}
	conn := os.NewFile(uintptr(fd), "ambit")
	return conn, Send(conn, files, append(fields, os.Environ()...))
}

// inheritance describes what sudo and PAM set for this process, and a child would inherit. A waiting supervisor is used
// only if its own keeper had the same, so a change to a group or a limit shows at once.
func inheritance() (text string) {
	// Go raises its limit on open files, and puts the old one back before an exec, even one that fails.
	_ = syscall.Exec("", nil, nil)
	passedOn := []string{
		"Umask", "Uid", "Gid", "Groups", "SigIgn", "CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb", "NoNewPrivs",
		"Seccomp", "Seccomp_filters", "Cpus_allowed", "Mems_allowed",
	}
	for line, rest := "", ownFile("status"); rest != ""; {
		line, rest = cut(rest, '\n')
		if name, _ := cut(line, ':'); slices.Contains(passedOn, name) {
			text += line + "\n"
		}
	}
	for _, name := range []string{"limits", "cgroup", "attr/current", "loginuid", "sessionid"} {
		text += ownFile(name) + "\n"
	}
	for _, name := range []string{"mnt", "net", "ipc", "uts", "pid"} {
		namespace, _ := os.Readlink("/proc/self/ns/" + name) // A kernel may lack this kind.
		text += namespace
	}
	var root syscall.Stat_t
	_ = syscall.Stat("/", &root)
	priority, _ := syscall.Getpriority(syscall.PRIO_PROCESS, 0)
	const getID, ofSession = 0, ^uintptr(2) // KEYCTL_GET_KEYRING_ID and KEY_SPEC_SESSION_KEYRING
	keyring, _, _ := syscall.RawSyscall(syscall.SYS_KEYCTL, getID, ofSession, 0)
	for _, number := range []uint64{root.Dev, root.Ino, uint64(priority), uint64(keyring)} {
		text += " " + decimal(number)
	}
	return text
}

// ownFile returns a file of this process in /proc, up to its first NUL. It is empty if the kernel has none.
func ownFile(name string) string {
	data, _ := os.ReadFile("/proc/self/" + name)
	text, _ := cut(string(data), 0)
	return text
}
