package broker

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/private"
	"ambit/internal/host/sandbox/shim"
	"ambit/internal/host/sandbox/socktable"
)

const sessionIsClosed = "a command cannot reach a live session of ambit, where it could answer its own questions"

// isSessionSocket reports whether t is the socket of a live session, in any data folder. The kernel remembers the name
// that a socket was bound to, so a link or a rename does not hide one.
func (c *call) isSessionSocket(t *target) bool {
	named := func(name string) bool { return strings.HasSuffix(name, private.SessionSocketSuffix) }
	if named(t.path.Real) {
		return true
	}
	file := socktable.File{Major: unix.Major(t.stat.Dev), Minor: unix.Minor(t.stat.Dev), Inode: uint32(t.stat.Ino)}
	return named(c.sockets.table.BoundName(file))
}

// isTerminal reports whether a thread belongs to a process that has called shim.Protect.
func (c *call) isTerminal(tid int) bool {
	var folder string
	c.asBroker(func() { folder = shim.SecondThread(strconv.Itoa(tid)) })
	thread, found := strings.CutPrefix(folder, "/proc/")
	return found && string(c.procFile(thread+"/comm")) == shim.TerminalMark+"\n"
}

// groupHasTerminal reports whether a terminal is in a process group, which a shell or sudo may lead.
func (c *call) groupHasTerminal(group int) bool {
	var entries []os.DirEntry
	c.asBroker(func() { entries, _ = os.ReadDir("/proc") })
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		pid, err := strconv.Atoi(entry.Name())
		return err == nil && c.stat(pid, statGroup) == group && c.isTerminal(pid)
	})
}
