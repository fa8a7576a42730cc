package sandbox

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// canShareTerminal says that this system has what a sharedTerminal needs.
const canShareTerminal = true

// leaderTerminal is the leader's descriptor of its terminal. The next one is the master, which it holds only so that
// the terminal outlives ambit for long enough to choose the run that is hung up.
const leaderTerminal = 5

// lead is the main function of a shared terminal's session leader. It does what only a member of that session may do.
// When it ends, the kernel sends SIGHUP to the group in the foreground, even if that is root's.
func lead() error {
	l, err := newLink(3, 4)
	if err = errors.Join(err, HideMemory()); err != nil {
		return err
	}
	for _, f := range Inherited() {
		syscall.CloseOnExec(int(f.Fd()))
		defer f.Close()
	}
	// Ignoring these would be inherited. They come whenever the leader's own group is in the foreground.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT)
	var groups []int
	for {
		m, files, err := l.receive()
		if err != nil {
			for _, group := range groups {
				_ = setForeground(group) // The newest that is still there stays in front.
			}
			return nil // a closed link is how the leader is told to end
		}
		switch m.Lead {
		case leadSpawn:
			_ = l.send(spawnSibling(files))
		case leadWatch:
			groups = append(slices.DeleteFunc(groups, func(group int) bool { return !groupExists(group) }), m.Group)
		case leadResume:
			if setForeground(m.Group) == nil {
				_ = syscall.Kill(-m.Group, syscall.SIGCONT) // Within a session, this reaches root's processes too.
			}
		case leadHangUp:
			if setForeground(m.Group) == nil {
				return nil
			}
		}
	}
}

// spawnSibling starts a supervisor that is in the leader's session, and is ambit's child like any other.
func spawnSibling(link []*os.File) message {
	defer closeAll(link)
	if len(link) != 2 {
		return message{Failure: explainShortage(syscall.EMFILE).Error()}
	}
	pid, err := syscall.ForkExec(self(), []string{supervisorName}, &syscall.ProcAttr{
		Env: supervisorEnv(), Files: []uintptr{0, 1, 2, link[0].Fd(), link[1].Fd()},
		Sys: &syscall.SysProcAttr{Setpgid: true, Cloneflags: syscall.CLONE_PARENT},
	})
	if err != nil {
		return message{Failure: explainShortage(err).Error()}
	}
	return message{Group: pid}
}

// setForeground fails for a group of another session, so a number that has been used again does no harm.
func setForeground(group int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var blocked, before unix.Sigset_t
	blocked.Val[0] = 1 << (unix.SIGTTOU - 1) // or the kernel would refuse a caller in the background
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before); err != nil {
		return err
	}
	err := unix.IoctlSetPointerInt(leaderTerminal, unix.TIOCSPGRP, group)
	return errors.Join(err, unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil))
}

// resetTerminal gives a terminal a mode, and drops all that waits to be read on either side.
func resetTerminal(master, device *os.File, mode *unix.Termios) {
	_ = unix.IoctlSetTermios(int(device.Fd()), unix.TCSETS, mode)
	for _, side := range []*os.File{device, master} {
		if raw, err := side.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = unix.IoctlSetInt(int(fd), unix.TCFLSH, unix.TCIFLUSH) })
		}
	}
}
