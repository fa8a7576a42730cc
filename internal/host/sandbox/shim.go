package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox/broker"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// The shim sends one byte with its three standard descriptors, a length, its folder and argv with NULs between
// them, and then a byte for each signal. The door answers with the exit code, in one byte, and any complaint.

// forwarded are the signals that pass through the door.
func forwarded() []syscall.Signal {
	return []syscall.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM,
	}
}

// IsShim reports whether the binary was called by the name of sudo or a similar program.
func IsShim(args []string) bool {
	return len(args) > 0 && slices.Contains(broker.Doors(), filepath.Base(args[0]))
}

// RunsShim reports whether the program that a starts is the shim, which does nothing but go to the door.
func RunsShim(a effect.Access) bool {
	if !IsShim(a.Names) {
		return false
	}
	binary, err := os.Executable()
	return err == nil && a.Path.Real == binary
}

// RouteThroughDoor rewrites the argv of a confined command. Wherever it calls the system's sudo or a similar program
// by its path, it calls the shim instead.
func (r *Runner) RouteThroughDoor(argv []string) []string {
	return shell.Reroute(r.routeLooks(argv), func(path string) string {
		temp, err := r.temporary() // an error is for Start to report
		name := filepath.Base(path)
		if err != nil || temp.root == "" || !safeInScript(temp.shims) || !r.opts.Host.Supervise ||
			fspath.Real(path) != fspath.Real(systemProgram(name)) {
			return path
		}
		return temp.shims + "/" + name
	})
}

// safeInScript reports whether a shim's path can be put into a script, perhaps inside quotes, with no quoting.
func safeInScript(path string) bool {
	return !strings.ContainsFunc(path, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("/._-+@#", c)
	})
}

// Shim is the shim's main: it has ambit run args outside the sandbox, and returns the exit code.
func Shim(args []string) int {
	name := filepath.Base(args[0])
	signals := make(chan os.Signal, 8)
	for _, sig := range forwarded() {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(signals, sig)
		}
	}
	conn, err := sendDoorRequest(append([]string{name}, args[1:]...))
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		return 1
	}
	replies := make(chan []byte)
	go func() {
		reply, _ := io.ReadAll(conn) // a signal that the door left unread ends this with an error
		replies <- reply
	}()
	for last := syscall.Signal(0); ; {
		select {
		case sig := <-signals:
			last, _ = sig.(syscall.Signal)
			_, _ = conn.Write([]byte{byte(last)}) // if the door has closed, its reply says why
		case reply := <-replies:
			if len(reply) == 0 {
				reply = []byte("\x01ambit's door closed before the command ended")
			}
			if len(reply) > 1 {
				fmt.Fprintf(os.Stderr, "%s: %s\n", name, reply[1:])
			}
			if int(reply[0]) == 128+int(last) {
				dieOf(last)
			}
			return int(reply[0])
		}
	}
}

func sendDoorRequest(argv []string) (*os.File, error) {
	dir, err := syscall.Getwd()
	if err != nil {
		return nil, fmt.Errorf("cannot tell the current folder: %w", err)
	}
	fd, err := syscall.Open(broker.DoorPath, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if errors.Is(err, syscall.ENOENT) {
		return nil, errors.New("this is ambit's stand-in, which works only in a command that ambit runs; " +
			"call the real program by its path")
	} else if err != nil {
		return nil, fmt.Errorf("cannot open ambit's door: %w", err)
	}
	conn := os.NewFile(uintptr(fd), "door")
	text := strings.Join(append([]string{dir}, argv...), "\x00")
	if len(text) > maxDoorRequestSize {
		return nil, errLongDoorRequest
	}
	if err = sendFiles(fd, []byte{0}, []*os.File{os.Stdin, os.Stdout, os.Stderr}); err == nil {
		_, err = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...))
	}
	if err != nil && !errors.Is(err, syscall.EPIPE) { // a door that has closed has left its reason
		return nil, fmt.Errorf("cannot reach ambit's door: %w", err)
	}
	return conn, nil
}

// dieOf ends the shim with the signal that ended the command, because a shell leaves a loop only if its child died of
// the interrupt. It skips the other signals, on which Go would dump its stacks or do nothing.
func dieOf(sig syscall.Signal) {
	if sig == syscall.SIGHUP || sig == syscall.SIGINT || sig == syscall.SIGTERM {
		signal.Reset(sig)
		_ = syscall.Kill(os.Getpid(), sig)
		time.Sleep(time.Second) // another thread may be the one to take it
	}
}
