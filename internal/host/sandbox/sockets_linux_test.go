package sandbox_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/host/gate"
	"ambit/internal/host/sandbox/socktable"
	"ambit/internal/testkit"
)

// asBare expects a Python program to print the same with no sandbox and on each rung, and to need nothing refused.
func asBare(t *testing.T, program, want string, rungs ...string) {
	t.Helper()
	testkit.Need(t, "python3")
	newRig(t, bare(), allowAll).works(python(program), want)
	for _, rung := range supervisedRungs(t, rungs...) {
		t.Run(rung.name, func(t *testing.T) {
			newRig(t, rung.host, everyday+"; network|*|deny").works(python(program), want)
		})
	}
}

func TestABlockingConnectEndsAsItDoesBare(t *testing.T) {
	asBare(t, `import errno, threading
def connect(s, to):
    print(errno.errorcode.get(s.connect_ex(to), "ok"), os.get_blocking(s.fileno()), end=" ")
for family, at in (2, ("127.0.0.1", 0)), (1, "socket"), (1, b"\0" + os.getcwdb()):
    server = socket.socket(family); server.bind(at); server.listen(0); at = server.getsockname()
    first, hasty, patient = (socket.socket(family) for _ in range(3))
    connect(first, at)
    hasty.setsockopt(1, socket.SO_SNDTIMEO, struct.pack("ll", 0, 50000))
    connect(hasty, at); hasty.close()
    timer = threading.Timer(0.1, server.accept); timer.start()
    connect(patient, at); timer.join()
    server.close()
    connect(socket.socket(family), at)`,
		"ok True EINPROGRESS True ok True ECONNREFUSED True"+
			strings.Repeat(" ok True EAGAIN True ok True ECONNREFUSED True", 2),
		"full", "no killable wait", "no pidfd_getfd")
}

func TestASecondConnectFails(t *testing.T) {
	if !supervisedHost(t).KillableWait {
		testkit.Lacks(t, "before Linux 5.19 a second connect cannot be told from a restarted one")
	}
	asBare(t, `server, s = socket.create_server(("127.0.0.1", 0)), socket.socket()
s.connect(server.getsockname()); print(os.strerror(s.connect_ex(server.getsockname())))`,
		"Transport endpoint is already connected", "full")
}

func TestAUnixPeerIsTheProcessItself(t *testing.T) {
	const program = `import threading
def peer(s): return struct.unpack("3i", s.getsockopt(1, socket.SO_PEERCRED, 99))
def ids(pid): return pid, os.getuid(), os.getgid()
if %s: threading.Thread(target=threading.Event().wait, daemon=True).start()
def client(at, stays):
    pid = c.fork()
    if pid == 0:
        s = socket.socket(1); s.connect(at)
        if stays: s.recv(1)
        os._exit(peer(s) != ids(os.getppid()))
    return pid
for at in "socket", b"\0" + os.getcwdb():
    server = socket.socket(1); server.bind(at); server.listen()
    assert peer(server) == ids(os.getpid())
    for stays in %s:
        pid = client(at, stays)
        if not stays: assert os.wait()[1] == 0
        s = server.accept()[0]
        assert peer(s) == ids(pid) and s.getsockopt(1, socket.SO_PEERCRED) == pid, (at, stays)
        if stays: s.send(b"x"); assert os.wait()[1] == 0
assert peer(socket.socketpair()[0]) == ids(os.getpid())`
	for _, threads := range []string{"False", "True"} {
		asBare(t, fmt.Sprintf(program, threads, "[False]"), "", "full", "no Landlock", "no pidfd_getfd")
		t.Run("several clients", func(t *testing.T) {
			if !hasUnixDiag() {
				testkit.Lacks(t, "the kernel has no sock_diag for unix sockets")
			}
			asBare(t, fmt.Sprintf(program, threads, "False, True, True"), "", "full")
		})
	}
}

func hasUnixDiag() bool {
	fd := got(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	defer unix.Close(fd)
	var stat unix.Stat_t
	must(unix.Fstat(fd, &stat))
	var table socktable.Table
	defer table.Close()
	return only(table.Peer(stat.Ino)) == nil
}

// pausing makes a rig whose scripts wait, when they read the file "pause", for outside to run.
func pausing(t *testing.T, rules string, outside func(*rig)) *rig {
	testkit.Need(t, "python3")
	r := newRig(t, supervisedHost(t), rules+"; read|pause*|ask")
	r.write("pause", "")
	r.asker = &person{answer: func(gate.Question) gate.Choice {
		outside(r)
		return gate.Once
	}}
	return r
}

func TestAClientOutsideSeesTheServersProcess(t *testing.T) {
	const sharedTable = `clone = {"x86_64": 56, "aarch64": 220}[os.uname().machine]
if ok(c.syscall(*map(ctypes.c_long, (clone, 0x400 | 17, 0, 0, 0, 0)))) == 0: os._exit(0)`
	// Another thread or process could put an unjudged socket in its place, so then the supervisor has to listen.
	for first, want := range map[string]string{
		"": "pid", sharedTable: "ppid",
		"import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()": "ppid",
	} {
		var seen int32
		r := pausing(t, allowAll, func(r *rig) {
			fd, to := socketFor(r.root+"/socket", unix.SOCK_STREAM|unix.SOCK_CLOEXEC)
			defer unix.Close(fd)
			must(unix.Connect(fd, to))
			seen = got(unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)).Pid
		})
		o := r.run("exec " + python(first+`
s = socket.socket(1); s.bind("socket"); s.listen(); open("pause"); print(os.get`+want+`())`))
		if o.output != fmt.Sprintln(seen) {
			t.Errorf("after %q the client saw process %d: %s", first, seen, o)
		}
	}
}

func TestADatagramMayCarryItsSendersCredentials(t *testing.T) {
	asBare(t, `server = socket.socket(1, 2); server.bind("socket")
credentials = 1, socket.SCM_CREDENTIALS, struct.pack("3i", os.getpid(), os.getuid(), os.getgid())
socket.socket(1, 2).sendmsg([b"sent"], [credentials], 0, "socket"); print(server.recv(9).decode())`, "sent", "full")
}

// churn makes and closes enough sockets of each kind for the supervisor to forget some, several times over.
const churn = `for i in range(300):
    socket.socket(1).bind("kept%d" % i)
    socket.socket(1).bind("gone"); os.unlink("gone")
    socket.socket(1).bind(b"\0%s%d" % (os.getcwdb(), i))
    socket.socket(2, 2).bind(("", 0))
`

// onEachFileSystem runs a test with its rigs on a file system that has file handles, and on one that has none.
func onEachFileSystem(t *testing.T, test func(t *testing.T)) {
	t.Run("handles", test)
	t.Run("no handles", func(t *testing.T) {
		if !testkit.InMountns(t) {
			return
		}
		dir := got(os.MkdirTemp("", "")) //nolint:usetesting // That name is too long for a socket's address.
		must(unix.Mount("", dir, "ramfs", 0, ""))
		t.Cleanup(func() { must(errors.Join(unix.Unmount(dir, unix.MNT_DETACH), os.Remove(dir))) })
		t.Setenv("TMPDIR", dir)
		test(t)
	})
}

func TestClosedSocketsCostTheSupervisorNothing(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T) {
		testkit.Need(t, "python3")
		// The size of a table of descriptors is the most that it has held, rounded up.
		r := newRig(t, supervisedHost(t), allowAll+"; network|*|deny")
		o := r.run(python(churn) + "\ngrep FDSize /proc/$PPID/status")
		var size int
		if _, err := fmt.Sscanf(o.output, "FDSize:\t%d", &size); err != nil || size > 256 {
			t.Errorf("the supervisor has held too many descriptors: %s", o)
		}
	})
}

func TestOpenSocketsAreNotForgotten(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T) {
		testkit.Need(t, "python3")
		r := newRig(t, supervisedHost(t), allowAll+"; network|*|deny")
		r.works(python(`servers = []
for family, at in (2, ("127.0.0.1", 0)), (1, "socket"), (1, b"\0" + os.getcwdb()):
    servers.append(socket.socket(family)); servers[-1].bind(at); servers[-1].listen()
closed = socket.create_server(("127.0.0.1", 0)).getsockname()
`+churn+`for s in servers: socket.socket(s.family).connect(s.getsockname())
os.rename("socket", "moved"); socket.socket(1).connect("moved")
print(os.strerror(socket.socket().connect_ex(closed)))`), "Connection refused")

		// While it is on its way through another socket, no process has a descriptor for it.
		r.refuses("rm kept*; "+python(`a, b = socket.socketpair()
with socket.socket(2, 2) as fenced: socket.send_fds(a, [b"x"], [fenced.fileno()])
`+churn+`socket.socket(fileno=socket.recv_fds(b, 1, 1)[1][0]).setsockopt(1, 27, 0)`), `network "*": deny`)
	})
}

func TestAStrangerAtAnAddressJustUsedIsJudged(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T) {
		for _, c := range []struct{ network, kind, at string }{
			{"tcp4", "2, 1", `("127.0.0.1", 0)`}, {"tcp6", "10, 1", `("::1", 0)`}, {"udp4", "2, 2", `("127.0.0.1", 0)`},
			{"unix", "1, 1", `os.getcwd() + "/socket"`}, {"unix", "1, 1", `"\0" + os.getcwd()`},
		} {
			r := pausing(t, allowAll+"; network|*|deny", func(r *rig) {
				name := string(got(os.ReadFile(r.root + "/name")))
				_ = os.Remove(r.root + "/socket") // The stranger's file is then likely to get the same inode.
				listen(t, c.network, name)
			})
			r.refuses(python(`s = socket.socket(`+c.kind+`); s.bind(`+c.at+`); at = s.getsockname()
if s.type == 1: s.listen()
for _ in range(3): socket.socket(s.family, s.type).connect(at)
name = os.fsdecode(at).replace("\0", "@") if s.family == 1 else "[%s]:%d" % at[:2]
s.close(); print(name, end="", file=open("name", "w")); open("pause")
socket.socket(s.family, s.type).connect(at)`), `network "*": deny`)
		}
	})
}

func TestAStrangerWhoSharesAPortIsJudged(t *testing.T) {
	r := pausing(t, allowAll+"; network|*|deny", func(r *rig) {
		fd, at := socketFor(string(got(os.ReadFile(r.root+"/name"))), unix.SOCK_STREAM|unix.SOCK_CLOEXEC)
		t.Cleanup(func() { _ = unix.Close(fd) })
		must(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
		must(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
		must(errors.Join(unix.Bind(fd, at), unix.Listen(fd, 1)))
	})
	r.refuses(python(`s = socket.create_server(("127.0.0.1", 0)); at = s.getsockname(); socket.socket().connect(at)
s.setsockopt(1, socket.SO_REUSEPORT, 1); print("%s:%d" % at, end="", file=open("name", "w")); open("pause")
socket.socket().connect(at)`), `network "*": deny`)
}

func TestOnlyTheFirstConnectionToAnAddressWaitsForTheGate(t *testing.T) {
	open, other := listen(t, "tcp4", "127.0.0.1:0"), listen(t, "tcp4", "127.0.0.1:0")
	_, port, _ := net.SplitHostPort(open)
	r := newRig(t, supervisedHost(t), "")
	listen(t, "unix", r.root+"/socket")
	for rules, want := range map[string]int{
		"": 3,
		// Only the gate knows where a name leads now.
		"; network|db.test:" + port + "|deny": 5,
	} {
		r.rules = allowAll + rules
		r.works("for to in "+open+" "+other+" socket; do for i in 1 2 3; do probe connect $to; done; done", "")
		if len(r.requests()) != want {
			t.Errorf("under %q, want %d requests, got %+v", rules, want, r.requests())
		}
	}
}
