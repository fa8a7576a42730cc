package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox/shim"
	"ambit/internal/policy/shell"
	"ambit/internal/text/printable"
)

// keeperFlag is the first argument of the binary when sudo runs it in a command's place. The second is an invitation.
// The rest is the command, which is there only for sudo's log: the keeper takes all its orders from ambit.
const keeperFlag = "--supervise"

// IsKeeper reports whether sudo has run the binary in a command's place.
func IsKeeper(args []string) bool { return len(args) > 2 && args[1] == keeperFlag }

// Keep is a keeper's main. sudo passes its result on as the command's exit code.
func Keep(args []string) int {
	code, err := keep(args[2])
	if err != nil {
		fmt.Fprintln(os.Stderr, "sudo:", printable.Line(err.Error()))
	}
	return code
}

// An offer tells a keeper which command it stands in for, and how to limit its supervisor.
type offer struct {
	Call     shell.Elevation
	Search   string // where the program is looked for; if empty, in the keeper's own PATH
	Home     string // the operator's
	ABI      int
	Writable []string
	Stores   []string // the operator's, for undo
	InMemory bool     // as in UndoPlace
	Operator int
}

// A hello is the command as sudo would have run it. It comes with the keeper's standard streams.
type hello struct {
	Program    string
	File       fspath.Path
	Argv, Env  []string
	User       int
	Supervisor int
}

// keep runs as the target user. It starts a supervisor on a link that ambit sends, passes sudo's signals on, and ends
// as the command does. It runs nothing else.
func keep(invitation string) (code int, err error) {
	conn, err := acceptInvitation(invitation)
	if err != nil {
		return 1, fmt.Errorf("cannot reach the ambit that ran sudo: %w", err)
	}
	sent, err := receiveDescriptors(conn, 4)
	if err != nil || len(sent) != 4 {
		return 1, errors.Join(errors.New("ambit sent no link"), err)
	}
	l, err := newLink(sent[0], sent[1])
	if err = errors.Join(err, ProtectTerminal()); err != nil {
		return 1, err
	}
	m, _, err := l.receive()
	if err != nil || m.Offer == nil {
		return 1, errors.Join(errors.New("ambit sent no command"), err)
	}
	h, err := m.Offer.resolve()
	if err != nil {
		return 1, err
	}
	if h.Supervisor, err = m.Offer.startSupervisor(sent[2], sent[3]); err != nil {
		return 1, fmt.Errorf("starting the command's supervisor: %w", explainShortage(err))
	}
	files := append([]*os.File{os.Stdin, os.Stdout, os.Stderr}, openOOMScore(h.Supervisor)...)
	if err := l.send(message{Hello: &h}, files...); err != nil {
		return 1, err
	}
	go passSignals(l)
	if m, _, err = l.receive(); err != nil {
		return 1, nil //nolint:nilerr // ambit has gone, or has said why it gave up.
	}
	return m.Code, nil // The supervisor above sudo adopts this one, and reaps it.
}

// startSupervisor leaves the supervisor in this folder, which the target user may be unable to enter by its name.
// It does without os/exec, whose first use forks once more to try the kernel's features.
func (o *offer) startSupervisor(stream, passing int) (pid int, err error) {
	defer func() { _, _ = syscall.Close(stream), syscall.Close(passing) }()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	attr := &syscall.ProcAttr{
		Env:   []string{"GORACE=atexit_sleep_ms=0", "GOMAXPROCS=4", "HOME=" + o.Home},
		Files: []uintptr{null.Fd(), null.Fd(), null.Fd(), uintptr(stream), uintptr(passing)},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	}
	stores := UndoPlace{Stores: o.Stores, InMemory: o.InMemory}.storesOf(os.Geteuid(), o.Operator)
	err = floor{confined: true, abi: o.ABI, writable: o.Writable, stores: stores}.start(func() (err error) {
		pid, err = syscall.ForkExec(self(), []string{supervisorName}, attr)
		return err
	})
	return pid, err
}

func passSignals(l *link) {
	signals := make(chan os.Signal, 8)
	for _, sig := range shim.Forwarded() {
		signal.Notify(signals, sig)
	}
	for sig := range signals {
		_ = l.send(message{Signal: sig.(syscall.Signal)}) // If ambit has gone, the command is being stopped.
	}
}

// resolve does what sudo or su has left undone: it finds the program, and sets what depends on it.
func (o *offer) resolve() (h hello, err error) {
	call := o.Call
	h = hello{Argv: call.Argv, Env: os.Environ(), User: os.Geteuid()}
	if call.Shell {
		h.Argv = slices.Insert(slices.Clone(call.Argv), 0, call.ShellProgram)
		if call.ShellProgram == "" {
			if h.Argv[0], err = loginShell(); err != nil {
				return h, err
			}
		}
		if call.Login || call.Program != "sudo" {
			h.Env = override(h.Env, "SHELL="+h.Argv[0])
		}
	}
	if home := os.Getenv("HOME"); call.Login && call.Program == "sudo" {
		if err := os.Chdir(home); err != nil {
			fmt.Fprintf(os.Stderr, "sudo: unable to change directory: %v\n", err) // sudo too goes on
		}
	}
	if h.Program = findIn(cmp.Or(o.Search, os.Getenv("PATH")), h.Argv[0]); h.Program == "" {
		return h, fmt.Errorf("%s: command not found", h.Argv[0])
	}
	dir, _ := syscall.Getwd() // With none, only a relative name cannot be judged.
	if h.File, err = fspath.Resolve(dir, h.Program); err != nil {
		return h, err
	}
	if call.Program == "sudo" {
		h.Env = override(h.Env, "SUDO_COMMAND="+strings.Join(append([]string{h.Program}, h.Argv[1:]...), " "))
	}
	h.Env = override(h.Env, call.Assigns...)
	if call.Login {
		h.Argv[0] = "-" + filepath.Base(h.Argv[0])
	}
	if isBareScript(h.Program) {
		h.Program, h.Argv = "/bin/sh", append([]string{"sh", h.Program}, h.Argv[1:]...)
	}
	return h, nil
}

// loginShell is this account's.
func loginShell() (string, error) {
	entry, err := AccountEntry()
	return cmp.Or(strings.TrimSpace(entry[strings.LastIndexByte(entry, ':')+1:]), "/bin/sh"), err
}

// findIn returns the program that name stands for in a list of folders, or "".
func findIn(search, name string) string {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, dir := range filepath.SplitList(search) {
			if filepath.IsAbs(dir) {
				candidates = append(candidates, filepath.Join(dir, name))
			}
		}
	}
	for _, file := range candidates {
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return file
		}
	}
	return ""
}

// isBareScript reports a text file with no "#!" line. The kernel does not run one, so sudo gives it to sh.
func isBareScript(name string) bool {
	f, err := os.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, 128)
	n, _ := f.Read(head)
	return !strings.HasPrefix(string(head), "#!") && !slices.Contains(head[:n], 0)
}
