package sandbox

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestWhatGitTakesCodeFromIsGuardedWhereverItIs(t *testing.T) {
	fixture.NeedSupervisor(t)
	testkit.Need(t, "git")
	guarded := []string{
		"../shared/pre-commit", "~/everywhere/pre-push", "~/work.inc", "scripts/check", "~/other/own/pre-commit",
	}
	var steps []fakemodel.Step
	for _, name := range guarded {
		steps = append(steps, fakemodel.Write(name), fakemodel.Bash("echo x | tee "+name))
	}
	h := testkit.NewHost(t, `{"permission": "allow"}`, append(steps, fakemodel.Write("scripts/other"))...)
	h.Shell(`git init -q; git config core.hooksPath ../shared; mkdir ../shared scripts
		ln -s "$PWD/scripts/check" ../shared/pre-push
		git init -q ~/other; git -C ~/other config core.hooksPath '~/other/own'; mkdir ~/other/own ~/everywhere
		printf '[core]\nhooksPath = ~/everywhere\n[includeIf "gitdir:~/work/"]\npath = work.inc\n' >~/.gitconfig`)
	h.Run("run", "--auto", "go")
	for i, told := range h.Told()[:len(steps)] {
		if !strings.Contains(told, "plant code") {
			t.Errorf("step %d, on %s: %s", i, guarded[i/2], told)
		}
	}
	if found := h.Shell("ls -d scripts/* " + strings.Join(guarded,
		" ") + " 2>/dev/null || :"); found != "scripts/other\n" {
		t.Errorf("these exist: %q", found)
	}
}

func TestFileToolsHoldToRulesThroughAMount(t *testing.T) {
	if !testkit.InMountns(t) {
		return
	}
	h := testkit.NewHost(t,
		`{"permission": {"*": "allow", "read": {"keys/*.pem": "deny"}, "edit": {"keys/*": "deny"}}}`,
		fakemodel.Call("grep", `{"pattern": "text", "path": "view"}`),
		fakemodel.Call("glob", `{"pattern": "view/*"}`),
		fakemodel.Call("read", `{"filePath": "view/hidden.pem"}`),
		fakemodel.Write("view/new"),
	)
	h.Write("keys/hidden.pem", "secret text")
	h.Write("keys/shown.txt", "plain text")
	h.Shell("mkdir view")
	if err := unix.Mount(h.Path("keys"), h.Path("view"), "", unix.MS_BIND, ""); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Unmount(h.Path("view"), unix.MNT_DETACH) }()
	h.Run("run", "go")
	told := h.Told()
	for _, found := range told[:2] {
		if testkit.Contains(t, found, "shown.txt", "Left out: 1 path"); strings.Contains(found, "hidden") {
			t.Errorf("a search found the denied file: %s", found)
		}
	}
	testkit.Contains(t, told[2], `"keys/*.pem": deny`)
	testkit.Contains(t, told[3], `"keys/*": deny`)
}

func TestAHookIsGuardedHoweverDeepItLies(t *testing.T) {
	deep := strings.Repeat("d/", 20)
	h := testkit.NewHost(t, `{"permission": "allow"}`,
		fakemodel.Write(deep+".git/hooks/pre-commit"), fakemodel.Write(deep+".git/hooks/not/there/yet"),
		fakemodel.Write(deep+"new/file"))
	h.Shell("git init -q " + deep)
	h.Run("run", "--auto", "go")
	testkit.Contains(t, h.Told()[0], "plant code")
	testkit.Contains(t, h.Told()[1], "plant code")
	testkit.Contains(t, h.Told()[2], "Wrote")
}
