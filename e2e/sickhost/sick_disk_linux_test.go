package sickhost

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"filippo.io/age"
	"golang.org/x/sys/unix"

	"ambit/internal/record/audit"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
	"ambit/internal/testkit/server"
)

// A sickHost has its data folder, /var/tmp, /var/lib and TMPDIR on one small disk, as a server with one file system
// has. /run and /dev/shm are its own. /tmp holds the test's files, and is kept from being a spare folder's
// place.
type sickHost struct {
	*testkit.Host
	t          *testing.T
	disk, data string
}

func newSickHost(t *testing.T) *sickHost {
	h := &sickHost{Host: testkit.NewHost(t, `{"permission": "allow"}`), t: t}
	h.disk = h.Root + "/disk"
	h.data = h.disk + "/data"
	mount := func(from, on, kind string, flags uintptr, options string) {
		testkit.Must(t, os.MkdirAll(on, 0o755))
		testkit.Must(t, unix.Mount(from, on, kind, flags, options))
		t.Cleanup(func() { _ = unix.Unmount(on, unix.MNT_DETACH) })
	}
	mount("tmpfs", h.disk, "tmpfs", 0, "size=8m,nr_inodes=300,mode=755")
	testkit.Must(t, os.Mkdir(h.disk+"/tmp", 0o700))
	mount(h.disk+"/tmp", "/var/tmp", "", unix.MS_BIND, "")
	testkit.Must(t, os.Mkdir(h.disk+"/lib", 0o755))
	mount(h.disk+"/lib", "/var/lib", "", unix.MS_BIND, "")
	mount("tmpfs", "/run", "tmpfs", 0, "size=8m,mode=755")
	mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=8m")
	h.Env = append(h.Env, "AMBIT_DATA_DIR="+h.data, "TMPDIR="+h.disk+"/tmp")
	t.Cleanup(func() { h.Shell("rm -rf " + h.spareIn("/tmp")) })
	h.Shell("mkdir -m 777 " + h.spareIn("/tmp"))
	return h
}

func (h *sickHost) spareIn(place string) string {
	sum := h.Shell("printf %s " + h.data + " | sha256sum")
	return fmt.Sprintf("%s/ambit-spare-%d-%s", place, os.Geteuid(), sum[:16])
}

func (h *sickHost) fill(dir string) { h.Shell("cat /dev/zero > " + dir + "/filler || true") }

// An ailment is what is wrong with the disk. A cure is a line that mends it.
type ailment struct{ name, cause, cure, says string }

func (h *sickHost) ailments() []ailment {
	return []ailment{
		{"full", "cat /dev/zero > " + h.disk + "/filler || true", "rm " + h.disk + "/filler", "no space left"},
		{
			"full", "mkdir " + h.disk + "/many; cd " + h.disk + "/many; touch $(seq 300) || true",
			"rm -r " + h.disk + "/many", "no inodes left",
		},
		{"read-only", "mount -o remount,ro " + h.disk, "mount -o remount,rw " + h.disk, "read-only file system"},
	}
}

// run has the model run lines, and returns what the last printed and what ambit said.
func (h *sickHost) run(args []string, steps ...fakemodel.Step) (told, stderr string) {
	h.t.Helper()
	h.Model.Add(append(steps, fakemodel.Say("done"))...)
	out := h.Run(append([]string{"run"}, args...)...)
	if out.Code != 0 {
		h.t.Fatalf("%+v", out)
	}
	return strings.Join(h.Told(), "\n"), out.Stderr
}

func (h *sickHost) spares() []string {
	found, _ := filepath.Glob("/run/ambit-spare-*")
	more, _ := filepath.Glob("/dev/shm/ambit-spare-*")
	return append(found, more...)
}

// proposals lists what the chain itself holds.
func (h *sickHost) proposals() (inputs string) {
	for r, err := range audit.Records(h.data, nil) {
		if testkit.Must(h.t, err); r.Proposal != nil {
			inputs += r.Proposal.Input + "\n"
		}
	}
	return inputs
}

// mended checks that nothing waits, and that the chain has each of words once.
func (h *sickHost) mended(words ...string) {
	h.t.Helper()
	if out := h.Succeed("audit", "verify").Stdout; strings.Contains(out, "waiting") || len(h.spares()) > 0 {
		h.t.Errorf("%q are left, and verify says:\n%s", h.spares(), out)
	}
	for _, word := range words {
		if all := h.proposals(); strings.Count(all, word) != 1 {
			h.t.Errorf("%s is not on record once:\n%s", word, all)
		}
	}
}

// longHereDocument is past what bash puts in a pipe, so it needs a file.
func longHereDocument() string {
	return "wc -c <<E\n" + strings.Repeat(strings.Repeat("x", 99)+"\n", 700) + "E\n"
}

func TestSickDiskFromTheStart(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	for i := range 12 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			h := newSickHost(t)
			ailment, first := h.ailments()[i%3], i < 3
			args := []string{"while-sick"}
			if !first {
				h.run([]string{"while-well"}, fakemodel.Bash("echo earlier"))
				args = append(args, "-c")
			}
			switch i / 3 { // SQLite has another way to read each of these
			case 2:
				testkit.Must(t, os.Remove(h.data+"/sessions.db-shm"))
			case 3:
				h.Succeed("purge", "--older-than", "1d") // which leaves no write-ahead log
			}
			if h.Shell(ailment.cause); !first && i%3 == 1 { // or the files that are there could still grow
				h.Shell("cat /dev/zero >> " + h.disk + "/many/1 || true")
			}
			testkit.Contains(t, h.Succeed("doctor").Stdout, "data folder          "+ailment.name, ailment.says,
				"wait in /run")
			told, stderr := h.run(args, fakemodel.Bash(longHereDocument()+"echo during"), fakemodel.Bash("seq 100000"))
			testkit.Contains(t, told, "70000", "Use grep or read on all of it")
			testkit.Contains(t, stderr, ailment.says, h.spareIn("/run"), "in memory")
			out := h.Run("exec", "--", "echo", "typed")
			testkit.Contains(t, out.Stdout+out.Stderr, "typed\n", h.spareIn("/run"))
			told, _ = h.run([]string{"-c", "once-more"}, fakemodel.Bash("echo again"))
			testkit.Contains(t, told, "70000", "again")
			testkit.Contains(t, h.Succeed("audit", "show").Stdout, "waits  proposed", "typed")
			testkit.Contains(t, h.Succeed("audit", "verify").Stdout, "not yet in the chain")
			testkit.Contains(t, h.Succeed("doctor").Stdout, "not yet in the chain")
			session, before := h.Succeed("export").Stdout, h.Succeed("session", "list").Stdout
			if testkit.Contains(t, session, "while-sick", "once-more"); !first {
				testkit.Contains(t, session, "while-well")
			}
			var waited []audit.Record
			for r, err := range audit.Waiting(h.data, nil) {
				testkit.Must(t, err)
				waited = append(waited, r)
			}

			h.Shell(ailment.cure)
			h.mended("echo during", "echo typed", "echo again")
			if h.Succeed("export").Stdout != session || strings.Count(before, "ses_") != 1 {
				t.Errorf("the session has changed, or was listed as:\n%s", before)
			}
			for r := range audit.Records(h.data, nil) {
				if len(waited) > 0 && r.Time.Equal(waited[0].Time) {
					waited = waited[1:]
				}
			}
			if len(waited) > 0 {
				t.Errorf("the chain lacks the time of %+v", waited[0])
			}
		})
	}
}

func TestSickDiskInTheMiddleOfASession(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	for i := range 2 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			h := newSickHost(t)
			ailment := h.ailments()[i]
			sicken := fakemodel.Do(func() { h.Shell(ailment.cause) })
			told, _ := h.run([]string{"go"},
				fakemodel.Bash("echo noted > $TMPDIR/note"),
				fakemodel.All(sicken, fakemodel.Bash(longHereDocument()+"cat $TMPDIR/note # "+strings.Repeat("x",
					5000))),
				fakemodel.Call("write", `{"filePath": "new.txt", "content": "written"}`),
				fakemodel.Bash(ailment.cure), fakemodel.Bash("echo after"))
			testkit.Contains(t, told, "70000\nnoted", "after")
			if len(h.spares()) > 0 || h.Read("new.txt") != "written" {
				t.Errorf("%q are left, or the file was not written", h.spares())
			}
			h.mended("cat $TMPDIR/note", ailment.cure, "echo after")
			testkit.Contains(t, h.Succeed("export").Stdout, "noted", "new.txt", "echo after")
		})
	}
}

func TestSickDiskMergesOnceAfterACrashAndFromManyProcesses(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	h := newSickHost(t)
	h.fill(h.disk)
	var words []string
	many := func(round string) {
		var all sync.WaitGroup
		for i := range 8 {
			word := fmt.Sprint(round, i, ".")
			words = append(words, word)
			all.Go(func() {
				if out := h.Run("exec", "--", "echo", word); out.Code != 0 {
					t.Errorf("%+v", out)
				}
			})
		}
		all.Wait()
	}
	many("first")
	h.run([]string{"a-prompt"}, fakemodel.Call("write", `{"filePath": "new.txt", "content": "written"}`))
	session := h.Succeed("export").Stdout
	spare := h.spareIn("/run")
	h.Shell(`printf '{"v":1,"torn' >> ` + spare + "/waiting.jsonl")
	many("second")
	h.Shell("cp -a " + spare + " ../copy; rm " + h.disk + "/filler")
	many("third")
	h.mended(words...)
	// This is what a crash leaves between the merge and the removal.
	h.Shell("cp -a ../copy " + spare)
	many("fourth")
	h.mended(words...)
	if h.Succeed("export").Stdout != session {
		t.Error("a second move changed the session")
	}

	h.fill(h.disk)
	many("fifth")
	h.Shell("sed -i '$s/salt/SALT/' " + spare + "/waiting.jsonl; rm " + h.disk + "/filler")
	testkit.Contains(t, h.Run("audit", "verify").Stderr, "was changed while it waited")
}

func TestSickDiskSpareFolderIsClosedAndCannotBePlanted(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	h := newSickHost(t)
	told, _ := h.run([]string{"go"}, fakemodel.Bash("sh -c 'mkdir $0' "+h.spareIn("/run")+"; echo $?"))
	if len(h.spares()) > 0 {
		t.Fatalf("the agent made a spare folder: %s", told)
	}
	h.fill(h.disk)
	h.Shell("mkdir -m 700 ../elsewhere; ln -s $PWD/../elsewhere " + h.spareIn("/run"))
	decoy := h.spareIn("/dev/shm")
	h.Shell("mkdir -m 700 " + decoy + "; echo forged > " + decoy + "/waiting.jsonl")
	if os.Chown(decoy, 12345, 12345) != nil { // a user namespace has no other user
		testkit.Must(t, os.Chmod(decoy, 0o777))
	}
	h.Write("pry.sh", "for d in "+decoy+"-*; do cat $d/waiting.jsonl; echo x >> $d/waiting.jsonl; rm -rf $d; done")
	told, stderr := h.run([]string{"go"}, fakemodel.Bash("sh pry.sh"))
	if testkit.Contains(t, stderr, "wait in "+decoy+"-"); strings.Contains(told, "bodyHash") {
		t.Errorf("the agent read the records: %s", told)
	}
	if left := h.Shell("ls ../elsewhere; cat " + decoy + "/*"); left != "forged\n" {
		t.Errorf("a planted folder was used: %s", left)
	}
	h.Shell("rm " + h.disk + "/filler")
	h.Succeed("audit", "verify")
	testkit.Contains(t, h.proposals(), "pry.sh")
}

func TestSickDiskKeepsContentAsTheConfigSays(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	h := newSickHost(t)
	hidden := func(when string) {
		t.Helper()
		if found := h.Shell("grep -rlas private-word /run /dev/shm " + h.data + " || true"); found != "" {
			t.Errorf("%s, content is in %s", when, found)
		}
	}
	h.Shell("mount -o remount,ro " + h.disk)
	h.run([]string{"--ephemeral", "private-word"}, fakemodel.Bash("echo private-word"))
	hidden("after an ephemeral run")
	h.run([]string{"private-word"}, fakemodel.Bash("echo private-word"))
	testkit.Contains(t, h.Succeed("purge", "--yes").Stdout, "Removed 1 session")
	hidden("after a purge")

	key, err := age.GenerateX25519Identity()
	testkit.Must(t, err)
	h.Write("../key", key.String())
	h.Write("../home/.config/ambit/ambit.json", `{"storage": {"recipients": ["`+key.Recipient().String()+`"]}}`)
	h.run([]string{"private-word"}, fakemodel.Bash("echo private-word"))
	hidden("after an encrypted run")
	h.Shell("mount -o remount,rw " + h.disk)
	h.mended()
	hidden("after the merge")
	testkit.Contains(t, h.Succeed("export", "--identity", "../key").Stdout, "private-word")
	testkit.Contains(t, h.Succeed("audit", "show", "--identity", "../key").Stdout, "echo private-word", "purge")
}

func TestSickDiskSessionHasOneOwner(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	h := newSickHost(t)
	h.run([]string{"go"}, fakemodel.Bash("true"))
	ailment := h.ailments()[1]
	h.Shell(ailment.cause)
	h.run([]string{"-c", "go"}, fakemodel.All(fakemodel.Do(func() {
		testkit.Contains(t, h.Run("run", "-c", "too").Stderr, "is in use")
		h.Shell(ailment.cure)
		testkit.Contains(t, h.Run("run", "-c", "too").Stderr, "is in use")
	}), fakemodel.Bash("echo still-mine")))
	h.mended("still-mine")
}

func TestSickDiskWithNoSparePlaceRunsNothing(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	h := newSickHost(t)
	h.fill(h.disk)
	h.Succeed("exec", "--", "echo", "in-run")
	h.fill("/run")
	for i := range 4 { // the last page of the file has some room
		h.Succeed("exec", "--", "echo", fmt.Sprint("in-shm", i))
	}
	h.fill("/dev/shm")
	out := h.Run("exec", "--", "sh", "-c", "touch ran # "+strings.Repeat("x", 5000))
	if _, err := os.Stat(h.Path("ran")); err == nil || !strings.Contains(out.Stderr, "no room in") {
		t.Errorf("a command ran with no record, or: %+v", out)
	}
	if out := h.Run("doctor"); out.Code != 1 || !strings.Contains(out.Stdout, "no room in") {
		t.Errorf("doctor: %+v", out)
	}
	h.Shell("rm " + h.disk + "/filler")
	h.mended("in-run", "in-shm0", "in-shm3")
}

func TestSickDiskInAnInteractiveSessionWithUndoAndForwarding(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	h := newSickHost(t)
	daemon, err := net.ListenPacket("unixgram", "/run/log")
	testkit.Must(t, err)
	defer daemon.Close()
	waiting := make(chan struct{})
	go func() {
		heard := sync.OnceFunc(func() { close(waiting) })
		for buf := make([]byte, 8<<10); ; {
			n, _, err := daemon.ReadFrom(buf)
			if err != nil {
				return
			}
			if strings.Contains(string(buf[:n]), "audit waiting head=") {
				heard()
			}
		}
	}()
	h.Write("../home/.config/ambit/ambit.json", `{"audit": {"forward": "syslog", "socket": "/run/log"}}`)
	h.Model.Add(fakemodel.Read("a.txt"), fakemodel.Call("write", `{"filePath": "a.txt", "content": "new"}`),
		fakemodel.Say("finished"))
	h.fill(h.disk)
	term, _ := fixture.OnDumbTerminal(t, h.Host)
	for _, step := range [][2]string{{"change it\n", "finished"}, {"/undo\n", "restored"}, {"/redo\n", "a.txt"}} {
		term.Expect("%> ")
		term.Type(step[0])
		term.Expect(step[1])
	}
	<-waiting
	term.Expect("%> ")
	h.Shell("rm " + h.disk + "/filler")
	term.Type("/undo\n")
	term.Expect("restored")
	term.Expect("%> ")
	term.Type("/quit\n")
	if code := term.Wait(); code != 0 || h.Read("a.txt") != "original\n" {
		t.Fatalf("exit %d, a.txt %q:\n%s", code, h.Read("a.txt"), term.Output())
	}
	testkit.Contains(t, term.Output(), "wait in /run", "can be written again")
	h.mended(`"content"`)
}

func TestSickDiskIsTheRootOfAServer(t *testing.T) {
	t.Parallel()
	s := server.New(t, testkit.Binary())
	s.Must(t, `useradd -m pat; echo 'pat ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/pat
		mkdir -p /home/pat/.config/ambit; chown -R pat /home/pat
		echo '{"permission": {"*": "allow", "bash": {"*": "allow", "sudo rm *": "allow"}, "unconfined": "allow"}}' \
			> /home/pat/.config/ambit/ambit.json
		mount -o remount,size=$(( $(df --output=used / | tail -1) + 2048 ))k /
		mount --bind /tmp /var/tmp
		head -c 4M /dev/zero > /big || true
		! echo x > /tmp/x`)
	script := `ambit doctor && ambit exec -- bash -c 'wc -c <<< "$(seq 30000)"' &&
		ambit exec -- sudo rm /big && ambit audit verify && ambit audit show && ls /dev/shm`
	out, err := s.Command(t.Context(), "pat", "bash", "-c", script).CombinedOutput()
	if err != nil || strings.Contains(string(out), "\nambit-spare") {
		t.Fatalf("%v: %s", err, out)
	}
	testkit.Contains(t, string(out), "data folder          full", "commands use /dev/shm", "168894",
		"wait in /dev/shm/ambit-spare",
		"can be written again", "exec: sudo rm /big")
}

func TestNohupOutlastsAHangUp(t *testing.T) {
	const line = "echo $$ > pid; read -r word < pipe; echo $word > heard"
	for _, args := range [][]string{{"run", "go"}, {"exec", "--", "sh", "-c", line}} {
		h := testkit.NewHost(t, `{"permission": "allow"}`, fakemodel.Bash(line))
		h.Shell("mkfifo pipe")
		cmd := h.Command(args...)
		cmd.Path, cmd.Args = strings.TrimSpace(h.Shell("command -v nohup")), append([]string{"nohup"}, cmd.Args...)
		testkit.Must(t, cmd.Start())
		testkit.PidIn(t, h, "pid")
		// The mask shows what the signal will do, which its outcome would show only by a race.
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		testkit.Must(t, err)
		var ignored uint64
		_, _ = fmt.Sscanf(string(status[strings.Index(string(status), "SigIgn:"):]), "SigIgn: %x", &ignored)
		if ignored&1 == 0 {
			t.Fatalf("%s does not ignore a hang-up", args[0])
		}
		testkit.Must(t, cmd.Process.Signal(syscall.SIGHUP))
		h.Shell("echo survived > pipe")
		if err := cmd.Wait(); err != nil || h.Read("heard") != "survived\n" {
			t.Errorf("%s: %v, %q", args[0], err, h.Read("heard"))
		}
	}
}

func TestALargeFileIsEditedWhenEveryDiskIsNearlyFull(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	h := newSickHost(t)
	name := h.disk + "/app.conf"
	h.Shell("{ echo level=debug; seq 50000; } >" + name)
	h.run([]string{"start"})
	for _, dir := range []string{h.disk, "/run", "/dev/shm"} {
		h.fill(dir)
		h.Shell("truncate -s -1100K " + dir + "/filler")
	}
	told, _ := h.run([]string{"edit"}, fakemodel.Edit(name, "debug", "error"))
	testkit.Contains(t, told, "Cannot be undone", "the disk is nearly full")
	testkit.Contains(t, h.Shell("head -1 "+name), "level=error")
}
