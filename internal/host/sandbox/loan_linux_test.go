package sandbox_test

import (
	"testing"

	"ambit/internal/testkit"
)

func TestALoanLeavesNoTrace(t *testing.T) {
	asBare(t, `import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
def state(): return os.listdir("/proc/self/fd"), os.listdir("/proc/self/task"), signal.pthread_sigmask(0, [])
before = state()
with socket.socket(1, 2) as server, socket.socket(1, 2) as client:
    server.bind("socket")
    r, w = os.pipe()
    many = [os.dup(w) for _ in range(252)]
    client.sendmsg([b"x"], [(1, socket.SCM_RIGHTS, struct.pack("253i", w, *many))], 0, "socket")
    arrived = socket.recv_fds(server, 1, 253)[1]
    os.write(arrived[-1], b"through")
    for fd in w, *many, *arrived: os.close(fd)
    with open(r) as pipe: print(len(arrived), pipe.read()) # This ends only once every copy is closed.
    try: client.sendmsg([b"x"], [(1, socket.SCM_RIGHTS, struct.pack("i", 999))], 0, "socket")
    except OSError as e: print(e.strerror)
print(state() == before)`, "253 through\nBad file descriptor\nTrue", "no pidfd_getfd", "old Docker")
}

func TestLoansGoOnThroughStopsAndKills(t *testing.T) {
	asBare(t, `import signal, threading, time
def talk(rounds):
    a, b = socket.socketpair()
    for i in range(rounds):
        a.sendmsg([b"%d" % i])
        if b.recv(99) != b"%d" % i: os._exit(1)
def start(rounds, then):
    pid = c.fork()
    if pid: return pid
    threads = [threading.Thread(target=talk, args=[rounds], daemon=True) for _ in range(3)]
    for thread in threads: thread.start()
    then(threads); os._exit(0)
pid = start(150, lambda threads: [thread.join() for thread in threads])
while True:
    os.kill(pid, signal.SIGSTOP)
    status = os.waitpid(pid, os.WUNTRACED)[1]
    if not os.WIFSTOPPED(status): break
    os.kill(pid, signal.SIGCONT); time.sleep(0.002)
ends = {status}
for end in [lambda: os._exit(0), lambda: os.execv("/bin/true", ["true"])] * 10:
    ends.add(os.waitpid(start(10**9, lambda _: (talk(3), end())), 0)[1])
print(ends)`, "{0}", "no pidfd_getfd", "old Docker")
}

func TestWithNoWayToASocketTheNetworkIsRefused(t *testing.T) {
	host := supervisedRungs(t, "no pidfd_getfd")[0].host
	host.Trace = false
	testkit.Contains(t, host.Shortfall(), "cannot use the network")
	newRig(t, host, allowAll).refuses("probe connect "+listen(t, "tcp4", "127.0.0.1:0"), "refuses pidfd_getfd")
}
