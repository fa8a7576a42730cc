package broker

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// entry names a file in the caller's folder of /proc.
func (c *call) entry(name string) string { return strconv.Itoa(int(c.tid)) + "/" + name }

// descriptor names one of the caller's descriptors, or its current folder, in /proc.
func (c *call) descriptor(fd int) string {
	if fd == unix.AT_FDCWD {
		return c.entry("cwd")
	}
	return c.entry("fd/" + strconv.Itoa(fd))
}

// infoOf names the entry in /proc that describes a descriptor of a process.
func infoOf(process string, fd int) string { return process + "/fdinfo/" + strconv.Itoa(fd) }

// ownFDPath returns a path to one of the broker's own descriptors.
func ownFDPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func (c *call) readlink(dir int, name string) (string, error) {
	n, err := unix.Readlinkat(dir, name, c.buffer[:])
	if err != nil {
		return "", err
	}
	if n == len(c.buffer) {
		return "", unix.ENAMETOOLONG
	}
	return string(c.buffer[:n]), nil
}

// procLink reads a link in /proc.
func (c *call) procLink(name string) (text string, err error) {
	err = c.inspect(func() (err error) {
		text, err = c.readlink(c.proc, name)
		return err
	})
	return text, err
}

// procOpen opens a file of /proc for the broker's own use.
func (c *call) procOpen(name string, flags int) (fd int, err error) {
	err = c.inspect(func() (err error) {
		fd, err = unix.Openat(c.proc, name, flags, 0)
		return err
	})
	return fd, err
}

// descriptorMode returns the mode of a descriptor's link in /proc, which says how the caller has opened it.
func (c *call) descriptorMode(fd int) (uint32, error) {
	var link unix.Stat_t
	err := c.inspect(func() error { return unix.Fstatat(c.proc, c.descriptor(fd), &link, unix.AT_SYMLINK_NOFOLLOW) })
	return link.Mode, err
}

// wholeFile returns a file of /proc that may be long.
func wholeFile(proc int, name string) ([]byte, error) {
	fd, err := unix.Openat(proc, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer closeFD(fd)
	for size := pageSize; ; size *= 4 {
		text := make([]byte, size)
		if n, err := unix.Pread(fd, text, 0); n < size {
			return text[:max(n, 0)], err
		}
	}
}

// procFile returns the start of a file of /proc, valid until the call next uses its buffer.
func (c *call) procFile(name string) []byte {
	fd, err := c.procOpen(name, unix.O_RDONLY|unix.O_CLOEXEC)
	if err != nil {
		return nil
	}
	defer closeFD(fd)
	n, _ := unix.Read(fd, c.buffer[:])
	return c.buffer[:max(n, 0)]
}

// number reads a "Name:\tvalue" line. The kernel escapes line feeds in a process's name, so none can be forged.
func number(file []byte, name string, base int) (uint64, error) {
	_, rest, _ := bytes.Cut(file, []byte("\n"+name+":\t"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	n, err := strconv.ParseUint(string(value), base, 64)
	if err != nil {
		return 0, unix.ESRCH
	}
	return n, nil
}

// program returns the file that the caller runs, if it can be told, and its arguments.
func (c *call) program() (file string, args []string) {
	file, _ = c.procLink(c.entry("exe"))
	return file, strings.Split(strings.TrimSuffix(string(c.procFile(c.entry("cmdline"))), "\x00"), "\x00")[1:]
}

// isSupervisorsUser reports whether the caller still acts as the user that the command started as.
func (c *call) isSupervisorsUser() bool {
	_, ids, _ := bytes.Cut(c.procFile(c.entry("status")), []byte("\nUid:"))
	fields := bytes.Fields(ids) // the real id, and then the effective one
	return len(fields) > 1 && string(fields[1]) == strconv.Itoa(unix.Getuid())
}

// process is the id of the process that a thread belongs to, or 0.
func (c *call) process(tid int) int {
	pid, _ := number(c.procFile(strconv.Itoa(tid)+"/status"), "Tgid", 10)
	return int(pid)
}

// The fields of /proc/PID/stat that follow the name.
const (
	statParent = 1
	statGroup  = 2
	statTTY    = 4
)

func (c *call) stat(pid, field int) int {
	data := c.procFile(strconv.Itoa(pid) + "/stat")
	fields := bytes.Fields(data[bytes.LastIndexByte(data, ')')+1:])
	if len(fields) <= field {
		return 0
	}
	n, _ := strconv.Atoi(string(fields[field]))
	return n
}

// inside reports whether a process is part of the command. The supervisor adopts orphans, so all descend from it.
func (c *call) inside(pid int) bool {
	if pid == int(c.tid) {
		return true
	}
	for pid > 1 {
		if pid = c.stat(pid, statParent); pid == c.self {
			return true
		}
	}
	return false
}

// protected reports whether a thread belongs to ambit, one of its supervisors or a terminal.
func (c *call) protected(tid int) bool {
	pid := c.process(tid)
	return pid == c.self || pid == c.Ambit || c.stat(tid, statParent) == c.Ambit || c.isTerminal(tid)
}

// owner splits a path in /proc into the process that it is about, if any, and its last name.
func owner(path string) (pid int, name string) {
	rest, _ := strings.CutPrefix(path, "/proc/")
	first, _, _ := strings.Cut(rest, "/")
	pid, _ = strconv.Atoi(first)
	return pid, path[strings.LastIndexByte(path, '/')+1:]
}

// isPublic reports the entries of a process's folder that any process may read.
func isPublic(name string) bool {
	return slices.Contains([]string{"stat", "status", "statm", "cmdline", "comm", "cgroup", "task"}, name)
}

// plainProcFile reports whether path is a file of /proc that only the policy needs to check.
func plainProcFile(path string) bool {
	pid, name := owner(path)
	return strings.HasPrefix(path, "/proc/") && (pid == 0 || isPublic(name))
}

// checkProc refuses the files in /proc that the broker has the right to open but the command has not. It also reports
// whether the file belongs to the command itself.
func (c *call) checkProc(path string, change bool) (own bool, err error) {
	pid, name := owner(path)
	switch {
	case !strings.HasPrefix(path+"/", "/proc/"):
		return false, unix.EACCES // another mount of it, whose names say nothing
	case pid == 0:
		return false, nil
	case !change && (isPublic(name) || name == strconv.Itoa(pid)):
		return false, nil
	case c.inside(pid):
		// The files under net belong to the whole host, though every process's folder shows them.
		return !change || !strings.Contains(path+"/", "/net/"), nil
	case name == "mem" || name == "environ" || name == "auxv" || c.protected(pid):
		return false, unix.EACCES
	}
	return false, nil
}
