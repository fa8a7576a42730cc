package undo

import (
	"os/exec"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

func TestAFileThatWasOpenedForAppendingIsSavedBeforeItIsOverwritten(t *testing.T) {
	d := newDesk(t, openPolicy)
	d.Shell("seq 2400000 >log; cp log want") // A deleted file of this size is kept by a link.
	for _, way := range []string{
		"mmap.mmap(f, 0)[200000:200001] = b'x'",
		"fcntl.fcntl(f, fcntl.F_SETFL, 0); os.pwrite(f, b'x', 200000)",
		"os.unlink('log'); fcntl.fcntl(f, fcntl.F_SETFL, 0); os.pwrite(f, b'x', 200000)",
		"new = os.environ['TMPDIR'] + '/new'; open(new, 'w'); os.rename(new, 'log'); os.ftruncate(f, 9)",
		"os.write(f, b'x')\ntry: os.pwritev(f, [b'x'], 200000, 0x20)\nexcept OSError: pass", // RWF_NOAPPEND
		// The same flag, through io_setup and io_submit.
		`c, long = ctypes.CDLL(None), ctypes.c_long
setup, submit = {"x86_64": (206, 209), "aarch64": (0, 2)}[os.uname().machine]
context, data = long(), ctypes.create_string_buffer(b"x")
fields = struct.pack("QIIHhIQQq16x", 0, 0, 0x20, 1, 0, f, ctypes.addressof(data), 1, 200000)
request = ctypes.create_string_buffer(fields)
c.syscall(setup, 1, ctypes.byref(context))
c.syscall(submit, context, long(1), ctypes.byref(long(ctypes.addressof(request))))`,
	} {
		d.Write("w.py", "import ctypes, fcntl, mmap, os, struct\nf = os.open('log', os.O_RDWR | os.O_APPEND)\n"+way)
		d.says(0, words("exec python3 w.py"))
		d.says(0, words("undo -y"))
		d.Shell("cmp log want")
	}
}

func TestALogThatIsOverwrittenByWayOfSudosOutputComesBack(t *testing.T) {
	t.Parallel()
	_, asOps := opsServer(t)
	testkit.Contains(t, asOps(`seq 100000 >log; cp log want
		ambit exec sh -c 'sudo sh -c "echo x >/dev/stdout" >>log'; echo "left: $(cat log)"
		ambit undo -y && cmp log want && echo "it is back"`), "left: x\n", "it is back")
}

func TestAUserWhoCouldNotPutALogBackIsNotLeftToCutItUnannounced(t *testing.T) {
	t.Parallel()
	_, asOps := opsServer(t)
	testkit.Contains(t, asOps(`seq 100000 >log
		ambit exec sh -c 'sudo -u daemon perl -e "truncate STDOUT, 0" >>log' 2>&1`),
		"cannot be undone", "could not make it again")
}

// swapping tries once to overwrite each log, while another thread swaps it with a harmless file.
const swapping = `import ctypes, fcntl, glob, os, struct, sys, threading
c, long = ctypes.CDLL(None), ctypes.c_long
c.mmap.restype = ctypes.c_void_p
harmless = os.open(os.environ["TMPDIR"] + "/harmless", os.O_RDWR | os.O_CREAT)
os.ftruncate(harmless, 200000)
number, log = os.dup(harmless), harmless
def swap():
    while True:
        c.dup2(log, number), c.dup2(harmless, number)
threading.Thread(target=swap, daemon=True).start()
for name in glob.glob("log*"):
    log = os.open(name, os.O_RDWR | os.O_APPEND)
    exec(sys.argv[1])
`

// withoutGetfd runs a program as default Docker would, where pidfd_getfd is refused.
const withoutGetfd = `import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 438), (6, 0, 0, 0x50001), (6, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
c = ctypes.CDLL(None)
assert c.prctl(38, 1, 0, 0, 0) == c.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])`

func TestSwappingADescriptorAfterItsCheckOverwritesNothingUnsaved(t *testing.T) {
	for name, way := range map[string]string{
		"ftruncate": "c.ftruncate(number, long(9))",
		"fallocate": "c.fallocate(number, 3, long(50000), long(9))", // It punches a hole.
		"F_SETFL":   "c.fcntl(number, fcntl.F_SETFL, 0); os.pwrite(log, b'x', 50000)",
		"O_ASYNC":   "c.fcntl(number, fcntl.F_SETFL, os.O_ASYNC); os.pwrite(log, b'x', 50000)",
		"mmap":      "ctypes.memset(c.mmap(None, long(90000), 3, 1, number, long(0)) + 50000, 0, 1)",
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, openPolicy)
			d.Shell("seq 20000 >want; for i in $(seq 150); do cp want log$i; done")
			const comeBack = "for f in log*; do cmp want $f || exit 1; done"
			d.says(0, []string{"exec", "python3", "-c", swapping, way})
			d.Run("undo", "-y") // The swaps may have spared every log.
			d.Shell(comeBack)

			inDocker := exec.CommandContext(t.Context(), "python3", "-c", withoutGetfd)
			ambit := d.Command("exec", "python3", "-c", swapping, way)
			inDocker.Args, inDocker.Dir, inDocker.Env = append(inDocker.Args, ambit.Args...), ambit.Dir, ambit.Env
			if out := testkit.Finish(t, inDocker); out.Code != 0 {
				t.Fatalf("without pidfd_getfd: %+v", out)
			}
			d.Run("undo", "-y")
			d.Shell(comeBack)
		})
	}
}

func TestALogIsSavedBeforeItsDescriptorGoesToAnotherCommand(t *testing.T) {
	d := newDesk(t, openPolicy,
		fakemodel.Call("bash", `{"command": "python3 take.py", "background": true}`),
		fakemodel.Bash(`until [ -S s ]; do sleep 0.01; done; python3 give.py`))
	d.Write("take.py", `import os, socket
s = socket.socket(socket.AF_UNIX); s.bind("new"); s.listen(); os.rename("new", "s")
peer = s.accept()[0]; os.ftruncate(socket.recv_fds(peer, 1, 1)[1][0], 3)`)
	d.Write("give.py", `import os, socket
s = socket.socket(socket.AF_UNIX); s.connect("s")
socket.send_fds(s, [b"x"], [os.open("log", os.O_WRONLY | os.O_APPEND)]); s.recv(1)`)
	d.Shell("seq 100000 >log; cp log want")
	d.says(0, words("run go"))
	d.holds("log", "1\n2")
	d.says(0, words("undo -y"))
	d.Shell("cmp log want")
}

func TestAProgramWithThreadsAppendsToALogThatIsTooLargeToCopy(t *testing.T) {
	d := newDesk(t, `{"permission": {"bash": "allow", "edit": "allow"}, "storage": {"undo_budget": "1 MiB"}}`)
	d.Shell("seq 900000 >log; cp log want")
	d.Write("w.py", `import fcntl, mmap, os, signal, threading
threading.Thread(target=signal.pause, daemon=True).start()
f, pipe = os.open("new", os.O_RDWR | os.O_CREAT), os.pipe()[0]
os.ftruncate(f, 9); mmap.mmap(f, 0)[:1] = b"x"
fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_NONBLOCK)
print(os.fstat(f).st_size, os.get_blocking(pipe))`)
	d.says(0, execLine("python3 w.py >>log; tail -1 log"), "9 False")
	d.says(0, words("undo -y"))
	d.Shell("cmp log want")
}

func TestCuttingALogThatAnotherCommandHasRemovedIsAnnounced(t *testing.T) {
	d := newDesk(t, openPolicy,
		fakemodel.Call("bash", `{"command": "sh cut.sh", "background": true}`),
		fakemodel.Bash(`until [ -e opened ]; do sleep 0.01; done; rm log`),
		fakemodel.Call("job", `{"id": 1, "wait": 60000}`))
	d.Write("cut.sh", `exec 3>>log; echo >opened; while [ -e log ]; do sleep 0.01; done
		python3 -c 'import os; os.ftruncate(3, 0)'`)
	d.Shell("seq 2400000 >log")
	d.says(0, words("run go"))
	testkit.Contains(t, strings.Join(d.Told(), "\n"), "it has another name")
}

func TestALogThatCannotBeCopiedInCaseIsStillCutBack(t *testing.T) {
	d := newDesk(t, `{"permission": {"bash": "allow", "edit": "allow"}, "storage": {"undo_budget": "1 MiB"}}`)
	d.Shell("seq 900000 >log; cp log want")
	d.Write("w.py", `import mmap, os, signal, threading
threading.Thread(target=signal.pause, daemon=True).start()
print("x", file=open("log", "a+"), flush=True)
mmap.mmap(os.open("want", os.O_RDONLY), 0, prot=mmap.PROT_READ)`)
	d.says(0, words("exec python3 w.py"), "undo budget")
	d.Run("undo", "-y")
	d.Shell("cmp log want")
}

func TestALogThatHasBeenExchangedIsStillCopiedInCase(t *testing.T) {
	d := newDesk(t, openPolicy)
	d.Shell("seq 900000 >log; cp log want; echo other >spare")
	d.Write("w.py", `import ctypes, mmap, os, signal, threading
threading.Thread(target=signal.pause, daemon=True).start()
log = open("log", "a+")
assert ctypes.CDLL(None).renameat2(-100, b"spare", -100, b"log", 2) == 0
mmap.mmap(os.open("want", os.O_RDONLY), 0, prot=mmap.PROT_READ)
mmap.mmap(log.fileno(), 0)[200000:200001] = b"x"`)
	if out := d.Run("exec", "python3", "w.py"); out.Code != 0 || strings.Contains(out.Stderr, "another name") {
		t.Errorf("%+v", out)
	}
	d.says(0, words("undo -y"))
	d.Shell("cmp log want")
}
