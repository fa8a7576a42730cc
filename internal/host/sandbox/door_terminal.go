package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"ambit/internal/text/printable"
)

const (
	pollInterval = 50 * time.Millisecond // After this much silence, check what the terminal waits for.
	guessAfter   = time.Second           // After this much silence, guess from the text.
	maxShown     = 1024                  // of the text that leads up to a prompt
	maxIgnored   = 3                     // prompts that get the end of input, before the command is stopped
)

// A terminal is the controlling terminal of one run outside the sandbox. sudo asks for passwords there. It is also the
// only way for an ordinary user to stop root's processes: when it closes, they get SIGHUP.
type terminal struct {
	seat   *seat // nil if the run has the terminal to itself
	master *os.File
	probe  int           // the command's side, opened apart so that it can be non-blocking
	stderr *os.File      // the command's; may be nil
	screen *os.File      // its output, if that is a terminal: sudo's use_pty then sends the output here instead
	keys   *os.File      // its input, if a person at ambit's own terminal both types that and sees the output
	done   chan struct{} // closed with the terminal

	text    []byte // shown since the last answer
	typed   bool   // a secret has been typed
	echoing bool   // the rest of this line may be its echo
	sentEOF bool
	ignored int
}

// openPair makes a terminal. Deadlines work on its master.
func openPair() (master, device *os.File, err error) {
	if master, device, err = pty.Open(); err != nil {
		return nil, nil, err
	}
	if master, err = pollable(master); err != nil {
		return nil, nil, errors.Join(err, device.Close())
	}
	return master, device, nil
}

// openTerminal finds a terminal for c, and sets it in c. The caller closes c.terminal, which may be nil.
func (r *Runner) openTerminal(c *Command) (t *terminal, err error) {
	t = &terminal{done: make(chan struct{}), stderr: duplicate(c.Stdio[2]), probe: -1}
	for _, f := range c.Stdio[1:] {
		if t.screen == nil && f != nil && term.IsTerminal(int(f.Fd())) {
			t.screen = duplicate(f)
		}
	}
	if inForeground(c.Stdio[0]) && inForeground(c.Stdio[1]) {
		t.keys = duplicate(c.Stdio[0])
	}
	if err := t.connect(r, c); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *terminal) connect(r *Runner, c *Command) (err error) {
	if sharesTerminal(*c) {
		if t.seat, err = r.takeSeat(t.screen != nil, c.alone); err != nil {
			return err
		}
		if t.screen != nil && !t.seat.hasTurn { // Its output may come through the terminal, and cannot wait.
			t.seat.leave()
			t.seat = nil
		}
	}
	var device *os.File
	if c.seat = t.seat; t.seat != nil {
		t.master, device = duplicate(t.seat.shared.master), t.seat.shared.device
	} else if t.master, device, err = openPair(); err != nil {
		return err
	} else {
		c.terminal = device
	}
	if t.screen != nil {
		_ = pty.InheritSize(t.screen, device) // The command also works without a size.
	} else if t.seat == nil || t.seat.hasTurn {
		_ = pty.Setsize(device, &pty.Winsize{Cols: 120, Rows: 40})
	}
	t.probe, err = unix.Open(device.Name(), unix.O_RDONLY|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if t.master == nil {
		return explainShortage(syscall.EMFILE)
	}
	return err
}

// duplicate returns nil if it fails. It leaves f's mode alone, as f.Fd would not.
func duplicate(f *os.File) (twin *os.File) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if fd, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 3); err == nil {
				twin = os.NewFile(uintptr(fd), f.Name())
			}
		})
	}
	return twin
}

func (t *terminal) close() {
	closeAll([]*os.File{t.master, t.stderr, t.screen, t.keys})
	_ = unix.Close(t.probe)
	if t.seat != nil {
		t.seat.leave()
	}
	close(t.done)
}

// serve answers prompts on the terminal until p's first process has ended. The other processes lose the terminal then.
func (t *terminal) serve(p *Process) {
	defer t.close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		<-p.Exited()
		cancel()
		_ = t.master.SetReadDeadline(time.Now())
	}()
	buffer := make([]byte, 4096)
	for lastOutput := time.Now(); ctx.Err() == nil && t.ignored <= maxIgnored; {
		if t.seat != nil && !t.seat.awaitTurn(ctx) {
			break
		}
		if mode, err := unix.IoctlGetTermios(t.probe, getTermios); err == nil && t.keys != nil && relays(mode) {
			t.handOver(ctx)
			break
		}
		_ = t.master.SetReadDeadline(time.Now().Add(pollInterval))
		switch n, err := t.master.Read(buffer); {
		case err == nil:
			t.takeOutput(buffer[:n])
			lastOutput, t.sentEOF = time.Now(), false
		case !errors.Is(err, os.ErrDeadlineExceeded):
			<-ctx.Done() // hung up
		case ctx.Err() == nil && t.answer(ctx, p.monitor, time.Since(lastOutput) > guessAfter):
			lastOutput = time.Now()
		case t.seat != nil && t.screen == nil && time.Since(lastOutput) > guessAfter:
			t.seat.giveWay()
		}
	}
	if ctx.Err() == nil {
		t.say("the command was stopped, as it keeps asking")
		p.Stop()
	}
	if t.screen != nil {
		_ = t.master.SetReadDeadline(time.Now().Add(pollInterval))
		for n, err := t.master.Read(buffer); err == nil; n, err = t.master.Read(buffer) {
			t.takeOutput(buffer[:n])
		}
		_, _ = t.screen.Write(t.text)
	}
}

// relays reports whether the terminal is in the raw mode that sudo sets under use_pty. sudo then relays a second
// terminal, whose text ambit can see but whose mode it cannot.
func relays(mode *unix.Termios) bool { return mode.Lflag&(unix.ICANON|unix.ISIG) == 0 }

// inForeground reports whether f is ambit's controlling terminal, and ambit may read it.
func inForeground(f *os.File) bool {
	if f == nil {
		return false
	}
	group, err := unix.IoctlGetInt(int(f.Fd()), unix.TIOCGPGRP)
	return err == nil && int(int32(group)) == syscall.Getpgrp()
}

// handOver joins the terminal to the person's own until ctx ends, so that a pager or an editor can be used.
func (t *terminal) handOver(ctx context.Context) {
	keys := int(t.keys.Fd())
	if before, err := term.MakeRaw(keys); err == nil {
		defer func() { _ = term.Restore(keys, before) }()
	}
	_, _ = t.screen.Write(t.text)
	t.text, t.echoing = nil, false
	var showing sync.WaitGroup
	showing.Go(func() {
		for buffer := make([]byte, 4096); ; {
			_ = t.master.SetReadDeadline(time.Now().Add(pollInterval))
			n, err := t.master.Read(buffer)
			_, _ = t.screen.Write(buffer[:n])
			if err != nil && (ctx.Err() != nil || !errors.Is(err, os.ErrDeadlineExceeded)) {
				return
			}
		}
	})
	for buffer := make([]byte, 1024); ctx.Err() == nil; {
		// A blocked read would take the first key that is meant for whatever comes next.
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(keys), Events: unix.POLLIN}}, int(pollInterval.Milliseconds()))
		if ready > 0 {
			n, _ := unix.Read(keys, buffer)
			if n <= 0 {
				break
			}
			_, _ = t.master.Write(buffer[:n])
		}
	}
	showing.Wait()
	<-ctx.Done()
}

func (t *terminal) takeOutput(output []byte) {
	if t.echoing {
		var ended bool
		_, output, ended = bytes.Cut(output, []byte("\n"))
		t.echoing = !ended
	}
	t.text = append(t.text, output...)
	past := max(len(t.text)-maxShown, 0)
	if t.screen != nil {
		past = max(past, bytes.LastIndexByte(t.text, '\n')+1)
		_, _ = t.screen.Write(t.text[:past])
	}
	t.text = slices.Delete(t.text, 0, past)
}

// answer responds to a prompt or a read on the quiet terminal, and reports whether there was one.
func (t *terminal) answer(ctx context.Context, m Monitor, longSilence bool) bool {
	mode, err := unix.IoctlGetTermios(t.probe, getTermios)
	if err != nil {
		return false
	}
	prompt := strings.TrimSpace(string(t.text[bytes.LastIndexAny(t.text, "\r\n")+1:]))
	reading, hidden := beingRead(t.probe), mode.Lflag&unix.ECHO == 0
	relayed := relays(mode)
	switch {
	case hidden && mode.Lflag&unix.ICANON != 0 && (reading || prompt != ""),
		hidden && !relayed && endsIn(prompt, ":："), // sudo's pwfeedback, in any language
		hidden && endsIn(prompt, ":：") && strings.Contains(strings.ToLower(prompt), "pass"):
		t.password(ctx, m, mode)
	case reading, longSilence && endsIn(prompt, ":：?>])"):
		t.refuse(mode, "the command asked on its terminal, where only a password can be answered; "+
			"use its options for running unattended", prompt)
	case longSilence && relayed && !t.sentEOF: // it may be reading with no prompt, or only be busy
		t.sentEOF = true
		_, _ = t.master.Write([]byte{mode.Cc[unix.VEOF]})
	default:
		return false
	}
	return true
}

func endsIn(text, marks string) bool { return strings.TrimRight(text, marks) != text }

func (t *terminal) password(ctx context.Context, m Monitor, mode *unix.Termios) {
	secret, err := m.Password(ctx, strings.TrimSpace(strings.ReplaceAll(string(t.text), "\r", "")))
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		t.refuse(mode, "the command needs a password, and nobody gave one; "+
			"a person at a terminal can, or a rule such as sudoers' NOPASSWD spares it", "")
		return
	}
	t.text = nil
	// If the prompt has timed out, the secret would go to whatever reads next.
	if now, err := unix.IoctlGetTermios(t.probe, getTermios); err == nil && now.Lflag == mode.Lflag {
		t.typed, t.echoing = true, true
		if t.seat != nil {
			t.seat.shared.typed.Store(true)
		}
		_, _ = t.master.WriteString(secret + "\n")
	}
}

// refuse gives a prompt the end of input, so that the program can fail in its own way.
func (t *terminal) refuse(mode *unix.Termios, why, prompt string) {
	if prompt != "" && !t.typed { // after that, nothing from the terminal may reach the model
		why += fmt.Sprintf(" (it asked: %s)", printable.Line(prompt))
	}
	if t.ignored++; t.ignored == 1 {
		t.say(why)
	}
	t.text = nil
	_, _ = t.master.Write([]byte{mode.Cc[unix.VEOF]})
}

// say writes a message to the command's stderr, unless that would block or raise SIGPIPE in ambit.
func (t *terminal) say(text string) {
	if t.stderr == nil {
		return
	}
	state := []unix.PollFd{{Fd: int32(t.stderr.Fd()), Events: unix.POLLOUT}}
	if _, err := unix.Poll(state, 0); err == nil && state[0].Revents == unix.POLLOUT {
		fmt.Fprintln(t.stderr, "ambit: "+text)
	}
}

// signal tries to deliver sig through the terminal, and reports whether it did. A control key reaches each of root's
// processes once. If all the processes belong to another user, as with doas, the last resort is to hang up.
func (t *terminal) signal(sig syscall.Signal) bool {
	var group int32
	if raw, err := t.master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			id, _ := unix.IoctlGetInt(int(fd), unix.TIOCGPGRP)
			group = int32(id)
		})
	}
	if t.seat != nil && int64(group) != t.seat.group.Load() { // A key would reach another run.
		if group = int32(t.seat.group.Load()); sig == syscall.SIGINT || sig == syscall.SIGQUIT {
			return false
		}
	}
	switch {
	case group <= 1: // the command has yet to take the terminal
		return false
	case sig == syscall.SIGINT:
		_, _ = t.master.WriteString("\x03")
	case sig == syscall.SIGQUIT:
		_, _ = t.master.WriteString("\x1c")
	case (sig == syscall.SIGTERM || sig == syscall.SIGHUP) && errors.Is(unix.Kill(-int(group), 0), unix.EPERM):
		t.hangUp()
	default:
		return false
	}
	return true
}

func (t *terminal) hangUp() {
	if t.seat != nil {
		t.seat.hangUp()
	} else {
		_ = t.master.Close()
	}
}
