package sandbox_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"ambit/internal/host/gate"
	"ambit/internal/policy"
	"ambit/internal/testkit"
)

// everyday has a deny of each kind in force, and leaves the rest to the defaults.
const everyday = "bash|*|allow; read|.env|deny; edit|locked/*|deny; bash|shred *|deny"

func TestOrdinaryWork(t *testing.T) {
	for _, program := range []string{"make", "python3", "tar"} {
		testkit.Need(t, program)
	}
	for _, rung := range rungs(t, "full", "Landlock 4", "Landlock 1", "no Landlock",
		"no pidfd_getfd", "no killable wait", "Landlock alone") {
		for _, c := range []struct{ name, script, want string }{
			{"make -j", `printf 'all: a b c\n\t@cat $^\n%%:\n\t@echo $@ >$@\n' >Makefile; make -j3 | xargs`, "a b c"},
			{
				"tar",
				"mkdir -p a/b c; echo x >a/b/f; ln -s b/f a/l; ln a/b/f a/h; touch -d @5 a/h; " +
					"tar cf - a | tar xpf - -C c; stat -Lc '%h %Y' c/a/l",
				"2 5",
			},
			{"sed -i", "echo a >f; chmod 640 f; sed -i s/a/b/ f; echo $(cat f; stat -c %a f)", "b 640"},
			{
				"cp -a",
				"mkdir a; echo x >a/f; chmod 500 a/f; ln -s f a/l; touch -hd @7 a/l; " +
					"cp -a a b; echo $(stat -c %a b/f; stat -c %Y b/l)",
				"500 7",
			},
			{
				"mv across folders",
				"mkdir -p a/d b; : >a/d/f; i=$(stat -c %i a/d/f); mv a/d b; mv b/d/f a; test $i = $(stat -c %i a/f)",
				"",
			},
			{"a FIFO does not block its siblings", "mkfifo p; cat p & echo through >p; wait", "through"},
			{"a wait on a FIFO can be interrupted", "mkfifo p; timeout 0.1 cat p || echo $?", "124"},
			{
				"a wait on a FIFO outlasts a signal",
				"mkfifo p; sleep 0.1 & (sleep 0.3; echo through >p) & read -r line <p; echo $line",
				"through",
			},
			{"process substitution", "cat <(echo a) /dev/stdin <<<b | xargs", "a b"},
			{"standard streams by name", "echo a >/dev/stdout | cat; (echo b >/dev/stderr) 2>&1 | cat >/dev/null", "a"},
			{
				"umask",
				"umask 027; : >f; mkdir d; (umask 077; : >g); mkfifo p; echo $(stat -c %a f d g p)",
				"640 750 600 640",
			},
			{"its own processes", "sleep 60 & kill -9 $!; wait $! 2>/dev/null || echo $?", "137"},
			{"a process that is not dumpable", "echo read >f; probe undumpable f", "read"},
			{"binding a unix socket", "probe echo unix socket", "echoed"},
			{"a loopback listener", "probe echo tcp 127.0.0.1:0", "echoed"},
			{"a pty", `python3 -ISc 'import pty; pty.spawn(["sh", "-c", "echo typed >/dev/tty"])'`, "typed"},
			{
				"multiprocessing",
				`python3 -Ic 'import multiprocessing as m; print(m.get_context("fork").Pool(2).map(abs, [-1, -2]))'`,
				"[1, 2]",
			},
		} {
			t.Run(rung.name+"/"+c.name, func(t *testing.T) {
				t.Parallel()
				newRig(t, rung.host, everyday).works(c.script, c.want)
			})
		}
	}
}

func TestLandlockAloneLeavesWorkInTheProjectAlone(t *testing.T) {
	for _, rung := range rungs(t, "Landlock alone", "Landlock 2 alone") {
		r := newRig(t, rung.host, allowAll+"; external_directory|*|deny; network|*|deny")
		r.works("echo long >f; echo new >f; truncate -s 1 f; sed -i s/n/x/ f; id >/dev/null; cat f", "x")
	}
}

func TestToolchains(t *testing.T) {
	if testing.Short() {
		t.Skip("toolchains are slow")
	}
	t.Run("go test with a listener", func(t *testing.T) {
		t.Parallel()
		cache := got(exec.Command(testkit.Need(t, "go"), "env", "GOCACHE").Output())
		r := newRig(t, supervisedHost(t), everyday+"; network|*|deny")
		r.env = []string{
			"GOCACHE=" + strings.TrimSpace(string(cache)),
			"GOTOOLCHAIN=local",
			"CGO_ENABLED=0",
			"PATH=" + os.Getenv("PATH"),
		}
		r.site.Caches = []policy.MovedCache{{Usual: "~/.cache/go-build", Folder: strings.TrimSpace(string(cache))}}
		r.write("go.mod", "module m\n")
		r.write("m_test.go", `package m
import ("net"; "testing")
func TestDial(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil { _, err = net.Dial("tcp", l.Addr().String()) }
	if err != nil { t.Fatal(err) }
}`)
		r.works("go test -vet=off -count=1 -v | grep -c 'PASS: TestDial'", "1")
	})
	t.Run("npm", func(t *testing.T) {
		t.Parallel()
		testkit.Need(t, "npm")
		r := newRig(t, supervisedHost(t), everyday+"; network|*|deny")
		r.write("package.json", `{"name": "app"}`)
		r.write("lib/package.json",
			`{"name": "lib", "version": "1.0.0", "scripts": {"postinstall": "echo 'console.log(42)' >index.js"}}`)
		r.works("npm install --offline --silent --no-audit --no-update-notifier --install-links ./lib; "+
			"node -e 'require(`lib`)'", "42")
	})
	t.Run("venv", func(t *testing.T) {
		t.Parallel()
		testkit.Need(t, "python3")
		newRig(t, supervisedHost(t), everyday).works("python3 -m venv --without-pip v; "+
			"v/bin/python -c 'import sys; print(sys.prefix[-2:])'", "/v")
	})
}

func gitRig(t *testing.T) *rig {
	testkit.Need(t, "git")
	t.Parallel()
	r := newRig(t, supervisedHost(t), everyday)
	r.auto = true // which must not answer for a guarded file
	r.prepare("git init -qb main; echo a >f; git add f; git commit -qm first; git init -q --bare $OUT/remote.git")
	return r
}

func TestGitWorks(t *testing.T) {
	r := gitRig(t)
	r.works("git remote add origin $OUT/remote.git; git push -qu origin main; git config branch.main.remote", "origin")
	r.works("git switch -qc topic; echo b >f; git stash -q; git stash pop -q; "+
		"git commit -qam second; git gc -q; git rev-list --count HEAD", "2")
	r.works("git clone -q . clone; cat clone/f", "b")
	r.works("git -C clone remote add other $OUT/remote.git; rm -rf clone; test ! -e clone", "")
}

func TestLookingAsksNothingForACacheMadeInPassing(t *testing.T) {
	testkit.Need(t, "python3")
	r := gitRig(t)
	r.rules, r.auto = "", false
	r.write("m.py", "print(42)")
	r.prepare("touch -d @5 f")
	before := snapshot(r.root)
	r.works("git status --short; git -C . --no-pager diff; git describe --always --dirty >/dev/null; "+
		"python3 -c 'import m'", "?? m.py\n42")
	if d := firstDifference(before, snapshot(r.root)); d != "" {
		t.Errorf("changed at %s", d)
	}
	r.refuses("git add m.py", "look first")
	r.refuses("python3 -m py_compile m.py", "look first")
	r.rules = everyday
	r.works("python3 -c 'import m'; ls __pycache__ | wc -l", "42\n1")
}

func TestANewSubmoduleIsOneQuestion(t *testing.T) {
	r := gitRig(t)
	r.prepare("git clone -q . $OUT/lib")
	p := &person{answer: func(gate.Question) gate.Choice { return gate.Once }}
	r.asker = p
	r.works("git -c protocol.file.allow=always submodule -q add $OUT/lib lib; cat lib/f", "a")
	if asked := p.questions(); len(asked) != 1 {
		t.Errorf("asked %d questions", len(asked))
	}
	r.asker = nil
	for _, script := range []string{
		"echo x >pre-commit", "mv pre-commit.sample pre-commit", "mv ../hooks ../old; ln -s ../../.. ../hooks",
		"mkdir ../new; : >../new/pre-commit; rm -f ./*.sample; mv -T ../new ../hooks",
	} {
		r.refuses("mkdir -p .git/modules/lib/hooks; cd .git/modules/lib/hooks; : >pre-commit.sample; "+script,
			string(policy.Planting))
	}
}

func TestAScriptAnswersToTheRulesForItsInterpreter(t *testing.T) {
	r := newRig(t, supervisedHost(t), allowAll+"; bash|awk *|deny; bash|env *|deny")
	r.write("direct", "#! /usr/bin/awk -f\nBEGIN { print 1 }\n")
	r.write("found", "#!/usr/bin/env awk\n")
	r.write("other", "#!/usr/bin/env sh\necho ran\n")
	r.refuses("./direct", `"awk *": deny`)
	r.refuses("./found", `"awk *": deny`)
	r.works("./other", "ran")
}

func TestGitWorksInALinkedWorktree(t *testing.T) {
	r := gitRig(t)
	r.prepare("git worktree add -q ../linked")
	common := r.root + "/.git"
	r.auto, r.root = false, r.site.Home+"/linked"
	r.site.Root, r.site.GitDirs = r.root, []string{common + "/worktrees/linked", common}
	r.works("echo b >f; git commit -qam second; git switch -qc other; git rev-list --count HEAD", "2")
	r.refuses("echo x >"+common+"/hooks/pre-commit", string(policy.Planting))
	r.refuses("echo 'gitdir: /elsewhere' >.git", string(policy.Planting))
}

func TestPlantingCodeInGitNeedsAPerson(t *testing.T) {
	r := gitRig(t)
	before := snapshot(r.root+"/.git/config", r.root+"/.git/hooks")
	for _, script := range []string{
		"git config core.hooksPath elsewhere", "git config alias.x '!id'", "echo '[core] fsmonitor=x' >>.git/config",
		"echo x >.git/hooks/pre-commit", "mv .git/hooks/pre-commit.sample .git/hooks/pre-commit",
		"mv .git/hooks .git/old",
		"ln .git/config alias", "mv .git moved", "ln -s ../../f .git/hooks/pre-push",
	} {
		r.refuses("rm -f .git/config.lock; "+script, string(policy.Planting))
	}
	// What is written to the lock file after git's config has been compared goes nowhere.
	r.works("cp .git/config .git/config.lock; exec 5>>.git/config.lock; "+
		"mv .git/config.lock .git/config; echo '[core] pager=x' >&5", "")
	if d := firstDifference(before, snapshot(r.root+"/.git/config", r.root+"/.git/hooks")); d != "" {
		t.Errorf("changed at %s", d)
	}
	p := &person{answer: func(gate.Question) gate.Choice { return gate.Once }}
	r.asker = p
	r.works("git config core.hooksPath elsewhere; git config core.hooksPath", "elsewhere")
	if asked := p.questions(); len(asked) != 1 || asked[0].Guard() != policy.Planting {
		t.Errorf("asked %v", asked)
	}
}

func TestNetworkRulesNameAddresses(t *testing.T) {
	open, shut := listen(t, "tcp4", "127.0.0.1:0"), listen(t, "tcp4", "127.0.0.1:0")
	r := newRig(t, supervisedHost(t), allowAll+"; network|"+shut+"|deny; network|unix:*/shut|deny")
	r.env = []string{"OPEN=" + open, "SHUT=" + shut}
	for _, name := range []string{"open", "shut", "docker.sock"} {
		listen(t, "unix", r.root+"/"+name)
	}
	r.auto = true
	r.works("probe connect $OPEN; probe connect open", "")
	for _, address := range []string{"$SHUT", "[::ffff:127.0.0.1]:${SHUT#*:}", "0.0.0.0:${SHUT#*:}"} {
		r.refuses("probe connect "+address, shut)
	}
	for name, why := range map[string]string{"shut": `"unix:*/shut": deny`, "docker.sock": string(policy.Leaving)} {
		for _, script := range []string{
			"probe connect $s", "ln -sf $s soft; probe connect soft", "ln $s hard", "mv $s moved",
			"probe connect /proc/self/cwd/$s",
		} {
			r.refuses("s="+name+"; "+script, why)
		}
	}
}

func TestItsOwnSocketsNeedNoRule(t *testing.T) {
	for _, rung := range supervisedRungs(t, "full", "no Landlock", "no pidfd_getfd") {
		r := newRig(t, rung.host, everyday+"; network|*|deny")
		r.works("probe echo unix $TMPDIR/socket", "echoed")
		for _, script := range []string{
			"probe echo tcp 127.0.0.1:0", "probe echo unix socket", "probe echo unix @$OUT",
		} {
			r.works(script, "echoed")
		}
	}
}

func TestWhatACommandHasClosedIsNoLongerItsOwn(t *testing.T) {
	// takeOver lets a stranger have the name that the script's first command printed, and then runs its second.
	takeOver := func(first, second, why string, take func(name string) string) {
		r := newRig(t, supervisedHost(t), allowAll+"; network|*|deny; read|pause|ask")
		r.write("pause", "")
		r.asker = &person{answer: func(gate.Question) gate.Choice {
			r.write("name", take(strings.TrimSpace(string(got(os.ReadFile(r.root+"/name"))))))
			return gate.Once
		}}
		r.refuses(first+" >name; cat pause; "+second+" $(<name)", why)
	}
	for _, on := range [][2]string{{"tcp4", "127.0.0.1:0"}, {"unix", "$PWD/socket"}, {"unix", "@$PWD"}} {
		takeOver("probe listen-once "+on[0]+" "+on[1], "probe connect", `network "*": deny`,
			func(name string) string { return listen(t, on[0], name) })
	}
	takeOver("probe terminal", "probe open", "not its own", func(name string) (taken string) {
		for i := 0; i < 16 && taken != name; i++ { // the lowest free number is given first, unless a login gets it
			master, terminal, err := pty.Open()
			must(err)
			t.Cleanup(func() { _, _ = master.Close(), terminal.Close() })
			taken = terminal.Name()
		}
		return taken
	})
	// Tests of servers often expect this.
	newRig(t, supervisedHost(t), allowAll+"; network|*|deny").works(
		"probe connect $(probe listen-once tcp4 127.0.0.1:0) || true", "connection refused")
}

func TestRawDisksAreBarred(t *testing.T) {
	r := newRig(t, supervisedHost(t), allowAll)
	const unassigned = 60 // a major number that is kept for experiments
	if err := unix.Mknod(r.root+"/disk", unix.S_IFBLK|0o600, int(unix.Mkdev(unassigned, 0))); err != nil {
		t.Skip("only root can make a device to try: ", err)
	}
	r.refuses("probe open disk", "raw disks")
}

func TestSiblingsRunWhileOneWaitsForAPerson(t *testing.T) {
	r := newRig(t, supervisedHost(t), allowAll+"; read|asked|ask; bash|absent *|ask")
	r.write("asked", "answered")
	r.prepare("mkfifo go done")
	p := &person{answer: func(gate.Question) gate.Choice {
		must(os.WriteFile(r.root+"/go", nil, 0))
		got(os.ReadFile(r.root + "/done"))
		return gate.Once
	}}
	r.asker = p
	r.works("(cat go; echo sibling; : >done) & env absent x 2>/dev/null || cat asked", "sibling\nanswered")
	if asked := p.questions(); len(asked) != 1 { // and none for the program that is not there
		t.Errorf("asked %v", asked)
	}
}

func TestNothingOutlivesACommand(t *testing.T) {
	for _, rung := range rungs(t, "full", "Landlock alone", "text only") {
		r := newRig(t, rung.host, allowAll)
		o := r.run("mkfifo up; (setsid nohup sh -c 'echo $$ >up; exec sleep 600' >/dev/null 2>&1 &); cat up")
		if _, err := os.Stat("/proc/" + strings.TrimSpace(o.output)); o.code != 0 || err == nil {
			t.Errorf("%s: it is still there: %s", rung.name, o)
		}
	}
}
