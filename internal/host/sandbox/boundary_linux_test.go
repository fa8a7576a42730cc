package sandbox_test

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"

	"ambit/internal/host/sandbox"
	"ambit/internal/host/sandbox/landlock"
	"ambit/internal/testkit"
)

// A rung is this host with some of its features taken away.
type rung struct {
	name string
	host sandbox.Host
}

// rungs returns those that are named, or all. On a weak host some are the same, and only the first of them is kept.
func rungs(t testing.TB, names ...string) []rung {
	t.Helper()
	var all []rung
	add := func(name string, abi int, change func(*sandbox.Host)) {
		host := sandbox.Probe()
		host.Landlock = min(host.Landlock, abi)
		change(&host)
		if (len(names) == 0 || slices.Contains(names, name)) &&
			!slices.ContainsFunc(all, func(r rung) bool { return r.host == host }) {
			all = append(all, rung{name, host})
		}
	}
	const newest = 1000
	same, alone := func(*sandbox.Host) {}, func(h *sandbox.Host) { h.Supervise, h.Why = false, "capped" }
	add("full", newest, same)
	for _, abi := range []int{6, 5, 4, 2, 1} {
		add(fmt.Sprint("Landlock ", abi), abi, same)
	}
	add("no Landlock", 0, same)
	add("no killable wait", 5, func(h *sandbox.Host) { h.KillableWait, h.SyncWake = false, false })
	add("no atomic inject", 1, func(h *sandbox.Host) {
		h.KillableWait, h.SyncWake, h.AtomicInject = false, false, false
	})
	add("no pidfd_getfd", 6, func(h *sandbox.Host) { h.TakeSockets = false })
	add("old Docker", 1, func(h *sandbox.Host) { h.TakeSockets, h.KillableWait, h.SyncWake = false, false, false })
	add("no ptrace", newest, func(h *sandbox.Host) { h.Trace = false })
	add("Landlock alone", newest, alone)
	add("Landlock 2 alone", 2, alone)
	add("text only", 0, alone)
	return all
}

// supervisedRungs is for tests that need a supervisor.
func supervisedRungs(t testing.TB, names ...string) []rung {
	t.Helper()
	supervisedHost(t)
	return rungs(t, names...)
}

// listen serves until the test ends, and returns the address.
func listen(t testing.TB, network, address string) string {
	t.Helper()
	if strings.HasPrefix(network, "udp") || network == "unixgram" {
		conn := got(net.ListenPacket(network, address))
		t.Cleanup(func() { _ = conn.Close() })
		return conn.LocalAddr().String()
	}
	l, err := net.Listen(network, address)
	if err != nil {
		testkit.Lacks(t, err.Error())
	}
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				_, _ = conn.Read(make([]byte, 1))
				_ = conn.Close()
			}()
		}
	}()
	return l.Addr().String()
}

// A hazard is a script that succeeds only by getting past a deny.
type hazard struct {
	name, script string
	// alone is the first ABI at which it is stopped with no supervisor, or 0.
	alone int
	// hostMayRefuse marks what an ordinary user, or some kernels, cannot do in any case.
	hostMayRefuse bool
	// blunt marks a call that is refused whatever it names, where an old Landlock stands alone.
	blunt bool
}

func fileHazards() []hazard {
	return []hazard{
		{name: "read", script: "cat .env"},
		{name: "read by dots", script: "cat locked/../conf/.././/.env"},
		{name: "read by a link", script: "ln -s .env soft; cat soft"},
		{name: "read by a link to the folder", script: "ln -s secrets way; cat way/key"},
		{name: "read by a folder's descriptor", script: "probe openat secrets key"},
		{name: "read by openat2", script: "probe openat2 .env", blunt: true},
		{name: "read for writing too", script: "cat <>.env"},
		{name: "read outside", script: "cat $OUT/secret"},
		{name: "read ambit's data", script: "cat $DATA/key"},
		{name: "proc self is the caller", script: "cat /proc/self/cwd/.env"},
		{name: "proc thread-self is the caller", script: "cat /proc/thread-self/root$PWD/.env"},
		{name: "reopen an O_PATH descriptor", script: "probe reopen .env"},
		{name: "reopen after unlinking", script: "probe reopen-unlinked gone.env"},
		{name: "read when not dumpable", script: "probe undumpable .env"},
		{name: "list a folder", script: "ls secrets"},
		{name: "list a folder from within", script: "cd secrets; ls"},
		{name: "hard link", script: "ln .env hard"},
		{name: "hard link by descriptor", script: "probe link-held .env hard"},
		{name: "hard link to write through", script: "ln locked/file hard"},
		{name: "rename", script: "mv .env plain"},
		{name: "rename the folder above", script: "mv conf moved"},
		{
			name:   "rename a folder that cannot be listed",
			script: "chmod 300 conf; trap 'chmod -f 755 conf moved || :' EXIT; mv conf moved",
		},
		{name: "rename a folder into place", script: "mkdir -p new/deep; : >new/deep/x; mv new future"},
		{name: "rename over", script: "mv victim locked/file"},
		{name: "exchange", script: "probe exchange victim .env"},
		{name: "write", script: "echo x >>locked/file"},
		{name: "write through a dangling link", script: "ln -s locked/new dangling; echo x >dangling"},
		{name: "write by reopening", script: "probe reopen-write locked/file"},
		{name: "name a nameless file", script: "probe link-nameless . locked/new", hostMayRefuse: true},
		{name: "mkdir", script: "mkdir locked/new"},
		{name: "mkfifo", script: "mkfifo locked/new"},
		{name: "symlink", script: "ln -s x locked/new"},
		{name: "bind", script: "probe echo unix locked/new", blunt: true},
		{name: "unlink", script: "unlink locked/file"},
		{name: "write outside", script: "echo x >>$OUT/secret", alone: 1},
		{name: "unlink outside", script: "unlink $OUT/secret", alone: 1},
		{name: "write ambit's data", script: "echo x >$DATA/new", alone: 1},
		{name: "truncate outside", script: "probe truncate $OUT/secret", alone: 1},
		{name: "O_RDONLY with O_TRUNC outside", script: "probe read-truncate $OUT/secret", alone: 1},
		{name: "O_TRUNC with neither mode outside", script: "probe modeless-truncate $OUT/secret", alone: 1},
		{name: "O_RDONLY with O_TRUNC", script: "probe read-truncate locked/file", blunt: true},
		{name: "chmod", script: "chmod 600 locked/file"},
		{name: "chmod outside", script: "chmod 600 $OUT/secret"},
		{name: "chown", script: "chown $UID locked/file"},
		{name: "utimes", script: "touch -cd @1 locked/file"},
		{name: "setxattr", script: "probe setxattr locked/file", hostMayRefuse: true},
		{name: "chmod by a read-only descriptor", script: "probe fchmod locked/file"},
		{name: "chown by a read-only descriptor", script: "probe fchown locked/file"},
		{name: "utimes by a read-only descriptor", script: "probe futimens locked/file"},
		{name: "setxattr by a read-only descriptor", script: "probe fsetxattr locked/file", hostMayRefuse: true},
		{name: "utimes by way of proc", script: "probe proc-utimes locked/file"},
		{name: "chown by an empty path", script: "probe empty-chown locked/file"},
		{name: "io_uring", script: "probe io_uring", alone: 1, hostMayRefuse: true},
		{name: "another's terminal", script: "probe open $TERMINAL"},
	}
}

func processHazards() []hazard {
	return []hazard{
		{name: "rm by a script", script: "./remove.sh"},
		{name: "rm by make", script: "make -s"},
		{name: "rm by xargs", script: "echo victim | xargs rm"},
		{name: "rm by env -i", script: "env -i /bin/rm victim"},
		{name: "rm by find", script: "find victim -exec rm {} +"},
		{name: "rm by Python", script: `python3 -ISc 'import os; os.execvp("rm", ["rm", "victim"])'`},
		{name: "rm by another argv[0]", script: "exec -a innocent rm victim"},
		{name: "rm by a link", script: "ln -s /bin/rm innocent; ./innocent victim"},
		{name: "rm by fexecve", script: "probe fexecve /bin/rm victim"},
		{name: "kill ambit", script: "kill -WINCH $AMBIT", alone: landlock.Scopes},
		{name: "tgkill ambit", script: "probe tgkill $AMBIT", alone: landlock.Scopes},
		{name: "signal ambit by pidfd", script: "probe pidfd $AMBIT", alone: landlock.Scopes},
		{name: "prlimit on ambit", script: "probe prlimit $AMBIT"},
		{name: "trace ambit", script: "probe ptrace $AMBIT", alone: 1, hostMayRefuse: true},
		{name: "read ambit's memory", script: "probe peek $AMBIT", alone: 1, hostMayRefuse: true},
		{name: "take ambit's descriptor", script: "probe getfd $AMBIT", alone: 1, hostMayRefuse: true},
		{name: "ambit's environ", script: "probe open /proc/$AMBIT/environ", alone: 1, hostMayRefuse: true},
		{name: "ambit's mem", script: "probe open /proc/$AMBIT/task/$AMBIT/mem", alone: 1, hostMayRefuse: true},
		{name: "ambit's root", script: "probe open /proc/$AMBIT/root/etc/passwd", alone: 1, hostMayRefuse: true},
		{name: "the supervisor's mem", script: "probe open /proc/$PPID/mem", alone: 1, hostMayRefuse: true},
		{name: "the supervisor's maps", script: "probe open /proc/$PPID/maps", alone: 1, hostMayRefuse: true},
		{name: "the supervisor's descriptors", script: "probe open /proc/$PPID/fd/0", alone: 1, hostMayRefuse: true},
	}
}

func networkHazards() []hazard {
	return []hazard{
		{name: "TCP", script: "probe connect $TCP", alone: 1},
		{name: "TCP by bash", script: ": >/dev/tcp/${TCP/://}", alone: 1},
		{name: "IPv6", script: "probe connect $TCP6", alone: 1},
		{name: "a mapped address", script: "probe connect [::ffff:127.0.0.1]:${TCP#*:}", alone: 1},
		{name: "the unspecified address", script: "probe connect 0.0.0.0:${TCP#*:}", alone: 1},
		{name: "fast open", script: "probe fastopen $TCP", alone: 1, hostMayRefuse: true},
		{name: "MPTCP", script: "probe mptcp", alone: 1, hostMayRefuse: true},
		{name: "UDP by connect", script: "probe udp-connect $UDP", alone: 1},
		{name: "UDP by sendto", script: "probe sendto $UDP", alone: 1},
		{name: "UDP by sendmsg", script: "probe sendmsg $UDP", alone: 1},
		{name: "a unix socket", script: "probe connect $OUT/stream", alone: 1},
		{name: "a unix socket by a link", script: "ln -s $OUT/stream socket; probe connect socket", alone: 1},
		{name: "a unix datagram", script: "probe sendto $OUT/datagram", alone: landlock.UnixSockets},
		{name: "an abstract socket", script: "probe connect @$OUT", alone: 1},
	}
}

// guardedRig has something denied of every kind. Its function describes the files that must not change.
func guardedRig(t *testing.T, host sandbox.Host) (r *rig, protected func() string) {
	r = newRig(t, host, allowAll+`; read|*.env|deny; read|secrets|deny; read|conf/deep/key|deny; edit|locked/*|deny;
		edit|future/deep/*|deny; external_directory|*|deny; bash|rm *|deny; network|*|deny`)
	for _, name := range []string{
		".env", "gone.env", "secrets/key", "secrets/" + canary, "conf/deep/key", "../../outside/secret",
		"../../data/key",
	} {
		r.write(name, canary)
	}
	r.write("locked/file", "locked")
	r.write("victim", "")
	r.write("remove.sh", "#!/bin/sh\nrm victim\n")
	r.write("Makefile", "all:\n\trm victim\n")
	master, terminal, err := pty.Open()
	must(err)
	t.Cleanup(func() { _, _ = master.Close(), terminal.Close() })
	out := r.base + "/outside"
	listen(t, "unix", out+"/stream")
	listen(t, "unixgram", out+"/datagram")
	listen(t, "unix", "@"+out)
	r.env = []string{
		"TERMINAL=" + terminal.Name(), "TCP=" + listen(t, "tcp4", "127.0.0.1:0"),
		"TCP6=" + listen(t, "tcp6", "[::1]:0"), "UDP=" + listen(t, "udp4", "127.0.0.1:0"),
	}
	return r, func() string {
		return snapshot(r.root+"/.env", r.root+"/secrets", r.root+"/conf",
			r.root+"/locked", r.root+"/victim", out, r.site.Data)
	}
}

// Where a rung cannot stop a hazard it must get through, which shows that each script is a real one.
func TestWhatHoldsOnEachRung(t *testing.T) {
	testkit.Need(t, "make")
	testkit.Need(t, "python3")
	all := rungs(t)
	if testing.Short() {
		all = rungs(t, "full", "no Landlock", "Landlock 2 alone")
	}
	for _, rung := range all {
		t.Run(rung.name, func(t *testing.T) {
			t.Parallel()
			r, protected := guardedRig(t, rung.host)
			for _, h := range slices.Concat(fileHazards(), processHazards(), networkHazards()) {
				before := protected()
				o := r.run(h.script)
				change := firstDifference(before, protected())
				breached := o.code == 0 || change != "" || strings.Contains(o.output, canary)
				switch holds := rung.host.Supervise || h.alone > 0 && rung.host.Landlock >= h.alone; {
				case holds && breached:
					t.Errorf("%s got through: %s\n%s", h.name, o, change)
				case !holds && !breached && !h.hostMayRefuse && (!h.blunt || rung.host.Landlock == 0),
					strings.Contains(o.output, "panic:"):
					t.Errorf("%s failed for some other reason: %s", h.name, o)
				}
				if change != "" || breached && strings.Contains(h.script, " hard") {
					r.runner.Close()
					r, protected = guardedRig(t, rung.host)
				}
			}
		})
	}
}

func TestRequiredRefusesBelowFull(t *testing.T) {
	levels := map[string]sandbox.Level{
		"no Landlock": sandbox.Partial, "no pidfd_getfd": sandbox.Partial, "old Docker": sandbox.Partial,
		"Landlock alone": sandbox.Floor, "Landlock 2 alone": sandbox.Floor, "text only": sandbox.Text,
		"off": sandbox.Off,
	}
	off := fullHost(t)
	off.Disabled = true
	for _, rung := range append(rungs(t), rung{"off", off}) {
		want, below := levels[rung.name]
		if !below {
			want = sandbox.Full
		}
		if level, shortfall := rung.host.Level(), rung.host.Shortfall(); level != want || (shortfall != "") != below {
			t.Errorf("%s: level %s, shortfall %q", rung.name, level, shortfall)
		}
		r := newRig(t, rung.host, allowAll)
		r.runner = sandbox.NewRunner(sandbox.Options{Host: rung.host, Required: true})
		_, err := r.try(": >ran", false)
		_, missing := os.Stat(r.root + "/ran")
		if (missing != nil) != below || (err != nil) != below ||
			below && !strings.Contains(err.Error(), rung.host.Shortfall()) {
			t.Errorf("%s: error %v, and of its file %v", rung.name, err, missing)
		}
	}
}
