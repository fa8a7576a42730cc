package broker

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	maxDatagram = 1 << 20
	maxPieces   = 1024
	// The words of a msghdr, and the size of an mmsghdr.
	headerName, headerNameSize, headerPieces, headerPieceCount, headerControl, headerControlSize = 0, 1, 2, 3, 4, 5
	headerWords, batchEntry                                                                      = 7, 64
)

// A datagram is a message with an address of its own, which the broker sends for the caller.
type datagram struct {
	socket        int // the broker's copy
	to            address
	data, control []byte
	flags         int
	mayBeCut      bool // it goes to a stream, which may take a part
}

func (c *call) sendto() reply {
	to, err := c.address(c.args[4], c.args[5])
	if err != nil {
		return failed(err)
	}
	return c.send(to, c.int(3), func(d *datagram) (err error) {
		d.data, err = c.bytes(c.args[1], c.args[2], maxDatagram)
		return err
	})
}

func (c *call) sendmsg() reply { return c.sendHeader(c.args[1], c.int(2)) }

// sendmmsg sends only the first message of a batch that has addresses. Programs must already handle such a partial
// send.
func (c *call) sendmmsg() reply {
	addressed := false
	for i := range min(uint64(uint32(c.args[2])), maxPieces) {
		header, err := c.words(c.args[1]+i*batchEntry, headerWords)
		addressed = addressed || err == nil && header[headerName] != 0
	}
	if !addressed && c.kernelMaySend() || uint32(c.args[2]) == 0 {
		return reply{proceed: true}
	}
	count := func(r reply) reply {
		if r.err == nil {
			size := binary.NativeEndian.AppendUint32(nil, uint32(r.value))
			r = reply{value: 1, err: c.transfer(unix.SYS_PROCESS_VM_WRITEV, c.args[1]+8*headerWords, size)}
		}
		return r
	}
	r := c.sendHeader(c.args[1], c.int(3))
	switch {
	case r.later != nil:
		return reply{later: func() reply { return count(r.later()) }}
	case r.proceed && r.err == nil && c.args[2] > 1:
		return failed(unix.ENOSYS) // the later addresses would go unjudged
	case r.proceed:
		return r
	}
	return count(r)
}

func (c *call) sendHeader(pointer uint64, flags int) reply {
	header, err := c.words(pointer, headerWords)
	if err != nil {
		return failed(err)
	}
	var to address
	if header[headerName] != 0 {
		if to, err = c.address(header[headerName], header[headerNameSize]); err != nil {
			return failed(err)
		}
	}
	return c.send(to, flags, func(d *datagram) error {
		if header[headerPieceCount] > maxPieces {
			return unix.EMSGSIZE
		}
		pieces, err := c.words(header[headerPieces], 2*int(header[headerPieceCount]))
		for i := 0; err == nil && i < len(pieces); i += 2 {
			if d.mayBeCut {
				pieces[i+1] = min(pieces[i+1], maxDatagram-uint64(len(d.data)))
			}
			var piece []byte
			piece, err = c.bytes(pieces[i], pieces[i+1], maxDatagram-uint64(len(d.data)))
			d.data = append(d.data, piece...)
		}
		if err == nil {
			d.control, err = c.bytes(header[headerControl], header[headerControlSize], 64<<10)
		}
		if err == nil {
			err = c.translate(d.socket, d.control)
		}
		return err
	})
}

// translate replaces the caller's descriptors in a control message with the broker's copies, so that none of the
// broker's own is sent.
func (c *call) translate(socket int, control []byte) error {
	for len(control) >= unix.SizeofCmsghdr {
		header, data, rest, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			return unix.EINVAL
		}
		for ; header.Level == unix.SOL_SOCKET && header.Type == unix.SCM_RIGHTS && len(data) >= 4; data = data[4:] {
			fd, err := c.take(int(int32(binary.NativeEndian.Uint32(data))))
			if err == nil {
				err = c.saveSent(socket, fd)
			}
			if err != nil && (!errors.Is(err, errNotLent) || len(c.unlent) > maxLent) { // One loan brings them all.
				return err
			}
			binary.NativeEndian.PutUint32(data, uint32(fd))
		}
		// The kernel lets a sender name only itself.
		// So the receiver sees the supervisor's id on each datagram that the broker sends: one with an address, and
		// any that kernelMaySend keeps from the kernel.
		credentials := header.Level == unix.SOL_SOCKET && header.Type == unix.SCM_CREDENTIALS && len(data) >= 4
		if credentials && int(binary.NativeEndian.Uint32(data)) == c.process(int(c.tid)) {
			binary.NativeEndian.PutUint32(data, uint32(c.self))
		}
		control = rest
	}
	if c.unlent != nil {
		return errNotLent
	}
	return nil
}

func (c *call) send(to address, flags int, fill func(*datagram) error) reply {
	switch {
	case len(to) == 0 && c.nr == unix.SYS_SENDTO: // whose length is in a register, and cannot change
		return reply{proceed: true}
	case len(to) == 0 || to.family() == unix.AF_NETLINK && c.nr != unix.SYS_SENDTO:
		return c.sendToPeer(to, flags, fill)
	}
	socket, err := c.take(c.int(0))
	if err != nil {
		return failed(err)
	}
	d := datagram{socket: socket, flags: flags | unix.MSG_NOSIGNAL}
	if d.to, err = c.reach(socket, to); err != nil {
		return failed(err)
	}
	if err := fill(&d); err != nil {
		return failed(err)
	}
	r := c.transmit(&d, unix.MSG_DONTWAIT)
	c.sockets.notePort(socket)
	mode, _ := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	waits := mode&unix.O_NONBLOCK == 0 && flags&unix.MSG_DONTWAIT == 0
	if r.err == unix.EAGAIN && waits { //nolint:errorlint // an errno
		return reply{later: func() reply { return c.transmit(&d, 0) }}
	}
	return r
}

func (c *call) transmit(d *datagram, flags int) (r reply) {
	c.asSender(func() { r = d.send(flags) })
	return r
}

func (d *datagram) send(flags int) reply {
	piece := unix.Iovec{Base: unsafe.SliceData(d.data), Len: uint64(len(d.data))}
	header := unix.Msghdr{
		Name: unsafe.SliceData(d.to), Namelen: uint32(len(d.to)), Iov: &piece, Iovlen: 1,
		Control: unsafe.SliceData(d.control), Controllen: uint64(len(d.control)),
	}
	n, _, errno := unix.Syscall(unix.SYS_SENDMSG, uintptr(d.socket),
		uintptr(unsafe.Pointer(&header)), uintptr(d.flags|flags))
	if errno != 0 {
		return failed(errno)
	}
	return reply{value: int64(n)}
}
