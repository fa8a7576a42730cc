package sandbox

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// vouchers is what keeps ambit from acting as another user by itself. A supervisor beneath sudo waits a little for a
// further command, as starting one takes longer than sudo does. But it takes up a command only in return for a voucher:
// an open connection from a process of its own user, which is the keeper that sudo has just run.
type vouchers struct {
	socket  int
	current *os.File
}

// takeNext reports whether there is a good voucher that has not been used.
func (v *vouchers) takeNext() bool {
	for v.spend(); ; v.spend() {
		conn, _, err := unix.Accept4(v.socket, unix.SOCK_CLOEXEC)
		if err != nil {
			return false
		}
		v.current = os.NewFile(uintptr(conn), "voucher")
		peer, err := unix.GetsockoptUcred(conn, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil && int(peer.Uid) == os.Geteuid() && int(peer.Gid) == os.Getegid() && v.isOpen() {
			return true
		}
	}
}

func (v *vouchers) isOpen() bool {
	_, _, err := unix.Recvfrom(int(v.current.Fd()), make([]byte, 1), unix.MSG_DONTWAIT)
	return errors.Is(err, unix.EAGAIN)
}

// spend uses up the voucher that was taken last, and reports whether it was still good.
func (v *vouchers) spend() (good bool) {
	if v.current != nil {
		good = v.isOpen()
		_ = v.current.Close()
		v.current = nil
	}
	return good
}
