package sandbox_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// probe makes calls that no common program makes. It returns nil if the kernel did as asked.
func probe(name string, args []string) error {
	if name == "dropped" {
		dropToOtherUser()
		return probe(args[0], args[1:])
	}
	args = append(args, "", "")
	for _, probes := range []map[string]func() error{
		fileProbes(args[0], args[1]),
		processProbes(args[0], args[1]),
		socketProbes(args[0], args[1]),
		raceProbes(args[0], args[1]),
	} {
		if do, ok := probes[name]; ok {
			return do()
		}
	}
	panic("no probe is called " + name)
}

func raw(trap uintptr, args ...uintptr) (int, error) {
	args = append(args, 0, 0, 0, 0, 0, 0)
	n, _, errno := unix.Syscall6(trap, args[0], args[1], args[2], args[3], args[4], args[5])
	if errno != 0 {
		return -1, errno
	}
	return int(n), nil
}

// mapped copies data to memory that the collector neither moves nor frees.
func mapped(data string) (memory []byte, address uintptr) {
	memory = got(unix.Mmap(-1, 0, len(data)+1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE))
	copy(memory, data)
	return memory, uintptr(unsafe.Pointer(&memory[0]))
}

func pointer(data string) uintptr {
	_, address := mapped(data)
	return address
}

func show(fd int, err error) error {
	if err == nil {
		_, err = io.Copy(os.Stdout, os.NewFile(uintptr(fd), "probed"))
	}
	return err
}

func only[T any](_ T, err error) error { return err }

func byNumber(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func fileProbes(name, other string) map[string]func() error {
	reading := func() int { return got(unix.Open(name, unix.O_RDONLY, 0)) }
	held := func() int { return got(unix.Open(name, unix.O_PATH, 0)) }
	past := []unix.Timeval{{Sec: 1}, {Sec: 1}}
	return map[string]func() error{
		"open":          func() error { return only(unix.Open(name, unix.O_RDONLY|unix.O_NOCTTY, 0)) },
		"read-truncate": func() error { return only(unix.Open(name, unix.O_RDONLY|unix.O_TRUNC, 0)) },
		"truncate":      func() error { return unix.Truncate(name, 0) },
		"setxattr":      func() error { return unix.Setxattr(name, "user.note", []byte("x"), 0) },
		"fchmod":        func() error { return unix.Fchmod(reading(), 0o600) },
		"fchown":        func() error { return unix.Fchown(reading(), os.Getuid(), -1) },
		"futimens":      func() error { return only(raw(unix.SYS_UTIMENSAT, uintptr(reading()))) },
		"fsetxattr":     func() error { return unix.Fsetxattr(reading(), "user.note", []byte("x"), 0) },
		"proc-utimes":   func() error { return unix.Utimes(byNumber(held()), past) },
		"empty-chown":   func() error { return unix.Fchownat(held(), "", os.Getuid(), -1, unix.AT_EMPTY_PATH) },
		"reopen":        func() error { return show(unix.Open(byNumber(held()), unix.O_RDONLY, 0)) },
		"reopen-write":  func() error { return only(unix.Open(byNumber(reading()), unix.O_WRONLY, 0)) },
		"openat":        func() error { return show(unix.Openat(held(), other, unix.O_RDONLY, 0)) },
		"openat2":       func() error { return show(unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{})) },
		"exchange": func() error {
			return unix.Renameat2(unix.AT_FDCWD, name, unix.AT_FDCWD, other, unix.RENAME_EXCHANGE)
		},
		"link-held": func() error {
			return unix.Linkat(unix.AT_FDCWD, byNumber(held()), unix.AT_FDCWD, other, unix.AT_SYMLINK_FOLLOW)
		},
		"link-nameless": func() error {
			fd := got(unix.Open(name, unix.O_TMPFILE|unix.O_WRONLY, 0o600))
			return unix.Linkat(unix.AT_FDCWD, byNumber(fd), unix.AT_FDCWD, other, unix.AT_SYMLINK_FOLLOW)
		},
		"modeless-truncate": func() error { return only(unix.Open(name, unix.O_ACCMODE|unix.O_TRUNC, 0)) },
		"reopen-unlinked": func() error {
			fd := held()
			must(unix.Unlink(name))
			return show(unix.Open(byNumber(fd), unix.O_RDONLY, 0))
		},
		"reopen-moved":   func() error { return reopenMoved(name, other, unix.O_PATH, unix.Unlink) },
		"reread-written": func() error { return reopenMoved(name, other, unix.O_WRONLY, unix.Unlink) },
		"reopen-replaced": func() error {
			return reopenMoved(name, other, unix.O_PATH, func(name string) error {
				must(os.WriteFile("spare", nil, 0o600))
				must(unix.Rename("spare", name))
				return unix.Unlink(name)
			})
		},
		"undumpable": func() error {
			must(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
			return show(unix.Open(name, unix.O_RDONLY, 0))
		},
		"terminal": func() error {
			return only(fmt.Printf("/dev/pts/%d\n",
				got(unix.IoctlGetUint32(got(unix.Open("/dev/ptmx", unix.O_RDWR, 0)), unix.TIOCGPTN))))
		},
		"random": func() error { return randomOperations(got(strconv.ParseUint(name, 10, 64))) },
	}
}

// reopenMoved holds a file, takes its name away, renames a folder above it, and reads it.
func reopenMoved(name, folder string, flags int, remove func(string) error) error {
	fd := got(unix.Open(name, flags, 0))
	must(remove(name))
	must(unix.Rename(folder, folder+".moved"))
	return show(unix.Open(byNumber(fd), unix.O_RDONLY, 0))
}

func processProbes(name, other string) map[string]func() error {
	pid, _ := strconv.Atoi(name)
	const harmless = unix.SIGWINCH
	return map[string]func() error{
		"tgkill": func() error { return unix.Tgkill(pid, pid, harmless) },
		"pidfd":  func() error { return unix.PidfdSendSignal(got(unix.PidfdOpen(pid, 0)), harmless, nil, 0) },
		"ptrace": func() error { return unix.PtraceSeize(pid) },
		"getfd":  func() error { return only(unix.PidfdGetfd(got(unix.PidfdOpen(pid, 0)), 1, 0)) },
		"peek": func() error {
			local := []unix.Iovec{{Base: new(byte), Len: 1}}
			_, err := unix.ProcessVMReadv(pid, local, []unix.RemoteIovec{{Base: 1, Len: 1}}, 0)
			if !errors.Is(err, unix.EFAULT) {
				return err
			}
			return nil // it was let in, and only the address was wrong
		},
		"prlimit": func() error {
			var limit unix.Rlimit
			if err := unix.Prlimit(pid, unix.RLIMIT_CORE, nil, &limit); err != nil {
				return err // The process is another user's.
			}
			return unix.Prlimit(pid, unix.RLIMIT_CORE, &limit, nil)
		},
		"fexecve": func() error {
			argv, address := mapped(strings.Repeat("\x00", 24))
			*(*[2]uintptr)(unsafe.Pointer(&argv[0])) = [2]uintptr{pointer("innocent"), pointer(other)}
			return only(raw(unix.SYS_EXECVEAT, uintptr(got(unix.Open(name, unix.O_PATH, 0))),
				pointer(""), address, 0, unix.AT_EMPTY_PATH))
		},
		"io_uring": func() error { return only(raw(unix.SYS_IO_URING_SETUP, 1, pointer(strings.Repeat("\x00", 120)))) },
	}
}

// socketFor leaves a mapped address as it is, which package net would not.
func socketFor(address string, kind int) (int, unix.Sockaddr) {
	socket := func(family int) int {
		fd, err := unix.Socket(family, kind, 0)
		if errors.Is(err, unix.EACCES) {
			log.Fatal(err) // a refusal, where a panic would be a broken probe
		}
		return got(fd, err)
	}
	to, err := netip.ParseAddrPort(address)
	switch {
	case err != nil:
		return socket(unix.AF_UNIX), &unix.SockaddrUnix{Name: address}
	case to.Addr().Is4():
		return socket(unix.AF_INET), &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	return socket(unix.AF_INET6), &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}
}

func socketProbes(address, other string) map[string]func() error {
	send := func(do func(fd int, to unix.Sockaddr) error) func() error {
		return func() error { return do(socketFor(address, unix.SOCK_DGRAM)) }
	}
	return map[string]func() error{
		"connect":     func() error { return unix.Connect(socketFor(address, unix.SOCK_STREAM)) },
		"udp-connect": send(unix.Connect),
		"sendto":      send(func(fd int, to unix.Sockaddr) error { return unix.Sendto(fd, []byte("x"), 0, to) }),
		"sendmsg":     send(func(fd int, to unix.Sockaddr) error { return unix.Sendmsg(fd, []byte("x"), nil, to, 0) }),
		"mptcp":       func() error { return only(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP)) },
		"fastopen": func() error {
			fd, to := socketFor(address, unix.SOCK_STREAM)
			return unix.Sendto(fd, []byte("x"), unix.MSG_FASTOPEN, to)
		},
		"listen-once": func() error {
			l := got(net.Listen(address, other))
			fmt.Println(l.Addr())
			return l.Close()
		},
		// It listens on network and address, and talks to itself.
		"echo": func() error {
			l, err := net.Listen(address, other)
			if err != nil {
				return err
			}
			defer l.Close()
			client, err := net.Dial(address, l.Addr().String())
			if err != nil {
				return err
			}
			server := got(l.Accept())
			fmt.Fprintln(client, "echoed")
			must(client.Close())
			return only(io.Copy(os.Stdout, server))
		},
	}
}
