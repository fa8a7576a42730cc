package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"ambit/internal/host/sandbox/shim"
	"ambit/internal/text/printable"
)

// IsKeeper reports whether sudo has run the binary in a command's place.
func IsKeeper(args []string) bool { return shim.IsKeeper(args) }

// Keep is the main of a keeper that has to start a supervisor. sudo passes its result on as the command's exit code.
// Package shim describes keepers.
func Keep(args []string) int {
	invited := shim.ReadInvitation(args[2])
	invited.Waiting = ""
	conn, err := shim.Greet(invited)
	if err != nil {
		err = fmt.Errorf("%s is for ambit's own use, and no ambit answers: %w", shim.KeeperFlag, err)
	} else if err = obey(conn); err == nil {
		return shim.Keep(conn)
	}
	fmt.Fprintln(os.Stderr, "sudo:", printable.Line(err.Error()))
	return 1
}

// A supervisorOrder tells a keeper how to start a supervisor. It comes after the link's two descriptors and the socket
// for vouchers. The answer is the supervisor's process id, with its OOM score.
type supervisorOrder struct {
	ABI              int
	Writable, Stores []string
	Home             string // the operator's
	Dir              string // empty if it must stay in a folder that it could not enter again
	Vouchers         string // the name of that socket
}

// obey starts a supervisor as the target user. The keeper runs nothing else.
func obey(conn *os.File) error {
	var o supervisorOrder
	sent, err := receiveFiles(int(conn.Fd()), 3)
	defer closeAll(sent)
	if err != nil || len(sent) != 3 || gob.NewDecoder(conn).Decode(&o) != nil {
		return errors.Join(errors.New("ambit sent no order"), err)
	}
	pid, err := o.start(sent)
	if err != nil {
		return fmt.Errorf("starting the command's supervisor: %w", explainShortage(err))
	}
	score := openOOMScore(pid)
	defer closeAll(score)
	return shim.Send(conn, descriptorsOf(score), []string{strconv.Itoa(pid)})
}

// start does without os/exec, whose first use forks once more to try the kernel's features.
func (o *supervisorOrder) start(sent []*os.File) (pid int, err error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	if _, err := shim.Vouch(o.Vouchers); err != nil {
		return 0, err
	}
	attr := &syscall.ProcAttr{
		Dir:   o.Dir,
		Env:   []string{"GORACE=atexit_sleep_ms=0", "GOMAXPROCS=4", "HOME=" + o.Home, vouchersVariable + "=1"},
		Files: []uintptr{null.Fd(), null.Fd(), null.Fd(), sent[0].Fd(), sent[1].Fd(), sent[2].Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	}
	err = floor{confined: true, abi: o.ABI, writable: o.Writable, stores: o.Stores}.start(func() (err error) {
		pid, err = syscall.ForkExec(self(), []string{supervisorName}, attr)
		return err
	})
	return pid, err
}
