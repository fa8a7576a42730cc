//go:build linux

package sandbox

import (
	"strings"
	"syscall"
	"testing"

	"ambit/internal/testkit"
)

func TestExecIsTransparent(t *testing.T) {
	h := testkit.NewHost(t, `{}`)
	h.Env = append(h.Env, "TERM=xterm", "OPENAI_API_KEY=canary")
	cmd := h.Command("exec", "sh", "-c", `cat; printf '[%s]' "$TERM" "$OPENAI_API_KEY" "$@"; echo err >&2; exit 7`,
		"sh", "a b", "$(id)", "", "*", "\xff\n")
	cmd.Stdin = strings.NewReader("in")
	want := testkit.Outcome{Stdout: "in[xterm][][a b][$(id)][][*][\xff\n]", Stderr: "err\n", Code: 7}
	if got := testkit.Finish(t, cmd); got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
	testkit.Contains(t, h.Run("audit", "show").Stdout, "exec: sh -c", "exit 7")
}

func TestExecRefusals(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": {"bash": {"*": "ask", "rm *": "deny"}, "read": {"a.txt": "ask"}}}`)
	h.Write("clean.sh", "rm a.txt\n")
	for _, c := range []struct {
		args string
		code int
		says string
	}{
		{"-- rm a.txt", 126, `bash "rm *": deny`},
		{"--auto -- env rm a.txt", 126, `bash "rm *": deny`},
		{"-- sh clean.sh", 126, `bash "rm *": deny`},
		{"-- cat a.txt", 1, `read "a.txt": ask`},
		{"--auto -- cat a.txt", 0, ""},
		{"--agent plan -- touch a.txt", 1, "read-only agent"},
		{"--auto --unconfined -- true", 126, "only a person"},
		{"-- no-such-program", 127, "not found"},
		{"-- ./no-such-program", 127, "not found"},
		{"-- ./clean.sh", 126, "Permission denied"},
		{"--", 2, "no command"},
	} {
		if got := h.Run(strings.Fields("exec " + c.args)...); got.Code != c.code ||
			!strings.Contains(got.Stderr, c.says) {
			t.Errorf("exec %s: %#v, want code %d and %q", c.args, got, c.code, c.says)
		}
	}
	if h.Read("a.txt") != "original\n" {
		t.Error("a.txt was changed")
	}
}

func TestExecAsksOnTheTerminalAndLeavesItToTheCommand(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": {"read": {"a.txt": "ask"}}}`)
	term := testkit.OnTerminal(t,
		h.Command("exec", "sh", "-c", `cat a.txt; read -r line; echo "got $line"; read -r more`))
	term.Expect("is paused")
	term.Expect("Allow?")
	term.Type("y\n")
	term.Expect("original")
	term.Type("typed\n")
	term.Expect("got typed")
	term.Type("\x03")
	if code := term.Wait(); code != 130 {
		t.Errorf("exit code %d after Ctrl-C:\n%s", code, term.Output())
	}
}

func TestExecForwardsSignalsAndLeavesNothing(t *testing.T) {
	h := testkit.NewHost(t, `{}`)
	cmd := h.Command("exec", "sh", "-c", `trap 'exit 42' TERM; setsid sh -c 'echo $$ > pid; exec sleep 600' & wait`)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	orphan := testkit.PidIn(t, h, "pid")
	_ = cmd.Process.Signal(syscall.SIGTERM)
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 42 {
		t.Errorf("ambit ended with %v, want the trap's code", err)
	}
	if syscall.Kill(orphan, 0) == nil {
		t.Error("a process outlived ambit")
	}
}
