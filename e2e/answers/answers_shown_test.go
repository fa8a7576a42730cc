package answers

import (
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestYesInABroadFolderCoversOnlyWhatTheLineNames(t *testing.T) {
	t.Parallel()
	fixture.NeedSupervisor(t)
	h := testkit.NewHost(t, fixture.AskForBash, fakemodel.Bash("sh tidy.sh named >log; echo x >>notes/b"),
		fakemodel.Say("All over."))
	h.Write("../home/named/f", "old")
	h.Write("../home/notes/b", "")
	h.Write("../home/backups/f", "old")
	h.Write("../home/tidy.sh", "echo ran; rm named/f; rm backups/f")
	h.Project = h.Home
	term, _ := fixture.OnDumbTerminal(t, h)
	term.Expect("%> ")
	term.Type("go\n")
	term.Expect("a change elsewhere asks again")
	term.Expect("Allow?")
	term.Type("y\n")
	term.Expect("to change ~/backups/f")
	term.Expect("Allow?")
	term.Type("n\n")
	term.Expect("%> ")
	got := []string{h.Read("named/f"), h.Read("backups/f"), h.Read("log"), h.Read("notes/b")}
	if strings.Join(got, ",") != ",old,ran\n,x\n" || strings.Contains(term.Output(), "changes in ~;") {
		t.Errorf("the files hold %q:\n%s", got, term.Output())
	}
}

func TestYesToConnectionsLeavesOutTheSSHAgent(t *testing.T) {
	t.Parallel()
	fixture.NeedSupervisor(t)
	testkit.Need(t, "ssh-add")
	t.Run("usual", func(t *testing.T) { // The script names it, and the environment does not.
		socket := t.TempDir() + "/ssh-agent"
		asksAboutAgent(t, socket, "", "SSH_AUTH_SOCK="+socket+" ssh-add -l")
	})
	t.Run("linked", func(t *testing.T) {
		dir := t.TempDir()
		testkit.Must(t, os.Symlink("listener", dir+"/link"))
		asksAboutAgent(t, dir+"/listener", dir+"/link", "ssh-add -l")
	})
}

func asksAboutAgent(t *testing.T, socket, variable, script string) {
	t.Helper()
	agent, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	testkit.Must(t, err)
	defer agent.Close()
	var reached atomic.Bool
	go func() {
		if conn, err := agent.Accept(); err == nil {
			reached.Store(true)
			_ = conn.Close()
		}
	}()
	h := testkit.NewHost(t, `{}`, fakemodel.Bash("sh report.sh >report"), fakemodel.Say("All over."))
	h.Env = append(h.Env, "SSH_AUTH_SOCK="+variable)
	h.Write("report.sh", script)
	term, _ := fixture.OnDumbTerminal(t, h)
	term.Expect("%> ")
	term.Type("go\n")
	for _, step := range [][2]string{{"its connections", "y"}, {"lends your keys", "n"}} {
		term.Expect(step[0])
		term.Expect("Allow?")
		term.Type(step[1] + "\n")
	}
	term.Expect("All over.")
	if reached.Load() {
		t.Errorf("the command reached the agent:\n%s", term.Output())
	}
}

// savedRuleSays are words from the start, the middle and the end of what a saved bash rule is said to allow.
var savedRuleSays = []string{`bash "git status *": allow`, "every session", "connect", "signal", "starts in", "guarded"}

func TestLineModeShowsARuleBeforeSavingIt(t *testing.T) {
	t.Parallel()
	h := testkit.NewHost(t, fixture.AskForBash, fakemodel.Bash("git status"), fakemodel.Say("All over."))
	term, _ := fixture.OnDumbTerminal(t, h)
	for _, step := range [][2]string{{"%> ", "go"}, {"Allow?", "a"}, {"%> ", "/permissions"}, {"A number", "1"}} {
		term.Expect(step[0])
		term.Type(step[1] + "\n")
	}
	term.Expect("A number")
	testkit.Contains(t, term.Output(), savedRuleSays...)
	term.Type("save\n")
	term.Expect("Saved to")
	testkit.Contains(t, h.Read("../home/.config/ambit/ambit.json"), `"git status *": "allow"`)
}

func TestTerminalShowsARuleBeforeSavingIt(t *testing.T) {
	h := fixture.NewScreenHost(t, fixture.AskForBash, fakemodel.Bash("git status"), fakemodel.Say("All over."))
	s := fixture.OpenScreen(t, h)
	s.Type("go\r")
	s.Expect(fixture.AwaitsKey)
	s.Type("a\r")
	s.Expect("All over.", fixture.AtRest)
	s.Type("/permissions\r")
	s.Expect("pick one")
	s.Type("\r")
	s.Expect("as the wider rule shown above")
	testkit.Contains(t, strings.Join(strings.Fields(s.Text()), " "), savedRuleSays...)
}
