package sandbox_test

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/policy/effect"
	"ambit/internal/testkit"
)

// python runs a program in which c is the C library, and ok fails on a call that did.
func python(program string) string {
	return `python3 -IS - <<'END'
import ctypes, os, socket, struct, sys
c = ctypes.CDLL(None, use_errno=True)
c.shmat.restype = ctypes.c_long
def ok(n):
    if n < 0: sys.exit(os.strerror(ctypes.get_errno()))
    return n
` + program + "\nEND"
}

// mountQueues gives the test's namespaces a /dev/mqueue, as systemd and Docker do.
func mountQueues() {
	null := got(unix.Open("/dev/null", unix.O_PATH|unix.O_CLOEXEC, 0))
	must(unix.Mount("", "/dev", "tmpfs", 0, ""))
	must(os.WriteFile("/dev/null", nil, 0o600))
	must(unix.Mount(byNumber(null), "/dev/null", "", unix.MS_BIND, ""))
	must(os.Mkdir("/dev/mqueue", 0o755))
	must(unix.Mount("", "/dev/mqueue", "mqueue", 0, ""))
}

func TestAnotherProgramsIPCIsJudged(t *testing.T) {
	testkit.Need(t, "python3")
	if !testkit.InMountns(t) {
		return
	}
	r := newRig(t, supervisedHost(t), "")
	r.prepare(python(`ok(c.shmget(7, 4096, 0o1600)), ok(c.msgget(7, 0o1600)), ok(c.semget(7, 1, 0o1600))
ok(c.mq_open(b"/jobs", os.O_CREAT | os.O_RDWR, 0o600, None))`))
	mountQueues()
	for call, what := range map[string]string{
		"c.shmctl(c.shmget(7, 0, 0), 0, None)":                       "removal of System V shared memory",
		"c.shmat(c.shmget(7, 4096, 0o1600), None, 0o10000)":          "use of System V shared memory",
		"c.msgsnd(c.msgget(7, 0o1600), b'12345678x', 1, 0)":          "use of System V message queue",
		"c.msgrcv(c.msgget(7, 0), bytes(99), 9, 0, 0o4000)":          "use of System V message queue",
		"c.msgctl(c.msgget(7, 0), 0, None)":                          "removal of System V message queue",
		"c.semop(c.semget(7, 1, 0), struct.pack('hhh', 0, 1, 0), 1)": "use of System V semaphore set",
		"c.semctl(c.semget(7, 1, 0), 0, 16, 5)":                      "change of System V semaphore set",
		"c.mq_open(b'/jobs', os.O_CREAT | os.O_RDWR, 0o600, None)":   "use of POSIX message queue /jobs",
		"c.mq_open(b'/jobs', os.O_RDONLY)":                           "use of POSIX message queue /jobs",
		"c.mq_unlink(b'/jobs')":                                      "removal of POSIX message queue /jobs",
	} {
		r.refuses(python("ok("+call+")"), what)
	}
	r.works("ipcs | grep -c 0x00000007; ipcrm -m 999 2>&1 | grep -c invalid || true", "3\n1")

	r.auto = true
	r.works("ipcrm -a; ipcs | grep -c 0x0 || true", "0")
	r.works(python("print(ok(c.mq_unlink(b'/jobs')))"), "0")
}

func TestItsOwnIPCNeedsNoAnswer(t *testing.T) {
	testkit.Need(t, "python3")
	if !testkit.InMountns(t) {
		return
	}
	mountQueues()
	for _, rung := range supervisedRungs(t, "full", "no Landlock", "no atomic inject") {
		r := newRig(t, rung.host, "")
		r.works(python(`memory, queue = ok(c.shmget(0, 4096, 0o600)), ok(c.msgget(8, 0o1600))
semaphores = ok(c.semget(8, 1, 0o3600))
assert c.semget(8, 1, 0o3600) < 0 and c.msgget(8, 0o1600) == queue
shared = ok(c.shmat(memory, None, 0))
posix = ok(c.mq_open(b"/own", os.O_CREAT | os.O_RDWR, 0o600, struct.pack("8l", 0, 2, 16, 0, 0, 0, 0, 0)))
if os.fork() == 0:
    ctypes.memmove(shared, b"a", 1)
    ok(c.msgsnd(queue, b"12345678b", 1, 0)), ok(c.mq_send(ok(c.mq_open(b"/own", os.O_WRONLY)), b"c", 1, 0))
    ok(c.semop(semaphores, struct.pack("hhh", 0, 1, 0), 1))
    os._exit(0)
os.wait(), ok(c.semop(semaphores, struct.pack("hhh", 0, -1, 0o4000), 1))
one, two = ctypes.create_string_buffer(16), ctypes.create_string_buffer(16)
ok(c.msgrcv(queue, one, 8, 0, 0)), ok(c.mq_receive(posix, two, 16, None))
ok(c.shmctl(memory, 0, None)), ok(c.msgctl(queue, 0, None)), ok(c.semctl(semaphores, 0, 0)), ok(c.mq_unlink(b"/own"))
print((ctypes.string_at(shared) + one.value[8:] + two.value).decode())`), "abc")
	}
}

func TestChangingAnotherProcessIsJudged(t *testing.T) {
	testkit.Need(t, "python3")
	other := exec.CommandContext(t.Context(), "sleep", "600")
	must(other.Start())
	t.Cleanup(func() { _ = other.Wait() })
	pid := strconv.Itoa(other.Process.Pid)
	r := newRig(t, supervisedHost(t), "")
	r.refuses(python("os.sched_setparam("+pid+", os.sched_param(0))"), "process "+pid)
	r.refuses("kill "+pid, "process "+pid)
	for _, a := range r.requests() {
		if a.Permission != effect.Signal || !slices.Equal(a.Names, []string{"sleep"}) ||
			!slices.Equal(a.Args, []string{pid}) {
			t.Errorf("the request does not name the process: %+v", a)
		}
	}
	r.works(python("os.sched_setparam(os.getpid(), os.sched_param(0))"), "")
}

func TestAnIoctlCannotChangeAFileThatIsOnlyRead(t *testing.T) {
	testkit.Need(t, "python3")
	r := newRig(t, supervisedHost(t), "")
	r.write("file", "abc")
	// These set flags, migrate extents on ext4, set FAT's attributes, and pin a file on F2FS.
	for _, request := range []string{"0x40086602", "0x6609", "0x40047211", "0x4004f50d"} {
		o := r.run(python("ok(c.ioctl(os.open('file', 0), " + request + ", bytes(64)))"))
		if !strings.Contains(o.output, "not permitted") {
			t.Errorf("request %s: %s", request, o)
		}
	}
	const unread = "0x541b" // FIONREAD
	r.works(python("n = ctypes.c_int()\n"+
		"ok(c.ioctl(os.open('file', 0), "+unread+", ctypes.byref(n))); print(n.value)"), "3")
}

func TestIPCThatOtherUsersCouldReadIsJudged(t *testing.T) {
	testkit.Need(t, "python3")
	if !testkit.InMountns(t) {
		return
	}
	mountQueues()
	r := newRig(t, supervisedHost(t), "")
	for _, call := range []string{
		"c.shmget(0, 4096, 0o644)", "c.msgget(8, 0o1660)", "c.semget(8, 1, 0o1606)",
		"c.mq_open(b'/open', os.O_CREAT | os.O_RDWR, 0o644, None)",
		"c.shmctl(c.shmget(0, 4096, 0o600), 1, struct.pack('6i', 0, 0, 0, 0, 0, 0o644) + bytes(99))",
	} {
		r.refuses(python("ok("+call+")"), "with other users")
	}
	r.works("ipcs | grep 0x0 | grep -vc ' 600 ' || true", "0")
	r.auto = true
	r.works("ipcmk -M 4096 >/dev/null; ipcs | grep -c ' 644 '", "1")
}
