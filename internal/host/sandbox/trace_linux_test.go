package sandbox_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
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
	for _, rung := range tracedRungs(t, "full", "no killable wait", "no pidfd_getfd") {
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
	if runtime.GOARCH != "amd64" {
		t.Skip("only amd64 lets a tracer restart these")
	}
	r := newRig(t, tracedRungs(t, "full")[0].host, allowAll)
	r.write("wait.py", signalled+`import select
r, w = os.pipe(); poll = select.epoll(); poll.register(r)
if not os.fork():
    for _ in range(10): time.sleep(0.02); os.kill(os.getppid(), signal.SIGWINCH)
    os.write(w, b"x"); os._exit(0)
print(libc.epoll_wait(poll.fileno(), ctypes.create_string_buffer(16), 1, -1))`)
	r.works("python3 wait.py", "1")
}

func TestAnIgnoredSignalCutsNoTransferShort(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("only amd64 lets a tracer go on with these")
	}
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
if not os.fork():
    for at in range(0, len(data), 50000): pester(); a.sendall(data[at:at + 50000])
    os._exit(0)
print(b.recv(len(data), socket.MSG_WAITALL) == data)
r, w = os.pipe()
if not os.fork(): os.read(r, 1); os._exit(0)
os.close(r); print(0 < os.write(w, data) < len(data)) # the reader goes, and SIGPIPE is ignored
if not os.fork():
    for _ in range(50): pester()
    os._exit(0)
every(0.3); print(0 < os.write(a.fileno(), data) < len(data)); every(0) # a handler still ends it`)
	r.works("python3 transfer.py | xargs", "True True True True True True True")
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
			"gdb":    {`gdb -nx -batch -ex run --args sh -c 'exit 3' 2>&1 | grep -c 'exited with code 03'`, "1"},
			"gdb -p": {fmt.Sprintf(attach, "gdb -nx -batch -ex kill -p $!", "killed]"), "1"},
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
