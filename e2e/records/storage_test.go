package records

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"filippo.io/age"
	"golang.org/x/crypto/ssh"

	"ambit/internal/host/sandbox"
	"ambit/internal/record/seal"
	"ambit/internal/record/store"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

const planted = "PLANTED"

// A keptHost is a host whose data folder and temporary folder are searched for planted text.
type keptHost struct {
	*testkit.Host
	t    *testing.T
	data string
}

func newKeptHost(t *testing.T, settings string) keptHost {
	h := keptHost{Host: testkit.NewHost(t, `{"permission": {"bash": "allow"}}`), t: t}
	h.data = h.Root + "/kept/data"
	h.Write("../kept/tmp/.keep", "")
	h.Env = append(h.Env, "AMBIT_DATA_DIR="+h.data, "TMPDIR="+h.Root+"/kept/tmp")
	h.configure(settings)
	return h
}

func (h keptHost) configure(settings string) { h.Write("../home/.config/ambit/ambit.json", settings) }

func (h keptHost) exits(code int, args ...string) string {
	h.t.Helper()
	out := h.Run(args...)
	if out.Code != code {
		h.t.Fatalf("ambit %q: exit %d, want %d\n%s%s", args, out.Code, code, out.Stdout, out.Stderr)
	}
	return out.Stdout + out.Stderr
}

// work queues steps that put text into the saved state of an edit and a command, long output, a temporary
// file and a subagent's session.
func (h keptHost) work(text string) {
	h.Write("a.txt", text+" old content\n")
	h.Write(text+".gone", text+" deleted content\n")
	h.Model.Add(fakemodel.Call("read", `{"filePath": "a.txt"}`), fakemodel.Write("a.txt"),
		fakemodel.Bash("rm "+text+".gone; echo "+text+` > "$TMPDIR/note"; seq -f '`+text+` line %g' 9000`),
		fakemodel.Call("task", `{"description": "`+text+`", "prompt": "`+text+`", "subagent_type": "general"}`),
		fakemodel.Bash("echo "+text+" below"), fakemodel.Say(text+" report"))
}

// session runs a whole one, and returns its id.
func (h keptHost) session(text string, flags ...string) string {
	h.t.Helper()
	h.work(text)
	h.Model.Add(fakemodel.Say(text + " answer"))
	h.exits(0, append([]string{"run", "--title", text, "--permission", "bash:" + text + " *:deny", text + " question"},
		flags...)...)
	return regexp.MustCompile(`ses_\w+`).FindString(h.exits(0, "session", "list"))
}

func (h keptHost) holding(text string) (files []string) {
	h.t.Helper()
	err := filepath.WalkDir(h.Root+"/kept", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(text)) {
			files = append(files, path)
		}
		return err
	})
	if err != nil {
		h.t.Fatal(err)
	}
	for _, path := range h.savedElsewhere() {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
			files = append(files, path)
		}
	}
	return files
}

// savedElsewhere lists the files of ephemeral sessions' saved state, which lie outside the data folder.
func (keptHost) savedElsewhere() []string {
	files, _ := filepath.Glob(sandbox.UndoStores(os.Geteuid(), true)[0] + "/mem_*/*/*")
	return files
}

func (h keptHost) isFreeOf(texts ...string) {
	h.t.Helper()
	for _, text := range texts {
		if files := h.holding(text); len(files) > 0 {
			h.t.Errorf("%s is in %q", text, files)
		}
	}
	testkit.Contains(h.t, h.exits(0, "audit", "verify"), "intact")
}

// savedOutput is the file that the model was last told of.
func (h keptHost) savedOutput() (path string) {
	for _, r := range h.Model.Requests() {
		if found := regexp.MustCompile(`/\S+/output-[\w-]+\.txt`).FindString(strings.Join(r.Texts("tool"),
			"\n")); found != "" {
			path = found
		}
	}
	return path
}

func (h keptHost) ageKey(name string) (recipient string) {
	id, err := age.GenerateX25519Identity()
	if err != nil {
		h.t.Fatal(err)
	}
	h.Write(name, "\ufeff# created by a test\r\n"+id.String()+"\r\n")
	return id.Recipient().String()
}

func TestUnsavedSessionsWorkAndLeaveNothingEvenWhenKilled(t *testing.T) {
	for _, mode := range []string{"ephemeral", "encrypted"} {
		t.Run(mode, func(t *testing.T) {
			h := newKeptHost(t, `{"storage": {"ephemeral": true}}`)
			if mode == "encrypted" {
				h.configure(`{"storage": {"recipients": ["` + h.ageKey("../key") + `"]}}`)
			}
			h.work(planted)
			h.Model.Add(fakemodel.Say("first answer"))
			term, _ := fixture.OnDumbTerminal(t, h.Host)
			say := func(keys, want string) {
				t.Helper()
				term.Expect("%> ")
				term.Type(keys)
				term.Expect(want)
			}
			say(planted+" question\n", "first answer")
			saved := h.savedOutput()
			h.Model.Add(fakemodel.Call("read", `{"filePath": "`+saved+`", "offset": 4500, "limit": 1}`),
				fakemodel.Bash("grep 'line 4600' "+saved), fakemodel.Say("second answer"))
			say("the middle\n", "second answer")
			testkit.Contains(t, strings.Join(h.Told(), "\n"), planted+" line 4500", planted+" line 4600")
			if parts := h.savedElsewhere(); mode == "ephemeral" && len(parts) == 0 {
				t.Error("no saved state is in memory, so the search below would prove nothing")
			}
			h.isFreeOf(planted)
			say("/undo\n", "restored")
			testkit.Contains(t, h.Read("a.txt"), planted+" old content")
			say(`!cat "$TMPDIR/note"`+"\n", planted)
			if err := syscall.Kill(h.LiveSessions()[0], syscall.SIGKILL); err != nil {
				t.Fatal(err)
			}
			term.Wait()
			h.isFreeOf(planted, h.Project)
			shown := h.exits(0, "audit", "show")
			testkit.Contains(t, shown, "("+mode+")")
			testkit.Contains(t, h.exits(0, "audit", "egress", "-s", regexp.MustCompile(`ses_\w+`).FindString(shown)),
				"not counted", mode)
			testkit.Contains(t, h.exits(0, "audit", "egress"), fmt.Sprintf("not counted: %d records",
				strings.Count(h.exits(0, "audit", "show", "--json"), `"withheld"`)))
			testkit.Eventually(t, func() bool {
				h.exits(0, "purge", "--dry-run")
				_, err := os.Stat(saved)
				return err != nil
			}, func() string { return saved + " was not swept" })
		})
	}
}

func TestEphemeralGoesOnFromASavedSessionWithoutChangingIt(t *testing.T) {
	h := newKeptHost(t, `{}`)
	h.session("kept")
	before := h.exits(0, "export")
	h.session(planted, "--ephemeral", "-c")
	requests := h.Model.Requests()
	testkit.Contains(t, requests[len(requests)-1].Body, "kept answer")
	if after := h.exits(0, "export"); after != before {
		t.Errorf("the saved session changed:\n%s", after)
	}
	h.isFreeOf(planted)
}

func TestAProjectNeedsTrustToEmptyTheAuditLog(t *testing.T) {
	h := newKeptHost(t, `{}`)
	h.Model.Add(fakemodel.Say("one"), fakemodel.Say("two"))
	h.Write("opencode.json", `{"storage": {"ephemeral": true}}`)
	testkit.Contains(t, h.exits(2, "run", "hello"), "storage.ephemeral")
	testkit.Contains(t, h.exits(0, "run", "--trust", planted), "This session is ephemeral")
	h.isFreeOf(planted)
	testkit.Contains(t, h.exits(0, "run", "--no-project-config", "on record"), "this session is saved, though")
	testkit.Contains(t, h.exits(0, "export"), "on record")
}

func TestEncryptedSessionsNeedAnIdentity(t *testing.T) {
	h := newKeptHost(t, `{}`)
	public, private, _ := ed25519.GenerateKey(nil)
	sshPublic, _ := ssh.NewPublicKey(public)
	block, err := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("sesame"))
	if err != nil {
		t.Fatal(err)
	}
	h.Write("../id_ed25519", string(pem.EncodeToMemory(block)))
	h.ageKey("../other")
	h.configure(fmt.Sprintf(`{"storage": {"recipients": [%q, %q]}}`, h.ageKey("../key"),
		ssh.MarshalAuthorizedKey(sshPublic)))
	id := h.session(planted)
	h.Write("ambit.json", `{"shell": "/`+planted+`"}`)
	h.exits(0, "trust", "--yes")
	testkit.Contains(t, h.exits(0, "session", "list"), id, "(encrypted)")
	for _, args := range [][]string{{"export"}, {"export", id}, {"run", "-c", "more"}, {"run", "-s", id, "more"},
		{"export", "--identity", "../other"}} {
		testkit.Contains(t, h.exits(2, args...), "encrypted", "--identity")
	}
	testkit.Contains(t, h.exits(0, "audit", "show"), "--identity")
	testkit.Contains(t, h.exits(0, "audit", "show", "-s", id, "--identity", "../key"), "echo "+planted+" below")
	h.Model.Add(fakemodel.Call("read", `{"filePath": "../key"}`), fakemodel.Say("again"))
	h.exits(0, "run", "-c", "--fork", "--auto", "--identity", "../key", "more")
	if told := strings.Join(h.Told(), "\n"); strings.Contains(told, "AGE-SECRET") ||
		!strings.Contains(told, "ambit's own files") && !strings.Contains(told, "den") {
		t.Errorf("the identity was not closed to the agent:\n%s", told[max(len(told)-400, 0):])
	}
	h.isFreeOf(planted)

	term := testkit.OnTerminal(t, h.Command("export", id, "--identity", "../id_ed25519"))
	term.Expect("Passphrase")
	term.Type("sesame\n")
	term.Expect(planted + " answer")
	term.Wait()

	h.configure(`{}`)
	testkit.Contains(t, h.exits(2, "run", "-s", id, "--identity", "../key", "more"), "in the clear")
	h.exits(0, "session", "delete", id)
	if shown := h.exits(0, "audit", "show", "--identity", "../key"); strings.Contains(shown, "below") {
		t.Errorf("the subagent's records stayed:\n%s", shown)
	}
	h.configure(`{"storage": {"recipients": ["age1short"]}}`)
	testkit.Contains(t, h.exits(2, "run", planted), "ambit.json:1", "storage.recipients")
	h.isFreeOf(planted)
}

func TestDeleteAndPurgeRemoveEveryByte(t *testing.T) {
	h := newKeptHost(t, `{}`)
	first := h.session(planted)
	h.session("SECOND")
	if files := h.holding(planted); len(files) < 3 {
		t.Fatalf("the database, the log and saved output should all hold it: %q", files)
	}
	head := strings.TrimSpace(h.exits(0, "audit", "head"))
	h.exits(0, "session", "delete", first)
	h.isFreeOf(planted+" question", planted+" below", planted+" line", planted)
	testkit.Contains(t, h.exits(0, "purge", "--older-than", "30d"), "Nothing to remove")
	testkit.Contains(t, h.exits(2, "purge"), "1 session", "SECOND", "--yes")
	testkit.Contains(t, h.exits(2, "purge", "--older-than", "30"), "30d")
	term := testkit.OnTerminal(t, h.Command("purge"))
	term.Expect("[y/N]")
	term.Type("\n")
	term.Wait()
	testkit.Contains(t, h.exits(0, "export"), "SECOND answer")

	reached, resume := make(chan struct{}), make(chan struct{})
	h.Model.Add(fakemodel.Bash("echo RUNNING"),
		fakemodel.All(fakemodel.Do(func() { close(reached); <-resume }), fakemodel.Bash("echo later")),
		fakemodel.Say("done"))
	running := h.Command("run", "wait")
	if err := running.Start(); err != nil {
		t.Fatal(err)
	}
	<-reached
	refused, purged := h.Run("purge", "--all", "--yes"), h.Run("purge", "--yes")
	close(resume)
	if err := running.Wait(); err != nil || refused.Code != 1 || purged.Code != 0 {
		t.Fatal(err, refused, purged)
	}
	testkit.Contains(t, purged.Stdout, "Stays: session", "Removed 1 session")
	h.isFreeOf("SECOND")
	testkit.Contains(t, h.exits(0, "audit", "show"), "echo RUNNING", "echo later", "session.delete by", "purge by")

	login := h.Command("auth", "login", "local")
	login.Stdin = strings.NewReader("STOREDKEY\n")
	if out := testkit.Finish(t, login); len(h.holding("STOREDKEY")) == 0 {
		t.Fatal(out)
	}
	h.Write("../kept/data/notes.txt", "someone else's")
	h.exits(0, "purge", "--all", "--yes")
	h.isFreeOf("STOREDKEY", "RUNNING", h.Project, first)
	entries, _ := os.ReadDir(h.data)
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), "sessions.") &&
			!slices.Contains([]string{"audit", "audit.head", "locks", "notes.txt"}, e.Name()) {
			t.Errorf("%s stayed", e.Name())
		}
	}
	testkit.Contains(t, h.Read("../kept/data/notes.txt"), "someone else's")
	testkit.Contains(t, h.exits(0, "audit", "verify", "--against", head), "matches")
}

func TestPurgeTakesItsAnswerFromAPipe(t *testing.T) {
	h := newKeptHost(t, `{}`)
	h.Model.Add(fakemodel.Say("answer"))
	h.exits(0, "run", planted)
	for _, answer := range []string{"n\n", "yesterday\ny\n", "y\r\n"} {
		purge := h.Command("purge")
		purge.Stdin = strings.NewReader(answer)
		out, yes := testkit.Finish(t, purge), answer == "y\r\n"
		if gone := len(h.holding(planted)) == 0; gone != yes || (out.Code == 0) != yes {
			t.Errorf("after %q, gone is %v: %+v", answer, gone, out)
		}
	}
}

func (h keptHost) restore(format string) {
	if err := os.CopyFS(h.data, os.DirFS("testdata/formats/"+format)); err != nil {
		h.t.Fatal(err)
	}
}

func TestRetentionRemovesOnlyWhatIsOld(t *testing.T) {
	h := newKeptHost(t, `{}`)
	h.session("recent")
	sessions, err := store.Open(t.Context(), h.data)
	if err != nil {
		t.Fatal(err)
	}
	defer sessions.Close()
	addOld := func(id string) {
		old, err := sessions.Latest(t.Context(), h.Project)
		old.ID, old.Title, old.Updated = id, planted, time.Now().AddDate(0, 0, -31)
		if err != nil || sessions.SaveSession(t.Context(), old) != nil {
			t.Fatal("cannot add an old session", err)
		}
	}
	addOld("ses_old")
	h.configure(`{"storage": {"retention": "30d"}}`)
	h.exits(0, "run", "hello")
	testkit.Contains(t, h.exits(0, "audit", "show"), "retention: last used before", "echo recent below")
	addOld("ses_tomorrow")
	h.exits(0, "run", "hello")
	if list := h.exits(0, "session", "list"); strings.Contains(list, "ses_old") ||
		!strings.Contains(list, "ses_tomorrow") || !strings.Contains(list, "recent") {
		t.Errorf("retention should have run once:\n%s", list)
	}
}

func TestForwardedHeadsExposeAnOlderLog(t *testing.T) {
	for _, c := range []struct{ daemon, more, want string }{
		{"journald", `"bodies": false}`, "SYSLOG_IDENTIFIER=ambit\n"},
		{"syslog", `"bodies": true}`, "echo " + planted},
		{"syslog", `"bodies": true}, "ephemeral": true`, "<86>"},
	} {
		dir, err := os.MkdirTemp("", "log") //nolint:usetesting // a socket's path must be short
		if err != nil {
			t.Fatal(err)
		}
		defer os.RemoveAll(dir)
		h := newKeptHost(t, fmt.Sprintf(`{"audit": {"forward": %q, "socket": %q, %s}`, c.daemon, dir+"/s", c.more))
		testkit.Contains(t, h.exits(0, "exec", "true"), "not reaching the system log")
		h.Shell("cp -a " + h.data + " ../older")
		daemon, err := net.ListenPacket("unixgram", dir+"/s")
		if err != nil {
			t.Fatal(err)
		}
		defer daemon.Close()
		h.exits(0, "exec", "echo", planted)
		head, got := strings.TrimSpace(h.exits(0, "audit", "head")), ""
		_ = daemon.SetReadDeadline(time.Now().Add(time.Minute))
		for buf := make([]byte, 1<<16); !strings.Contains(got, "head="+head); {
			n, _, err := daemon.ReadFrom(buf)
			if err != nil {
				t.Fatal(err, got)
			}
			got += string(buf[:n])
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, planted) != strings.Contains(c.want, planted) {
			t.Errorf("%v: got\n%s", c, got)
		}
		h.exits(0, "audit", "verify", "--against", head)
		h.exits(2, "audit", "verify", "--against", head[:20])
		h.Shell("rm -r " + h.data + "; mv ../older " + h.data)
		h.exits(0, "audit", "verify")
		testkit.Contains(t, h.exits(1, "audit", "verify", "--against", head), "shortened")
		h.exits(0, "exec", "echo", "other")
		testkit.Contains(t, h.exits(1, "audit", "verify", "--against", head), "rewritten")
	}
}

// The folders in testdata/formats were written by the binaries of their day, and are never regenerated.
func TestEarlierDataFoldersOpenWhole(t *testing.T) {
	key, _ := filepath.Abs("testdata/formats/test-only.key")
	for _, format := range []string{"plain", "encrypted", "purged"} {
		t.Run(format, func(t *testing.T) {
			h := newKeptHost(t, `{}`)
			h.restore(format)
			h.Env = append(h.Env, "AMBIT_IDENTITY="+key)
			var list []struct{ ID, Title, Directory string }
			if err := json.Unmarshal([]byte(h.exits(0, "session", "list", "--format", "json")), &list); err != nil ||
				len(list) != 1 || list[0].Directory != "/srv/app" {
				t.Fatal(list, err)
			}
			id := list[0].ID
			testkit.Contains(t, h.exits(0, "export", id), "the question", "the answer", "looked")
			testkit.Contains(t, h.exits(0, "audit", "show", "-s", id), "@web1", "echo from the subagent")
			h.hasUndoAndHistory(id, key)
			if format == "encrypted" {
				h.configure(`{"storage": {"recipients": "` + h.ageKey("../new") + `"}}`)
			}
			h.exits(0, "run", "-s", id, "more")
			testkit.Contains(t, h.Model.Requests()[0].Body, "the answer")
			h.exits(0, "session", "delete", id)
			h.isFreeOf("the question", "from the subagent")
		})
	}
}

func (h keptHost) hasUndoAndHistory(id, keyFile string) {
	must := func(err error) {
		h.t.Helper()
		if err != nil {
			h.t.Fatal(err)
		}
	}
	key, err := os.ReadFile(keyFile)
	must(err)
	ids, err := seal.ParseIdentities(key, nil)
	must(err)
	keys, err := seal.New(nil, ids)
	must(err)
	ctx := h.t.Context()
	sessions, err := store.OpenSealed(ctx, h.data, keys)
	must(err)
	defer sessions.Close()
	history, err := sessions.Inputs(ctx)
	must(err)
	turns, err := sessions.OldTurns(ctx, id)
	if err != nil || len(turns) != 1 || !slices.Equal(history, []string{"the question"}) {
		h.t.Fatal(turns, history, err)
	}
	if copies, err := sessions.OldCopies(ctx, id, turns[0].Message, false); err != nil || len(copies) != 1 ||
		string(copies[0].Old) != "original\n" {
		h.t.Fatal(copies, err)
	}
}
