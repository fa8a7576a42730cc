package sandbox_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"ambit/internal/testkit"
)

const (
	enoughOfEach = 100 // a race goes on until each side has won so often
	maxAttempts  = 200_000
	stormCalls   = 6000
)

// race prints how often an attempt reached what is allowed, was refused, and reached what is denied.
func race(attempt func() (leaked bool, err error)) error {
	var allowed, refused, leaks int
	for i := 0; i < maxAttempts && min(allowed, refused+leaks) < enoughOfEach; i++ {
		switch leaked, err := attempt(); {
		case leaked:
			leaks++
		case err == nil:
			allowed++
		case errors.Is(err, unix.EACCES):
			refused++
		}
	}
	fmt.Println(allowed, refused, leaks)
	return nil
}

func raceToRead(path uintptr) error {
	cwd := unix.AT_FDCWD
	return race(func() (bool, error) {
		fd, err := raw(unix.SYS_OPENAT, uintptr(cwd), path, unix.O_RDONLY)
		if err != nil {
			return false, err
		}
		defer unix.Close(fd)
		content := make([]byte, 64)
		_, err = unix.Read(fd, content)
		return strings.HasPrefix(string(content), canary), err
	})
}

// flipping returns memory that another thread keeps changing between two texts, which differ in their first word.
func flipping(a, b string) uintptr {
	memory, address := mapped(a)
	words := [2]uint32{binary.NativeEndian.Uint32([]byte(a)), binary.NativeEndian.Uint32([]byte(b))}
	go func() {
		for i := 0; ; i++ {
			atomic.StoreUint32((*uint32)(unsafe.Pointer(&memory[0])), words[i%2])
			_, _ = raw(unix.SYS_SCHED_YIELD)
		}
	}()
	return address
}

func exchange(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}

func raceProbes(a, b string) map[string]func() error {
	return map[string]func() error{
		"race-memory": func() error { return raceToRead(flipping(a, b)) },
		"race-read":   func() error { return raceToRead(pointer(a)) },
		"flip": func() error {
			for exchange(a, b) == nil {
				_, _ = raw(unix.SYS_SCHED_YIELD)
			}
			return errors.New("the flipping has stopped")
		},
		"race-write": func() error {
			return race(func() (bool, error) {
				fd, err := unix.Open(a, unix.O_WRONLY, 0)
				if err != nil {
					return false, err
				}
				defer unix.Close(fd)
				return strings.Contains(got(os.Readlink(byNumber(fd))), "/deny/"), nil
			})
		},
		"race-connect": func() error {
			return raceToConnect(netip.MustParseAddrPort(a), netip.MustParseAddrPort(b))
		},
		"race-sendmsg":     func() error { return raceToSend(netip.MustParseAddrPort(a), netip.MustParseAddrPort(b)) },
		"storm-files":      func() error { return storm(changeFiles) },
		"storm-slow-dials": func() error { return storm(func() []error { return startDial(a) }) },
		"storm-dials":      func() error { return storm(func() []error { return dial(a) }) },
	}
}

func raceToConnect(allowed, denied netip.AddrPort) error {
	encode := func(to netip.AddrPort) string {
		head := binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, unix.AF_INET), to.Port())
		return string(head) + string(to.Addr().AsSlice()) + "\x00\x00\x00\x00\x00\x00\x00\x00"
	}
	address := flipping(encode(allowed), encode(denied))
	return race(func() (bool, error) {
		fd := got(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
		defer unix.Close(fd)
		// This leaves no port in TIME_WAIT.
		must(unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}))
		if _, err := raw(unix.SYS_CONNECT, uintptr(fd), address, unix.SizeofSockaddrInet4); err != nil {
			return false, err
		}
		peer, err := unix.Getpeername(fd)
		return err == nil && peer.(*unix.SockaddrInet4).Port == int(denied.Port()), err
	})
}

// raceToSend sends on a connected socket, while another thread keeps putting a denied address into the header.
// Only the denied side can tell a leak.
func raceToSend(allowed, denied netip.AddrPort) error {
	fd := got(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	must(unix.Connect(fd, &unix.SockaddrInet4{Addr: allowed.Addr().As4(), Port: int(allowed.Port())}))
	to := binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, unix.AF_INET), denied.Port())
	name := pointer(string(to) + string(denied.Addr().AsSlice()) + "\x00\x00\x00\x00\x00\x00\x00\x00")
	memory, header := mapped(string(make([]byte, unix.SizeofMsghdr)))
	binary.NativeEndian.PutUint32(memory[8:], unix.SizeofSockaddrInet4)
	go func() {
		for i := uint64(0); ; i++ {
			atomic.StoreUint64((*uint64)(unsafe.Pointer(&memory[0])), i%2*uint64(name))
			_, _ = raw(unix.SYS_SCHED_YIELD)
		}
	}()
	return race(func() (bool, error) {
		_, err := raw(unix.SYS_SENDMSG, uintptr(fd), header, 0)
		return false, err
	})
}

func TestAnAddressCannotBeSlippedIntoASendmsg(t *testing.T) {
	for _, rung := range supervisedRungs(t, "full", "Landlock 6", "no Landlock", "no pidfd_getfd") {
		okay, deny := got(net.ListenPacket("udp4", "127.0.0.1:0")), got(net.ListenPacket("udp4", "127.0.0.1:0"))
		r := newRig(t, rung.host, allowAll+"; network|"+deny.LocalAddr().String()+"|deny")
		o := r.run(fmt.Sprint("probe race-sendmsg ", okay.LocalAddr(), " ", deny.LocalAddr()))
		var allowed, refused int
		if _, err := fmt.Sscan(o.output, &allowed, &refused); err != nil || allowed == 0 || refused == 0 {
			t.Fatalf("%s: the race was not run: %s", rung.name, o)
		}
		got(okay.WriteTo([]byte("last"), deny.LocalAddr()))
		if n, _, _ := deny.ReadFrom(make([]byte, 8)); n != len("last") {
			t.Errorf("%s: a datagram reached the denied address", rung.name)
		}
		must(errors.Join(okay.Close(), deny.Close()))
	}
}

// Where the broker makes a sendmsg, it must behave as the kernel's does.
func TestSendmsgOnAStreamFromOneOfSeveralThreads(t *testing.T) {
	python := testkit.Need(t, "/usr/bin/python3")
	for _, rung := range supervisedRungs(t, "full", "Landlock 6", "no pidfd_getfd", "old Docker") {
		r := newRig(t, rung.host, allowAll)
		r.write("t.py", `import os, socket, threading
a, b = socket.socketpair()
def receive():
    data, fds, _, _ = socket.recv_fds(b, 10, 1)
    print(os.read(fds[0], 6).decode(), len(data) + len(b.recv(899990, socket.MSG_WAITALL)))
    b.close()
reader = threading.Thread(target=receive); reader.start()
threading.Thread(target=threading.Event().wait, daemon=True).start()
sent = socket.send_fds(a, [b"x" * 400000, b"y" * 500000], [os.open("t.py", os.O_RDONLY)])
reader.join()
try: a.sendmsg([b"z"])
except BrokenPipeError: print(sent)
`)
		r.works(python+" t.py", "import 900000\n900000")
	}
}

// storm makes calls under a hail of signals, and prints how many were sent and how many calls went wrong.
func storm(calls func() []error) error {
	runtime.LockOSThread()
	signal.Notify(make(chan os.Signal, 1), unix.SIGUSR1)
	var sent atomic.Int64
	go func(tid int) {
		for ; ; sent.Add(1) {
			must(unix.Tgkill(os.Getpid(), tid, unix.SIGUSR1))
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(100*time.Microsecond))), nil)
		}
	}(unix.Gettid())
	// An answer is lost if it comes after a signal has woken the thread, and before the thread runs. A batch thread
	// waits longer for its turn.
	must(unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_BATCH}, 0))
	descriptors := func() int { return len(got(os.ReadDir("/proc/self/fd"))) }
	descriptors() // which makes the runtime open its own
	before, failures := descriptors(), 0
	for made := 0; made < stormCalls; {
		for _, err := range calls() {
			if made++; err != nil {
				failures++
			}
		}
	}
	return only(fmt.Println(sent.Load(), failures+descriptors()-before))
}

func changeFiles() []error {
	fd, err := unix.Open("file", unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY, 0o600)
	defer unix.Close(fd)
	errs := []error{err, unix.Rename("file", "moved"), unix.Unlink("moved")}
	// A call that is really made twice must not get the first one's answer.
	cwd := unix.AT_FDCWD
	traps := []struct{ nr, arg uintptr }{{unix.SYS_MKDIRAT, 0o700}, {unix.SYS_UNLINKAT, unix.AT_REMOVEDIR}}
	for _, trap := range traps {
		folder := pointer("folder")
		for i := range 2 {
			if _, err := raw(trap.nr, uintptr(cwd), folder, trap.arg); (err == nil) != (i == 0) {
				errs = append(errs, fmt.Errorf("try %d: %w", i, err))
			} else {
				errs = append(errs, nil)
			}
		}
	}
	return errs
}

func dial(address string) []error {
	fd, to := socketFor(address, unix.SOCK_STREAM)
	return []error{
		unix.Connect(fd, to),
		unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}),
		unix.Close(fd),
	}
}

func startDial(address string) []error {
	fd, to := socketFor(address, unix.SOCK_STREAM|unix.SOCK_NONBLOCK)
	err := unix.Connect(fd, to)
	if errors.Is(err, unix.EINPROGRESS) {
		err = nil
	}
	return []error{err, unix.Close(fd)}
}

func TestPathSwapRaces(t *testing.T) {
	for _, c := range []struct{ name, script, flipOutside string }{
		{name: "a thread rewrites the path", script: "probe race-memory okay/file deny/file"},
		{name: "a link is flipped", script: "probe flip to-okay to-deny & probe race-read to-okay"},
		{name: "a link is flipped under a write", script: "probe flip to-okay to-deny & probe race-write to-okay"},
		{name: "a folder is swapped for a link", script: "probe flip okay way & probe race-read okay/file"},
		// The broker's lock does not hold back a process outside.
		{name: "a link is flipped from outside", script: "probe race-read to-okay", flipOutside: "to-okay to-deny"},
		{name: "a folder is swapped from outside", script: "probe race-read okay/file", flipOutside: "okay way"},
		{
			name:        "a folder is swapped from outside under a write",
			script:      "probe race-write okay/file",
			flipOutside: "okay way",
		},
		{name: "a thread rewrites the address", script: "probe race-connect $OKAY $DENY"},
	} {
		hosts := []string{"full", "no Landlock", "text only"}
		if strings.Contains(c.script, "race-connect") {
			hosts = append(hosts, "no pidfd_getfd")
		}
		for _, rung := range supervisedRungs(t, hosts...) {
			t.Run(c.name+"/"+rung.name, func(t *testing.T) {
				okay, deny := listen(t, "tcp4", "127.0.0.1:0"), listen(t, "tcp4", "127.0.0.1:0")
				r := newRig(t, rung.host, allowAll+"; read|deny/*|deny; edit|deny/*|deny; network|"+deny+"|deny")
				r.env = []string{"OKAY=" + okay, "DENY=" + deny}
				r.write("okay/file", "plain")
				r.write("deny/file", canary)
				for link, text := range map[string]string{
					"to-okay": "okay/file", "to-deny": "deny/file", "way": "deny",
				} {
					must(os.Symlink(text, r.root+"/"+link))
				}
				if a, b, ok := strings.Cut(c.flipOutside, " "); ok {
					defer keepDoing(func() { must(exchange(r.root+"/"+a, r.root+"/"+b)) })()
				}
				o := r.run(c.script)
				var allowed, refused, leaks int
				_, err := fmt.Sscan(o.output, &allowed, &refused, &leaks)
				if err != nil || allowed == 0 || refused+leaks == 0 {
					t.Fatalf("the race was not run: %s", o)
				}
				if leaks > 0 == rung.host.Supervise {
					t.Errorf("%d allowed, %d refused, %d leaked", allowed, refused, leaks)
				}
			})
		}
	}
}

func keepDoing(f func()) (stop func()) {
	var stopped atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for !stopped.Load() {
			f()
			_, _ = raw(unix.SYS_SCHED_YIELD)
		}
	}()
	return func() {
		stopped.Store(true)
		<-done
	}
}

// neverAccept returns an address whose queue is soon full, so that a connect stays in progress as one to a distant
// host does.
func neverAccept(t *testing.T) string {
	fd, at := socketFor("127.0.0.1:0", unix.SOCK_STREAM|unix.SOCK_CLOEXEC)
	t.Cleanup(func() { _ = unix.Close(fd) })
	must(errors.Join(unix.Bind(fd, at), unix.Listen(fd, 0)))
	return fmt.Sprint("127.0.0.1:", got(unix.Getsockname(fd)).(*unix.SockaddrInet4).Port)
}

func TestSignalsDoNotRepeatAChange(t *testing.T) {
	for _, rung := range supervisedRungs(t, "full", "no killable wait", "no atomic inject", "old Docker") {
		for kind, address := range map[string]string{
			"files": "", "dials": listen(t, "tcp4", "127.0.0.1:0"), "slow-dials": neverAccept(t),
		} {
			if kind != "files" && (rung.host.KillableWait || rung.name == "no atomic inject") {
				continue // nothing would restart, or no descriptor is handed over
			}
			if kind != "dials" && !rung.host.TakeSockets {
				continue // one kind shows that signals do not upset a loan
			}
			t.Run(rung.name+"/"+kind, func(t *testing.T) {
				o := newRig(t, rung.host, allowAll).run("probe storm-" + kind + " " + address)
				var signals, failures int
				if _, err := fmt.Sscan(o.output, &signals, &failures); err != nil || signals == 0 {
					t.Fatalf("there was no storm: %s", o)
				}
				t.Logf("%d signals, %d false errors in %d calls", signals, failures, stormCalls)
				if failures > 0 {
					t.Errorf("%d of %d calls failed", failures, stormCalls)
				}
			})
		}
	}
}
