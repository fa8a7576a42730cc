package sandbox

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox/shim"
	"ambit/internal/text/printable"
)

const (
	maxDoorRequests = 64 // at a time, for one command
	maxFailureSize  = 1000
)

var errBadDoorRequest = errors.New("the request to ambit's door is malformed")

// A doorRequest is one use of the door. Nothing that the shim says is trusted.
type doorRequest struct {
	caller  *Process
	conn    *os.File
	stdio   []*os.File
	argv    []string
	dir     fspath.Path
	beneath *elevated // nil unless the sandbox continues beneath it
}

// serveDoor serves one shim, and returns when all that it ran has gone.
func (p *Process) serveDoor(socket *os.File) {
	conn, err := pollable(socket)
	if err != nil {
		return // the shim says that the door closed
	}
	defer context.AfterFunc(p.ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	v := &doorRequest{caller: p, conn: conn}
	defer p.doorRequests.Add(-1)
	if p.doorRequests.Add(1) > maxDoorRequests {
		v.reply(1, fmt.Errorf("ambit's door takes at most %d commands at a time", maxDoorRequests))
	} else if err := v.read(); err != nil {
		v.reply(1, err)
	} else {
		v.run()
	}
}

// pollable takes f over, so that deadlines work on it. No other process may share f's mode.
func pollable(f *os.File) (*os.File, error) {
	defer f.Close()
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), f.Name()), nil
}

// readRequest reads what shim.Send has sent, with at least so many descriptors. The caller closes the files, after an
// error too.
func readRequest(conn *os.File, least int) (files []*os.File, fields []string, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	waited := raw.Read(func(fd uintptr) bool {
		files, err = receiveFiles(int(fd), 4)
		return !errors.Is(err, unix.EAGAIN)
	})
	var size uint32
	if waited != nil || err != nil || len(files) < least || binary.Read(conn, binary.BigEndian, &size) != nil {
		return files, nil, errBadDoorRequest
	}
	if size > shim.MaxRequestSize {
		return files, nil, shim.ErrLongRequest
	}
	text, err := io.ReadAll(io.LimitReader(conn, int64(size)))
	if err != nil || len(text) != int(size) {
		return files, nil, errBadDoorRequest
	}
	return files, strings.Split(string(text), "\x00"), nil
}

func (v *doorRequest) read() (err error) {
	var fields []string
	if v.stdio, fields, err = readRequest(v.conn, 3); err != nil {
		return err
	}
	if len(v.stdio) != 3 || len(fields) < 2 || !filepath.IsAbs(fields[0]) ||
		!slices.Contains(shim.Doors(), fields[1]) && fields[1] != lookRequest {
		return errBadDoorRequest
	}
	v.argv = fields[1:]
	if v.dir, err = fspath.Resolve("/", fields[0]); err == nil && !v.dir.Folder {
		err = fmt.Errorf("%s is not a folder", fields[0])
	}
	return err
}

func (v *doorRequest) run() {
	// Until the command starts, a signal withdraws the question. So does the shim's death.
	present, left := context.WithCancel(v.caller.ctx)
	defer left()
	asking, withdraw := context.WithCancel(present)
	defer withdraw()
	signals := make(chan syscall.Signal, 8)
	go func() {
		defer left()
		for sig := range signalsFrom(v.conn) {
			select {
			case signals <- sig:
			default:
			}
			withdraw()
		}
	}()

	outside, tty, err := v.start(asking)
	switch {
	case err != nil && len(signals) > 0:
		v.reply(128+int(<-signals), nil)
		return
	case errors.Is(err, errSudoRefused):
		v.reply(1, nil)
		return
	case errors.Is(err, errNoLook):
		v.reply(noLook, nil)
		return
	case err != nil:
		v.reply(1, err)
		return
	}
	v.caller.adopt(outside)
	v.closeStdio() // or the command's pipes would not close when it closes them
	v.reply(v.await(present, signals, outside, tty))
	// Anything that the program left running counts as part of the calling command, and stops with it.
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		<-outside.Gone()
		if v.beneath != nil {
			<-v.beneath.ended
		}
		if p := v.beneath.running(); p != nil {
			<-p.Gone() // so that all of its record is in
		}
	}()
	select {
	case <-gone:
	case <-v.caller.stopping.Done():
		v.stop(outside)
		<-gone
	}
}

// signalsFrom yields the signals that a shim or a keeper passes on, until it goes.
func signalsFrom(conn *os.File) iter.Seq[syscall.Signal] {
	return func(yield func(syscall.Signal) bool) {
		for b := make([]byte, 1); ; {
			_, err := conn.Read(b)
			if sig := syscall.Signal(b[0]); err != nil || !slices.Contains(shim.Forwarded(), sig) || !yield(sig) {
				return
			}
		}
	}
}

// await passes signals on until the program has ended, and returns its result.
func (v *doorRequest) await(
	present context.Context, signals <-chan syscall.Signal, outside *Process, tty *terminal,
) (int, error) {
	for running := true; running; {
		select {
		case sig := <-signals:
			if p := v.beneath.running(); p != nil {
				p.Signal(sig)
			} else if !tty.signal(sig) {
				outside.Signal(sig)
			}
		case <-v.beneath.inBackground():
			return 0, nil
		case <-present.Done():
			v.stop(outside)
			running = false
		case <-tty.done:
			running = false
		}
	}
	<-tty.done
	code, err := outside.Wait()
	if v.beneath != nil {
		<-v.beneath.ended
		err = errors.Join(err, v.beneath.failure)
	}
	return code, err
}

// stop ends the command beneath sudo first, because its own supervisor has the right to kill all of it.
func (v *doorRequest) stop(outside *Process) {
	if p := v.beneath.running(); p != nil {
		p.Stop()
	}
	running := !outside.hasGone()
	if outside.Stop(); running && v.beneath != nil {
		endOrphans() // A sudo that is killed leaves its children to ambit.
	}
}

func (v *doorRequest) start(ctx context.Context) (*Process, *terminal, error) {
	name := v.argv[0]
	if l, program, ok := v.look(); ok {
		return v.startLook(ctx, l, program)
	} else if name == lookRequest || v.caller.elevator != "" {
		return nil, nil, errNoLook
	}
	program := systemProgram(name)
	if program == "" {
		return nil, nil, errors.New("it is not installed")
	}
	return v.elevate(ctx, program)
}

// notRun shortens a refusal to its reason and its first rule. The model is told the rest.
func notRun(refusal error) error {
	lines := strings.Split(refusal.Error(), "\n")
	reason := strings.Join(lines[:min(len(lines), 2)], " ")
	return errors.New("not run: " + strings.TrimPrefix(reason, "Stopped here: "))
}

// isDevice tells /dev/null and terminals from input that carries data.
func isDevice(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

func (v *doorRequest) closeStdio() {
	closeAll(v.stdio)
	v.stdio = nil
}

func (v *doorRequest) reply(code int, failure error) {
	v.closeStdio()
	reply := []byte{byte(code)}
	if failure != nil {
		text := failure.Error()
		reply = append([]byte{1}, printable.Line(text[:min(len(text), maxFailureSize)])...)
	}
	// The shim may have died, and SIGPIPE would interrupt ambit.
	_ = unix.Sendmsg(int(v.conn.Fd()), reply, nil, nil, unix.MSG_NOSIGNAL)
	_ = v.conn.Close()
}

// startOutside runs c with the host's full rights.
func (r *Runner) startOutside(c Command, m Monitor) (*Process, error) {
	p, _, err := r.startOnTerminal(c, m)
	return p, err
}

func (r *Runner) startOnTerminal(c Command, m Monitor) (*Process, *terminal, error) {
	tty, err := r.openTerminal(&c)
	defer c.terminal.Close()
	if err != nil {
		return nil, nil, fmt.Errorf("making a terminal for the command: %w", err)
	}
	c.Unconfined = true
	if c.terminalInput {
		c.Stdio[0] = c.terminal
	}
	p, err := r.start(c, m, Terms{})
	if err != nil {
		tty.close()
		return nil, nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed { // Close is ending it already
		tty.close()
	} else { // Close waits, so that ambit never exits amid a masked prompt
		r.background.Go(func() { tty.serve(p) })
	}
	return p, tty, nil
}
