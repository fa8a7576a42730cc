package remote

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"ambit/internal/host/sandbox"
	"ambit/internal/text/hint"
)

// admit refuses another user, and any process of an agent's, which could otherwise answer its own questions.
func admit(conn net.Conn) error {
	pid, err := sameUser(conn)
	if err != nil {
		return err
	}
	if err := sandbox.CheckIndependent(pid); err != nil {
		return hint.With(fmt.Errorf("a live session refuses this process: %w", err),
			"Run this in a terminal of your own, outside ambit.")
	}
	return nil
}

// sameUser returns the process at the other end, if it is this user's.
func sameUser(conn net.Conn) (pid int, err error) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return 0, errors.New("the connection is not a socket")
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var uid int
	failure := raw.Control(func(fd uintptr) { uid, pid, err = credentials(int(fd)) })
	if err = errors.Join(err, failure); err != nil {
		return 0, err
	}
	if uid != os.Geteuid() {
		return 0, hint.With(errors.New("a live session admits only the user who started it"), "Run this as that user.")
	}
	return pid, nil
}
