package testkit

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// LiveSessions returns the processes of the interactive sessions that the host's data folder names.
func (h *Host) LiveSessions() (pids []int) {
	data := h.Home + "/.local/share/ambit"
	for _, variable := range h.Env {
		if dir, named := strings.CutPrefix(variable, "AMBIT_DATA_DIR="); named {
			data = dir
		}
	}
	sockets, _ := filepath.Glob(data + "/live/*-*-*")
	for _, socket := range sockets {
		pid, err := strconv.Atoi(strings.Split(filepath.Base(socket), "-")[1])
		if err == nil && isSession(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func isSession(pid int) bool {
	args, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
	return string(args) == "ambit-session\x00"
}

// endLiveSessions ends what would otherwise outlive the test's terminals.
func (h *Host) endLiveSessions() {
	for _, pid := range h.LiveSessions() {
		_ = syscall.Kill(pid, syscall.SIGTERM) // It may have just ended.
		Eventually(h.t, func() bool { return !isSession(pid) }, func() string { return "for a session to end" })
	}
}
