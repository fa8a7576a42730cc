package sandbox_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/host/gate"
	"ambit/internal/host/sandbox"
	"ambit/internal/testkit"
)

const otherUser = 12000

// dropToOtherUser does so with no exec, which leaves the process closed to its new user, as a daemon's worker is.
func dropToOtherUser() {
	must(syscall.Setgroups([]int{12345}))
	must(syscall.Setgid(otherUser))
	must(syscall.Setuid(otherUser))
}

func needRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can change its user")
	}
}

// rootsProcess starts a process outside the sandbox. It is no child of the test, which would make it part of ambit.
func rootsProcess(t *testing.T) (pid int) {
	cmd := exec.Command("sh", "-c", `sh -c 'echo $$; exec cat'; true`)
	input, output := got(cmd.StdinPipe()), got(cmd.StdoutPipe())
	must(cmd.Start())
	t.Cleanup(func() {
		_ = input.Close()
		_ = cmd.Wait()
	})
	got(fmt.Fscan(output, &pid))
	return pid
}

// sharedRig is a monkeyRig that other users can enter, and whose project belongs to otherUser.
func sharedRig(t testing.TB, host sandbox.Host, rules string) *rig {
	r := monkeyRig(t, host, rules)
	must(os.Chmod(r.base, 0o755))
	must(exec.Command("chown", "-hR", fmt.Sprint(otherUser, ":", otherUser), r.root).Run())
	return r
}

func FuzzTheSupervisorChangesNoResultForAnotherUser(f *testing.F) {
	needRoot(f)
	addSeeds(f)
	f.Fuzz(func(t *testing.T, seed uint64) {
		all := supervisedRungs(t, "full", "no killable wait", "no Landlock", "no pidfd_getfd")
		rung, script := all[seed%uint64(len(all))], fmt.Sprint("probe dropped random ", seed)
		without, with := sharedRig(t, bare(), allowAll), sharedRig(t, rung.host, allowAll)
		for _, r := range []*rig{without, with} { // Some of the tree is root's, and some of that is closed.
			r.prepare("chown -R 0:0 a c d; chmod 1777 d; chmod 640 c; chgrp 12345 c; chmod 600 d/key")
		}
		want, have := without.run(script), with.run(script)
		if want.code != 0 || strings.Count(want.output, "<nil>") < operationsPerSeed/20 ||
			!strings.Contains(want.output, "permission denied") {
			t.Fatalf("too little worked or was refused without the supervisor: %s", want)
		}
		if d := firstDifference(want.String(), have.String()); d != "" {
			t.Fatalf("%s: the results differ at %s", rung.name, d)
		}
		if d := firstDifference(snapshot(without.root), snapshot(with.root)); d != "" {
			t.Errorf("%s: the trees differ at %s", rung.name, d)
		}
	})
}

func FuzzDeniesHoldForAnotherUser(f *testing.F) {
	needRoot(f)
	addSeeds(f)
	f.Fuzz(func(t *testing.T, seed uint64) { deniesHold(t, seed, sharedRig, "probe dropped random ") })
}

// rightsPrelude gives each case a file, a folder, a FIFO and a socket that are root's alone.
const rightsPrelude = `
import array, ctypes, errno, os, resource, signal, socket, struct, subprocess, sys, threading
libc = ctypes.CDLL(None, use_errno=True)
def attempt(do, *args):
    try: do(*args); return "ok"
    except OSError as e: return errno.errorcode[e.errno]
def show(do, *args): print(attempt(do, *args), flush=True)
def drop(): os.setgroups([7]); os.setgid(12000); os.setuid(12000)
def child(do):
    pid = os.fork()
    if pid == 0: drop(); do(); sys.stdout.flush(); os._exit(0)
    return pid
def serve(name, kind=socket.SOCK_STREAM, mode=0o777):
    s = socket.socket(socket.AF_UNIX, kind); s.bind(name); os.chmod(name, mode)
    if kind == socket.SOCK_STREAM: s.listen(0)
    return s
def caps(bits): assert libc.capset(struct.pack("Ii", 0x20080522, 0), struct.pack("6I", bits, bits, 0, 0, 0, 0)) == 0
os.close(os.open("private", os.O_CREAT, 0o600)); os.mkdir("closed", 0o700); os.mkfifo("fifo", 0o600)
os.close(os.open("closed/open", os.O_CREAT, 0o644))
`

func rightsCases() []struct{ name, script, want string } {
	return []struct{ name, script, want string }{
		{"files", `drop(); show(open, "private"); show(open, "closed/open"); show(open, "closed/missing")
show(os.chmod, "private", 0o777); show(os.chown, "c", 0, -1); show(os.setxattr, "private", "user.a", b"b")
open("new", "w"); print(os.stat("new")[4:6])`, "EACCES EACCES EACCES EPERM EPERM EACCES (12000, 12000)"},
		{"there and back", `
for _ in range(2):
    for _ in range(5): open("private")
    os.seteuid(12000); show(open, "private"); os.seteuid(0); show(open, "private"); show(open, "/proc/self/maps")`,
			"EACCES ok ok EACCES ok ok"},
		{"the user for files alone", `libc.setfsuid(12000); libc.setfsgid(7); show(open, "private")
open("new", "w"); print(os.stat("new")[4:6])`, "EACCES (12000, 7)"},
		{"many groups", `os.chown("private", 0, 3999); os.chmod("private", 0o640)
os.setgroups(range(1000, 4000)); os.setgid(12000); os.setuid(12000); show(open, "private")`, "ok"},
		{"root with no capabilities", `os.chmod("c", 0o600); caps(0); show(open, "c"); show(open, "private")`,
			"EACCES ok"},
		{"a capability kept until an exec", `libc.prctl(8, 1, 0, 0, 0); drop(); caps(2)
for _ in range(5): open("private")
os.execv("/bin/sh", ["sh", "-c", "cat private 2>&- || echo refused; true 2>&- <private || echo again"])`,
			"refused again"},
		{"a capability lost at an exec", `os.chmod("c", 0o600); libc.prctl(24, 1, 0, 0, 0); libc.prctl(24, 2, 0, 0, 0)
show(open, "c"); os.execv("/bin/sh", ["sh", "-c", "cat c 2>&- || echo refused"])`, "ok refused"},
		{"each thread its own", `seen = [set(), set()]
def work(i):
    if i: libc.setfsuid(12000)
    for _ in range(300): seen[i].add(attempt(open, "private"))
threads = [threading.Thread(target=work, args=[i]) for i in (0, 1)]
[t.start() for t in threads]; [t.join() for t in threads]; print(*seen)`, "{'ok'} {'EACCES'}"},
		{"FIFOs", `os.mkfifo("shared"); os.chmod("shared", 0o644); both = os.open("fifo", os.O_RDWR)
def work(): show(open, "fifo"); show(open, "fifo", "w"); print(open("shared").read())
child(work); open("shared", "w").write("sent"); os.wait()`, "EACCES EACCES sent"},
		{"its own part of /proc", `root = os.getpid()
def work():
    show(open, "/proc/self/maps"); show(open, "/dev/fd/%d" % os.open("c", 0)); show(os.listdir, "/proc/self/fd")
    show(open, "/proc/self/environ"); show(open, "/proc/%d/maps" % root); show(open, "/proc/%d/cwd/c" % root)
child(work); os.wait()`, "ok ok ok EACCES EACCES EACCES"},
		{"peers", `s, closed = serve("s"), serve("t", mode=0o700); first = socket.socket(1); first.connect("s")
def work(): show(socket.socket(1).connect, "t"); socket.socket(1).connect("s")
pid = child(work)
while open("/proc/%d/stat" % pid).read().split()[2] == "R": pass
s.accept(); peer = s.accept()[0]; os.wait()
SO_PEERGROUPS = 59; groups = array.array("i", peer.getsockopt(1, SO_PEERGROUPS, 64))
print(struct.unpack("3i", peer.getsockopt(1, socket.SO_PEERCRED, 12))[1:], *groups)`,
			"EACCES (12000, 12000) 7"},
		{"senders", `s = serve("s", socket.SOCK_DGRAM); s.setsockopt(1, socket.SO_PASSCRED, 1); drop()
own = socket.socket(1, 2); own.sendto(b"a", "s"); print(struct.unpack("3i", s.recvmsg(1, 99)[1][0][2])[1:])
show(own.sendmsg, [b"a"], [(1, socket.SCM_CREDENTIALS, struct.pack("3i", os.getpid(), 0, 0))], 0, "s")`,
			"(12000, 12000) EPERM"},
		{"signals and priorities", `other = int(os.environ["OTHER"]); show(os.kill, other, signal.SIGWINCH); drop()
show(os.kill, other, signal.SIGWINCH); show(os.setpriority, 0, other, 5)`, "ok EPERM EPERM"},
		{"System V", `drop(); id = libc.msgget(0, 0o600); status = ctypes.create_string_buffer(256)
libc.msgctl(id, 2, status); print(struct.unpack_from("5i", status)[1:], libc.msgctl(id, 0, None))`,
			"(12000, 12000, 12000, 12000) 0"},
		{"a socket made from a closed folder", `top = os.getcwd(); os.chdir("closed"); drop()
serve(top + "/s"); print(os.stat(top + "/s").st_uid); show(serve, "t")`, "12000 EACCES"},
		{"no descriptor is free", `drop(); resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3)); show(open, "new", "w")
print(os.path.exists("new"))`, "EMFILE False"},
		{"its terminal", `import pty
pid, terminal = pty.fork()
if pid == 0: drop(); os.write(os.open("/dev/tty", os.O_RDWR), b"seen"); os._exit(0)
print(os.read(terminal, 99).decode())`, "seen"},
	}
}

// Each case runs without the sandbox too, so the kernel itself confirms what is expected.
func TestAProcessHasOnlyTheRightsThatItKept(t *testing.T) {
	needRoot(t)
	python := testkit.Need(t, "/usr/bin/python3")
	other := rootsProcess(t)
	for _, rung := range supervisedRungs(t, "full", "no killable wait", "no Landlock", "text only") {
		for _, c := range rightsCases() {
			t.Run(rung.name+"/"+c.name, func(t *testing.T) {
				r := sharedRig(t, rung.host, allowAll)
				r.env = []string{"CASE=" + rightsPrelude + c.script, fmt.Sprint("OTHER=", other)}
				o := r.run(python + ` -BSc "$CASE"`)
				if strings.Join(strings.Fields(o.output), " ") != c.want || o.code != 0 || o.stopped != "" {
					t.Errorf("want %q, got %s", c.want, o)
				}
			})
		}
	}
}

func TestRootKeepsNoCapabilityThatGetsRoundARule(t *testing.T) {
	needRoot(t)
	const forbidden = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_SYS_PTRACE | 1<<unix.CAP_SYS_MODULE | 1<<unix.CAP_SYS_RAWIO |
		1<<unix.CAP_NET_RAW | 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_SYS_CHROOT | 1<<unix.CAP_MKNOD | 1<<unix.CAP_BPF
	for _, rung := range supervisedRungs(t, "full", "no Landlock", "Landlock alone") {
		if rung.host.Level() == sandbox.Text { // On a host with no Landlock, the last rung has no sandbox at all.
			continue
		}
		newRig(t, rung.host, allowAll).works(fmt.Sprintf(
			`for set in $(awk '/^Cap/ { print $2 }' /proc/self/status); do echo -n $((0x$set & %d)); done`, forbidden),
			"00000")
	}
}

// The supervisor may inspect any process, and must not lend that right to a command.
func TestRootCannotReadAnOutsidersMapsThroughTheSupervisor(t *testing.T) {
	needRoot(t)
	other := rootsProcess(t)
	for _, rung := range supervisedRungs(t, "full", "no Landlock") {
		for _, before := range []string{"", "setpriv --reuid 12000 true; "} {
			newRig(t, rung.host, allowAll).works(fmt.Sprintf(
				`%sfor f in maps smaps; do cat /proc/%d/$f 2>&1 | grep -c denied || true; done`,
				before, other), "1\n1")
		}
	}
}

func TestACallThatWaitedForAnAnswerHasTheCallersRights(t *testing.T) {
	needRoot(t)
	r := sharedRig(t, supervisedHost(t), allowAll+"; edit|new|ask; edit|closed|ask")
	asked := &person{answer: func(gate.Question) gate.Choice { return gate.Once }}
	r.asker = asked
	r.prepare("touch closed")
	r.works(`setpriv --reuid 12000 sh -c 'touch closed 2>&- || stat -c %u closed; touch new; stat -c %u new'`,
		"0\n12000")
	if n := len(asked.questions()); n != 1 {
		t.Errorf("%d questions, though only one of the calls could work", n)
	}
}
