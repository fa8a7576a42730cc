//go:build linux

package server

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/testkit"
)

func TestServerIsARealOne(t *testing.T) {
	s := New(t, "/usr/bin/id")
	s.Must(t, `useradd -m pat; echo 'pat ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/pat
		systemd-run -q --unit nap sleep infinity`)
	if out := s.Must(t, "systemctl is-system-running --wait || systemctl --failed"); out != "running\n" {
		t.Errorf("the system is %s", out)
	}
	script := "pwd; command -v id; id -un; sudo id -un; systemctl is-active nap; echo $FRUIT"
	out, err := s.Command(t.Context(), "pat", "FRUIT=pear", "sh", "-c", script).CombinedOutput()
	if string(out) != "/home/pat\n/usr/local/bin/id\npat\nroot\nactive\npear\n" {
		t.Errorf("%v: %s", err, out)
	}

	cmd, terminal, err := s.StartOnTerminal(t.Context(), "pat", "sh", "-c", `stat -c %U "$(tty)" >/dev/tty`)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	screen, _ := io.ReadAll(terminal)
	if err := cmd.Wait(); err != nil || string(screen) != "pat\r\n" {
		t.Errorf("on a terminal: %v: %q", err, screen)
	}

	listener, err := s.Listen("127.0.0.1:8080")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hi") }))
	}()
	if out := s.Must(t, "curl -sS 127.0.0.1:8080"); out != "hi" {
		t.Errorf("the listener said %q", out)
	}
}

func TestServerIsApartFromThisMachine(t *testing.T) {
	s := New(t)
	canary := filepath.Join(t.TempDir(), "canary")
	if err := os.WriteFile(canary, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	for _, kind := range []string{"net", "mnt", "pid", "ipc", "uts", "cgroup"} {
		ours, _ := os.Readlink("/proc/self/ns/" + kind)
		if theirs := s.Must(t, "readlink /proc/self/ns/"+kind); theirs == ours+"\n" {
			t.Errorf("it shares %s", ours)
		}
	}
	for what, script := range map[string]string{
		"files":      "ls " + canary + " 2>/dev/null || true",
		"interfaces": "ip -o link | grep -v ' lo:' | grep -v 'state DOWN' || true",
		"disks":      "find /dev -type b",
		"password":   "cut -d: -f2 /etc/shadow | grep -v '^[*!]*$' || true",
		"keys":       "grep -rl -e '-BEGIN .*PRIVATE KEY' /etc /var || true",
		"clusters":   "find /etc/postgresql /var/lib/postgresql -mindepth 1 2>/dev/null || true",
		"logs": "find /var/log -type f -size +0 ! -name wtmp ! -path '*/journal/*'; " +
			"dmesg 2>/dev/null || true",
		"kernel's knobs": "find /proc/sys/kernel /proc/sys/vm /proc/sysrq-trigger -writable 2>/dev/null || true",
		"capabilities":   "setpriv -d | grep bounding | grep -oE 'mknod|sys_module|sys_time|sys_boot' || true",
	} {
		if out := s.Must(t, script); out != "" {
			t.Errorf("it shows this machine's %s: %s", what, out)
		}
	}
	name := filepath.Base(s.cgroup)
	s.Must(t, "touch /usr/$NAME /etc/$NAME /var/$NAME /tmp/$NAME", "NAME="+name)
	if leaked, _ := filepath.Glob("/*/" + name); len(leaked) > 0 {
		t.Errorf("its files reached this machine: %v", leaked)
	}
}

func TestCancelKillsAllThatACommandStarted(t *testing.T) {
	s := New(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cmd := s.Command(ctx, "root", "sh", "-c", "setsid sleep 777 & exec sleep 777")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	count := func() string { return s.Must(t, "pgrep -cfx 'sleep 777' || true") }
	testkit.Eventually(t, func() bool { return count() == "2\n" }, count)
	cancel()
	_ = cmd.Wait()
	testkit.Eventually(t, func() bool { return count() == "0\n" }, count)
}

func TestCloseDoesNotWaitForAnOrphanThatNobodyReaps(t *testing.T) {
	s := New(t)
	// This process stands in for a pid 1 that does not reap.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) }()
	cmd := s.Command(t.Context(), "root", "sleep", "777")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	count := func() string { return s.Must(t, "pgrep -cfx 'sleep 777' || true") }
	testkit.Eventually(t, func() bool { return count() == "1\n" }, count)
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	defer func() { _, _ = unix.Wait4(-cmd.Process.Pid, nil, 0, nil) }() // the orphan is in nsenter's process group
	closed := make(chan error, 1)
	go func() { closed <- s.Close() }()
	testkit.Eventually(t, func() bool { return len(closed) == 1 }, func() string { return "Close still waits" })
	if err := <-closed; err != nil {
		t.Error(err)
	}
}

// A cgroup can be removed only when it holds no process, and the server's mounts last no longer than its processes.
func TestNothingIsLeftBehind(t *testing.T) {
	const ownerVariable = "AMBIT_TEST_SERVER_OWNER"
	if os.Getenv(ownerVariable) != "" {
		fmt.Println(New(t).cgroup)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	Need(t)
	for name, signal := range map[string]syscall.Signal{"close": 0, "ctrl-c": syscall.SIGINT, "kill": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			owner := exec.Command(os.Args[0], "-test.run=^TestNothingIsLeftBehind$")
			owner.Env = append(os.Environ(), ownerVariable+"=1")
			owner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			input, _ := owner.StdinPipe()
			output, _ := owner.StdoutPipe()
			if err := owner.Start(); err != nil {
				t.Fatal(err)
			}
			line, _ := bufio.NewReader(output).ReadString('\n')
			cgroup := strings.TrimSpace(line)
			exists := func() bool {
				_, err := os.Stat(cgroup)
				return err == nil
			}
			if !exists() {
				t.Errorf("the owner said %q", line)
			}
			_ = syscall.Kill(-owner.Process.Pid, signal)
			_ = input.Close()
			_ = owner.Wait()
			testkit.Eventually(t, func() bool { return !exists() }, func() string { return cgroup + " is still there" })
		})
	}
}
