package sandbox_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"ambit/internal/host/gate"
	"ambit/internal/testkit"
)

// signalled begins a Python program whose handlers do not restart calls. Through libc, nothing is tried again.
const signalled = `
import ctypes, errno, fcntl, os, signal, socket, struct, sys, threading, time
libc = ctypes.CDLL(None, use_errno=True)
heard = 0
def hear(*_):
    global heard
    heard += 1
def interrupted(result): return result < 0 and ctypes.get_errno() == errno.EINTR
def every(seconds):
    signal.signal(signal.SIGALRM, hear)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
def sendmsg(s, data=ctypes.create_string_buffer(100)):
    piece = ctypes.create_string_buffer(struct.pack("PN", ctypes.addressof(data), 100))
    header = ctypes.create_string_buffer(struct.pack("PNPNPNN", 0, 0, ctypes.addressof(piece), 1, 0, 0, 0))
    return lambda piece=piece: libc.sendmsg(s.fileno(), header, 0)
`

// The storm comes from a timer and from another process, with several signals at once.
const stormOfSignals = signalled + `
others = [signal.SIGUSR1, signal.SIGCHLD, signal.SIGINT, signal.SIGRTMIN + 3]
for s in others: signal.signal(s, hear)
began = time.time()
for _ in range(20): os.close(os.open("/dev/null", os.O_RDONLY))
gap = max(0.0005, (time.time() - began) / 4) # so that an emulator has time for anything else
me = os.getpid()
sender = os.fork()
while not sender:
    for s in others + [signal.SIGWINCH]: os.kill(me, s)
    time.sleep(4 * gap)
every(gap)
a, b = socket.socketpair()
send, failures, rounds = sendmsg(a), 0, 0
while rounds < 200 or heard < 1000:
    rounds += 1
    fd = libc.open(b"f", os.O_CREAT | os.O_WRONLY, 0o600)
    failures += interrupted(fd)
    libc.close(fd)
    for call in (lambda: libc.mkdir(b"d", 0o700), lambda: libc.rmdir(b"d"), lambda: libc.chmod(b"f", 0o600)):
        failures += interrupted(call())
    for _ in range(3):
        if interrupted(send()): failures += 1
        else: b.recv(100)
every(0)
while libc.kill(sender, 9): pass
os.waitpid(sender, 0)
print(failures)
`

func tracedRungs(t *testing.T, names ...string) []rung {
	t.Helper()
	testkit.Need(t, "python3")
	if !supervisedHost(t).Trace {
		testkit.Lacks(t, "ptrace is refused")
	}
	return rungs(t, names...)
}

func TestAStormOfSignalsFailsNoCall(t *testing.T) {
	for _, rung := range tracedRungs(t, "full", "Landlock 2", "no Landlock",
		"no killable wait", "no atomic inject", "no ptrace") {
		t.Run(rung.name, func(t *testing.T) {
			r := newRig(t, rung.host, allowAll)
			r.write("storm.py", stormOfSignals)
			if rung.host.Trace {
				r.works("python3 storm.py", "0")
			} else if o := r.run("python3 storm.py"); strings.TrimSpace(o.output) == "0" {
				t.Error("with no tracer the storm failed no call, so it proves nothing")
			}
		})
	}
}

func TestAShScriptWithBackgroundJobsSkipsNothing(t *testing.T) {
	jobs := "200"
	if testing.Short() { // an emulator takes a minute for as many
		jobs = "40"
	}
	for _, rung := range tracedRungs(t, "full", "no killable wait") {
		newRig(t, rung.host, allowAll).works(
			`sh -c 'for i in $(seq `+jobs+`); do true >a$i & echo $i >>done; `+
				`done; wait'; echo $(ls a* | wc -l; wc -l <done)`,
			jobs+" "+jobs)
	}
}

func TestACallThatReallyWaitsIsInterrupted(t *testing.T) {
	const fullBacklog = `l = socket.socket(socket.AF_UNIX); l.bind("s"); l.listen(0)
first, s = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX); first.connect("s")
call = lambda: libc.connect(s.fileno(), struct.pack("H", socket.AF_UNIX) + b"s\0", 4)`
	const fifo = `os.mkfifo("p"); call = lambda: libc.open(b"p", os.O_RDONLY)`
	waits := map[string]string{
		"read":               `r, w = os.pipe(); call = lambda: libc.read(r, ctypes.create_string_buffer(1), 1)`,
		"wait":               `pid = os.fork() or time.sleep(600); call = lambda: libc.waitpid(pid, None, 0)`,
		"FIFO":               fifo,
		"FIFO, with threads": fifo + `; threading.Thread(target=time.sleep, args=[600], daemon=True).start()`,
		"connect":            fullBacklog,
		"sendmsg": `a, b = socket.socketpair(); a.setblocking(False); call = sendmsg(a)
while call() > 0: pass
a.setblocking(True)`,
		"lock": `f = open("f", "w"); r, w = os.pipe()
if not os.fork(): fcntl.lockf(f, fcntl.LOCK_EX); os.write(w, b"x"); time.sleep(600)
os.read(r, 1); call = lambda: libc.lockf(f.fileno(), 1, 0)`,
	}
	for _, rung := range tracedRungs(t, "full", "no killable wait", "no pidfd_getfd", "old Docker") {
		for name, setUp := range waits {
			t.Run(rung.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				r := newRig(t, rung.host, allowAll)
				r.write("wait.py", signalled+setUp+"\nevery(0.1); "+
					"print(interrupted(call()), interrupted(call())); every(0)")
				r.works("timeout -s KILL 20 python3 wait.py", "True True")
			})
		}
	}
}

func TestAnIgnoredSignalEndsNoWait(t *testing.T) {
	r := newRig(t, tracedRungs(t, "full")[0].host, allowAll)
	r.write("wait.py", signalled+`import select
r, w = os.pipe(); poll = select.epoll(); poll.register(r)
if not os.fork():
    for _ in range(10): time.sleep(0.02); os.kill(os.getppid(), signal.SIGWINCH)
    os.write(w, b"x"); os._exit(0)
print(libc.epoll_wait(poll.fileno(), ctypes.create_string_buffer(16), 1, -1))`)
	r.works("python3 wait.py", "1")
}

// timedWaits makes each wait in a process of its own, under a stream of ignored signals that never ends.
// A line says how the call ended, and whether that was before its time.
const timedWaits = signalled + `import select
LIMIT = 0.2
def timespec(seconds): return struct.pack("ll", int(seconds), int(seconds % 1 * 1e9))
def timed(s, seconds):
    for name in socket.SO_RCVTIMEO, socket.SO_SNDTIMEO:
        s.setsockopt(socket.SOL_SOCKET, name, struct.pack("ll", int(seconds), int(seconds % 1 * 1e6)))
    return s.fileno()
def waits(seconds):
    a, b = socket.socketpair(); full, drain = socket.socketpair()
    full.setblocking(False)
    while libc.write(full.fileno(), bytes(100), 100) > 0: pass
    full.setblocking(True)
    server = socket.create_server(("127.0.0.1", 0))
    poll = select.epoll(); poll.register(a, select.EPOLLIN)
    room, usr2 = ctypes.create_string_buffer(128), struct.pack("Q120x", 1 << signal.SIGUSR2 - 1)
    def semaphore():
        made = libc.semget(0, 1, 0o600)
        result = libc.semtimedop(made, struct.pack("Hhh", 0, -1, 0), 1, timespec(seconds))
        failure = ctypes.get_errno(); libc.semctl(made, 0, 0); ctypes.set_errno(failure)
        return result
    return (lambda: (b.send(b"x"), drain)), {
        "epoll_wait": lambda: libc.epoll_wait(poll.fileno(), room, 1, int(seconds * 1000)),
        "epoll_pwait": lambda: libc.epoll_pwait(poll.fileno(), room, 1, int(seconds * 1000), usr2),
        "recv": lambda: libc.recv(timed(a, seconds), room, 9, 0),
        "read": lambda: libc.read(timed(a, seconds), room, 9),
        "accept": lambda: libc.accept(timed(server, seconds), None, None),
        "write": lambda: libc.write(timed(full, seconds), room, 100),
        "sendmsg": lambda: timed(full, seconds) and sendmsg(full)(),
        "sigtimedwait": lambda: libc.sigtimedwait(usr2, None, timespec(seconds)),
        "semtimedop": semaphore,
    }
def case(name, pest, ending):
    if os.fork(): return
    signal.signal(signal.SIGHUP, signal.SIG_IGN); signal.signal(signal.SIGRTMIN, hear)
    seconds = LIMIT if ending == "limit" else 600
    (feed, calls), me = waits(seconds), os.getpid()
    sender = os.fork()
    if not sender:
        for n in range(6000):
            time.sleep(0.01); os.kill(me, pest)
            if n == 9 and ending == "data": feed()
            if n % 10 == 9 and ending == "handler": os.kill(me, signal.SIGRTMIN)
        os._exit(0)
    began, result = time.monotonic(), calls[name]()
    outcome = errno.errorcode[ctypes.get_errno()] if result < 0 else result
    early = time.monotonic() - began < seconds - 0.01
    os.write(1, f"{name} {pest.name} {ending}: {outcome} {early}\n".encode())
    os.kill(sender, 9); os.waitpid(sender, 0); os._exit(0)
for name in waits(0)[1]:
    for pest in signal.SIGWINCH, signal.SIGHUP, signal.SIGCONT: case(name, pest, "limit")
    case(name, signal.SIGCHLD, "handler")
for name in "epoll_wait", "epoll_pwait", "recv", "read": case(name, signal.SIGCHLD, "data")
while libc.wait(None) > 0: pass
`

func TestATimedWaitEndsAsItDoesWithNoSandbox(t *testing.T) {
	const line = "timeout -s KILL 30 python3 waits.py | sort"
	for _, rung := range tracedRungs(t, "full", "no killable wait", "no pidfd_getfd") {
		r := newRig(t, rung.host, allowAll)
		r.write("waits.py", timedWaits)
		cmd := exec.CommandContext(t.Context(), "sh", "-c", line)
		cmd.Dir = r.root
		bare, err := cmd.CombinedOutput()
		if err != nil || strings.Count(string(bare), "\n") != 40 {
			t.Fatalf("with no sandbox: %v\n%s", err, bare)
		}
		r.works(line, strings.TrimSpace(string(bare)))
	}
}

func TestAnIgnoredSignalCutsNoReadOfADeviceShort(t *testing.T) {
	r := newRig(t, tracedRungs(t, "full")[0].host, allowAll)
	r.write("devices.py", signalled+`size, me = 16 << 20, os.getpid()
sender = os.fork()
while not sender: os.kill(me, signal.SIGWINCH); time.sleep(0.001)
for name in "zero", "urandom": print(len(os.read(os.open("/dev/" + name, os.O_RDONLY), size)) == size)
print(len(os.getrandom(size)) == size)
os.kill(sender, 9); os.wait()`)
	r.works("python3 devices.py | xargs", "True True True")
}

func TestAnIgnoredSignalCutsNoTransferShort(t *testing.T) {
	r := newRig(t, tracedRungs(t, "full")[0].host, allowAll)
	r.write("transfer.py", signalled+`data = os.urandom(1 << 20)
pieces = [data[:300000], b"", data[300000:700000], data[700000:]]
a, b = socket.socketpair()
def pester(): os.kill(os.getppid(), signal.SIGWINCH); time.sleep(0.002)
for send in (lambda: os.write(a.fileno(), data), lambda: os.writev(a.fileno(), pieces), `+
		`lambda: a.send(data), lambda: a.sendmsg(pieces)):
    if not os.fork():
        got = b""
        while len(got) < len(data): pester(); got += b.recv(50000)
        os._exit(got != data)
    print(send() == len(data) and os.wait()[1] == 0)
for receive in (b.recv, lambda size, flags: b.recvmsg(size, 0, flags)[0]):
    if not os.fork():
        for at in range(0, len(data), 50000): pester(); a.sendall(data[at:at + 50000])
        os._exit(0)
    print(receive(len(data), socket.MSG_WAITALL) == data)
r, w = os.pipe()
if not os.fork(): os.read(r, 1); os._exit(0)
os.close(r); print(0 < os.write(w, data) < len(data)) # the reader goes, and SIGPIPE is ignored
if not os.fork():
    for _ in range(50): pester()
    os._exit(0)
every(0.3); print(0 < os.write(a.fileno(), data) < len(data)); every(0) # a handler still ends it`)
	r.works("python3 transfer.py | xargs", "True True True True True True True True")
}

func TestJobControlWorks(t *testing.T) {
	r := newRig(t, tracedRungs(t, "full")[0].host, allowAll)
	r.write("jobs.py", signalled+`r, w = os.pipe()
pid = os.fork()
while not pid: os.write(w, b"x"); time.sleep(0.005)
os.read(r, 1); os.set_blocking(r, False)
os.kill(pid, signal.SIGSTOP)
print(os.WSTOPSIG(os.waitpid(pid, os.WUNTRACED)[1]) == signal.SIGSTOP)
written = lambda: libc.read(r, ctypes.create_string_buffer(9999), 9999) > 0
written(); time.sleep(0.1); print(not written())
os.kill(pid, signal.SIGCONT)
print(os.WIFCONTINUED(os.waitpid(pid, os.WCONTINUED)[1]))
while not written(): pass
os.kill(pid, signal.SIGTERM)
print(os.WTERMSIG(os.waitpid(pid, 0)[1]) == signal.SIGTERM)`)
	r.works("python3 jobs.py | xargs", "True True True True")
}

func TestASignalEndsAProcessThatWaitsForAPerson(t *testing.T) {
	for _, rung := range tracedRungs(t, "full", "no killable wait") {
		for _, reader := range []string{"cat asked", "python3 threads.py"} { // one thread, and several
			r := newRig(t, rung.host, allowAll+"; read|asked|ask")
			r.write("asked", "")
			r.write("threads.py", signalled+`threading.Thread(target=time.sleep, args=[600]).start(); open("asked")`)
			r.prepare("mkfifo waiting")
			r.asker = absentPerson{func() { must(os.WriteFile(r.root+"/waiting", nil, 0)) }}
			r.env = []string{"READER=" + reader}
			o := r.run(`python3 -c 'import os, subprocess as s
p = s.Popen(os.environ["READER"].split()); open("waiting").read(); p.terminate(); print(p.wait(20))'`)
			if strings.TrimSpace(o.output) != "-15" {
				t.Errorf("%s, %s: %s", rung.name, reader, o)
			}
		}
	}
}

func TestDebuggersWork(t *testing.T) {
	if testing.Short() {
		t.Skip("debuggers are slow")
	}
	for _, program := range []string{"strace", "gdb", "gcc"} {
		testkit.Need(t, program)
	}
	fullHost(t)
	const leak = `echo 'void *malloc(unsigned long); int main() { for (int i = 0; i < 9; i++) malloc(7); }' >l.c; `
	// With Yama, only an ancestor may attach. So the shell becomes the debugger.
	const attach = `(sleep 600 & echo $! >pid; exec %s) 2>&1 | grep -c '%s' || true`
	for _, rung := range tracedRungs(t, "full", "no killable wait") {
		for name, c := range map[string][2]string{
			"strace": {`strace -f -o log -e trace=mkdir,mkdirat sh -c 'mkdir d; true'; grep -c '"d"' log`, "1"},
			// Under a debugger, a signal makes a stopped call fail. So the filter must never stop a fork.
			"pipelines": {`strace -f -o log sh -c 'for i in $(seq 200); do true | true | true; done; echo 1'`, "1"},
			"gdb":       {`gdb -nx -batch -ex run --args sh -c 'exit 3' 2>&1 | grep -c 'exited with code 03'`, "1"},
			"gdb -p":    {fmt.Sprintf(attach, "gdb -nx -batch -ex kill -p $!", "killed]"), "1"},
			"LeakSanitizer": {
				leak + `gcc -w -fsanitize=leak l.c; ./a.out 2>&1 | grep -c 'detected memory leaks' || true`, "1",
			},
		} {
			t.Run(rung.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				if o := newRig(t, rung.host, allowAll).run(c[0]); strings.TrimSpace(o.output) != c[1] {
					t.Error(o)
				}
			})
		}
	}
}

// An absentPerson never answers.
type absentPerson struct{ asked func() }

func (p absentPerson) Approve(ctx context.Context, _ gate.Question) (gate.Answer, error) {
	p.asked()
	<-ctx.Done()
	return gate.Answer{}, ctx.Err()
}

func (absentPerson) Password(context.Context, string, string) (string, error) {
	return "", gate.ErrNoAnswer
}
