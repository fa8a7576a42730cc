package testkit

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Contains checks that text has each wanted piece.
func Contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("missing %q in:\n%s", want, text)
		}
	}
}

// PidIn waits for a command to write a process id to a file.
func PidIn(t *testing.T, h *Host, name string) int {
	t.Helper()
	Eventually(t, func() bool { return strings.HasSuffix(h.Read(name), "\n") }, func() string { return "no " + name })
	pid, err := strconv.Atoi(strings.TrimSpace(h.Read(name)))
	if err != nil {
		t.Fatal(err)
	}
	return pid
}

// AwaitEnd waits until a process has ended.
func AwaitEnd(t *testing.T, pid int) {
	t.Helper()
	stat := func() string {
		data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		return string(data)
	}
	Eventually(t, func() bool { return syscall.Kill(pid, 0) != nil || strings.Contains(stat(), ") Z ") }, stat)
}

// Must stops the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Succeed runs ambit to its end, and stops the test unless it exits with 0.
func (h *Host) Succeed(args ...string) Outcome {
	h.t.Helper()
	out := h.Run(args...)
	if out.Code != 0 {
		h.t.Fatalf("ambit %q: %+v", args, out)
	}
	return out
}
