package sandbox_test

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/policy"
	"ambit/internal/testkit"
)

// onlyExemptions leaves nothing open outside the project but what is exempt, and the listing of folders.
const onlyExemptions = "bash|*|allow; external_directory|*|deny; external_directory|*|allow|" + string(policy.Listing)

func TestACacheIsExemptOnlyForWhatBuildsDo(t *testing.T) {
	for rules, why := range map[string]string{"": "external_directory", onlyExemptions: `"*": deny`} {
		r := newRig(t, supervisedHost(t), rules)
		r.write("../.m2/repository/lib/a.jar", "jar")
		r.works(`mkdir -p ~/.cache/pip/new; cd ~/.m2/repository; cat lib/a.jar
			mkdir t; echo a >t/f; echo b >>t/f; chmod 600 t/f; ln t/f t/g; mv t u; mv u/f lib/b.jar; `+
			`rm -r u lib/b.jar`, "jar")
		r.works("echo kept >~/.m2/repository/lib/earlier.jar", "")
		before := snapshot(r.site.Home)
		for _, script := range []string{
			"chmod 777 ~", "chmod 777 ~/.m2", "touch -d @1 ~/.cache", "chmod 777 .", "rmdir ~/.cache/pip/new",
			"rm lib/a.jar", "rm lib/earlier.jar", "echo x >lib/a.jar", "chmod 666 lib/a.jar",
			"probe truncate lib/a.jar",
			"mv lib other", "mv lib/a.jar $TMPDIR", "ln lib/a.jar b.jar", "echo x >$TMPDIR/x; mv $TMPDIR/x lib/a.jar",
			"echo x >$TMPDIR/x; probe exchange $TMPDIR/x lib/a.jar", "ln -s / ~/.npm",
		} {
			r.refuses("cd ~/.m2/repository; "+script, why)
		}
		if d := firstDifference(before, snapshot(r.site.Home)); d != "" {
			t.Errorf("changed at %s", d)
		}
	}
}

func TestALinkInACacheDoesNotMoveItsExemptions(t *testing.T) {
	r := newRig(t, supervisedHost(t), onlyExemptions)
	r.write("../../outside/app.log", "kept")
	r.works("mkdir ~/.npm; ln -s $OUT ~/.npm/_logs", "")
	r.refuses("rm ~/.npm/_logs/app.log", "external_directory")
}

func TestDevicesAndProcAreExemptOnlyForWriting(t *testing.T) {
	if !testkit.InMountns(t) {
		return
	}
	must(unix.Mount("/dev/full", "/dev/full", "", unix.MS_BIND, "")) // so that a fault cannot remove it
	r := newRig(t, supervisedHost(t), "")
	r.works("echo name >/proc/self/comm", "")
	r.works("echo x >/dev/null; : >/dev/full", "")
	if len(r.changed) > 0 {
		t.Errorf("recorded %v", r.changed)
	}
	for _, script := range []string{
		"rm -f /dev/full", "mv /dev/full /dev/other", "chmod 666 /dev/full",
		": >>/proc/net/dev", ": >>/proc/thread-self/net/dev", "chmod 444 /proc/self/net/dev",
	} {
		r.refuses(script, "external_directory")
	}
}

func TestSharedMemoryLastsOnlyAsLongAsItsCommand(t *testing.T) {
	testkit.Need(t, "python3")
	if !testkit.InMountns(t) {
		return
	}
	must(unix.Mount("shm", "/dev/shm", "tmpfs", 0, ""))
	left := func() int { return len(got(os.ReadDir("/dev/shm"))) }
	r := newRig(t, supervisedHost(t), onlyExemptions)
	r.env = []string{"PATH=/usr/bin:/bin"}
	r.write("f", "data")
	r.works(`python3 -Ic 'import multiprocessing as m; print(m.get_context("fork").Pool(2).map(abs, [-1]))'`, "[1]")
	memory := python(`os.write(ok(c.shm_open(b"/m", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)), b"held")
os.close(ok(c.shm_open(b"/m", os.O_RDWR, 0)))`) + "\n"
	r.works(memory+"cat /dev/shm/m", "held")
	for _, script := range []string{
		"cp f /dev/shm", "cat f >/dev/shm/f", "mv f /dev/shm", "mkdir /dev/shm/d", "mktemp -p /dev/shm",
		`python3 -Ic 'import tempfile; tempfile.mkstemp(dir="/dev/shm")'`,
		memory + "cp f /dev/shm/m", memory + "cat f 1<>/dev/shm/m",
	} {
		r.refuses(script, "external_directory")
	}
	if left() != 0 {
		t.Errorf("%d entries were left", left())
	}
	r.rules = allowAll
	r.works("cp f /dev/shm; cat f 1<>$(mktemp -p /dev/shm)", "")
	if left() != 2 || len(r.changed) != 2 {
		t.Errorf("of two allowed copies, %d are left and %v are on record", left(), r.changed)
	}
}

func TestAWriteToAFIFOIsOnRecord(t *testing.T) {
	r := newRig(t, supervisedHost(t), allowAll)
	r.prepare("mkfifo waits at-once read")
	r.works("cat waits & echo x >waits; wait; dd if=read iflag=nonblock status=none", "x")
	if !slices.Equal(r.changed, []string{r.root + "/waits"}) {
		t.Errorf("recorded %v", r.changed)
	}
	defer got(os.OpenFile(r.root+"/at-once", os.O_RDWR, 0)).Close()
	r.works("echo x | dd of=at-once oflag=nonblock status=none", "")
	if !slices.Equal(r.changed, []string{r.root + "/at-once"}) {
		t.Errorf("recorded %v", r.changed)
	}
}
