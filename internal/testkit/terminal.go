package testkit

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
)

// patience is how long a test waits for something that should happen at once.
const patience = time.Minute

// A Terminal is a pseudo-terminal with a program running in it.
type Terminal struct {
	t   testing.TB
	cmd *exec.Cmd
	pty *os.File

	mu     sync.Mutex
	output []byte
	seen   int
	ended  bool
}

// OnTerminal starts cmd in an 80x24 terminal.
func OnTerminal(t testing.TB, cmd *exec.Cmd) *Terminal {
	t.Helper()
	return OnTerminalOfSize(t, cmd, 80, 24)
}

// OnTerminalOfSize starts cmd in a terminal that answers no queries.
func OnTerminalOfSize(t testing.TB, cmd *exec.Cmd, columns, rows uint16) *Terminal {
	t.Helper()
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: columns, Rows: rows})
	if err != nil {
		t.Fatal(err)
	}
	term := &Terminal{t: t, cmd: cmd, pty: master}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), master.Close() })
	go func() {
		for buffer, ended := make([]byte, 32<<10), false; !ended; {
			n, err := master.Read(buffer)
			ended = err != nil
			term.mu.Lock()
			term.output, term.ended = append(term.output, buffer[:n]...), ended
			term.mu.Unlock()
		}
	}()
	return term
}

// Expect waits for text, after what earlier calls have matched.
func (term *Terminal) Expect(text string) {
	term.t.Helper()
	found := false
	Eventually(term.t, func() bool {
		term.mu.Lock()
		defer term.mu.Unlock()
		i := bytes.Index(term.output[term.seen:], []byte(text))
		if found = i >= 0; found {
			term.seen += i + len(text)
		}
		return found || term.ended
	}, term.Output)
	if !found {
		term.t.Fatalf("the program ended without showing %q:\n%s", text, term.Output())
	}
}

// Type sends keys.
func (term *Terminal) Type(keys string) {
	term.t.Helper()
	if _, err := term.pty.WriteString(keys); err != nil {
		term.t.Fatal(err)
	}
}

// Output is all that the program has written.
func (term *Terminal) Output() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return string(term.output)
}

// Wait returns the program's exit code.
func (term *Terminal) Wait() int {
	term.t.Helper()
	Eventually(term.t, func() bool {
		term.mu.Lock()
		defer term.mu.Unlock()
		return term.ended
	}, term.Output)
	_ = term.cmd.Wait()
	return term.cmd.ProcessState.ExitCode()
}

// A Screen is an 80x24 window of a tmux server of its own, for tests of what a person would see.
type Screen struct {
	t      testing.TB
	socket string
}

// OnScreen runs the program that cmd describes. The window stays when it ends.
func OnScreen(t testing.TB, cmd *exec.Cmd) *Screen {
	t.Helper()
	dir, err := os.MkdirTemp("", "tmux") //nolint:usetesting // a test's own folder is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &Screen{t, dir + "/s"}
	if err := os.WriteFile(dir+"/conf", []byte("set -g status off\nset -g remain-on-exit on\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	server := exec.Command(Need(t, "tmux"), "-u", "-S", s.socket, "-f", dir+"/conf", "new-session", "-d", "-x80",
		"-y24", "env")
	server.Args, server.Dir, server.Env = append(server.Args, cmd.Args...), cmd.Dir, cmd.Env
	if out, err := server.CombinedOutput(); err != nil {
		t.Fatalf("tmux: %v\n%s", err, out)
	}
	session := strings.TrimSpace(s.Tmux("display", "-p", "#{pane_pid}"))
	t.Cleanup(func() {
		_ = exec.Command("tmux", "-S", s.socket, "kill-server").Run()
		// On a hang-up ambit stores its turn, in a folder that the test is about to remove.
		Eventually(t, func() bool { return survivor(session) == "" }, func() string {
			return "for the end of " + survivor(session)
		})
	})
	return s
}

// survivor describes a live process of the terminal session with this id, or is "".
func survivor(session string) string {
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		stat, _ := os.ReadFile(file)
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) > 3 && fields[0] != "Z" && fields[3] == session {
			return string(stat)
		}
	}
	return ""
}

// Tmux runs a tmux command on the window.
func (s *Screen) Tmux(args ...string) string {
	s.t.Helper()
	out, err := exec.Command("tmux", append([]string{"-u", "-S", s.socket}, args...)...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("tmux %q: %v\n%s", args, err, out)
	}
	return string(out)
}

// Type sends keys.
func (s *Screen) Type(keys string) {
	s.t.Helper()
	s.Tmux("send-keys", "-l", "--", keys)
}

// Text is the scrollback and the window.
func (s *Screen) Text() string { return s.Tmux("capture-pane", "-p", "-S", "-") }

// Expect waits until Text holds all the texts, in this order.
func (s *Screen) Expect(texts ...string) {
	s.t.Helper()
	Eventually(s.t, func() bool {
		rest, found := s.Text(), true
		for i := 0; found && i < len(texts); i++ {
			_, rest, found = strings.Cut(rest, texts[i])
		}
		return found
	}, func() string { return "for " + strings.Join(texts, " … ") + " in:\n" + s.Text() })
}

// Eventually polls for something that another process does. If it never holds, the test fails with state.
func Eventually(t testing.TB, holds func() bool, state func() string) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting:\n%s", state())
		}
	}
}
