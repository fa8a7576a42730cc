package socktable

import (
	"encoding/binary"
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// diag speaks sock_diag(7).
type diag struct {
	socket  int
	buffer  []byte            // is nil while there is no socket
	lacking map[Protocol]bool // Each further try would have the kernel look for the module again.
}

func (d *diag) close() {
	if d.buffer != nil {
		_ = unix.Close(d.socket)
		d.buffer = nil
	}
}

func (d *diag) receivers(p Protocol, port uint16) (sockets []uint64, err error) {
	// These are offsets in inet_diag_req_v2 and in inet_diag_msg.
	const requestSize, wantedStates, wantedPort, foundPort, foundInode = 56, 4, 8, 4, 68
	if d.lacking[p] {
		return nil, errors.ErrUnsupported
	}
	states := ^uint32(0)
	if p == TCP {
		states = 1 << unix.BPF_TCP_LISTEN
	}
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		request := [requestSize]byte{family, byte(p)}
		binary.NativeEndian.PutUint32(request[wantedStates:], states)
		binary.BigEndian.PutUint16(request[wantedPort:], port)
		err := d.ask(request[:], unix.NLM_F_DUMP, func(found []byte) {
			if binary.BigEndian.Uint16(found[foundPort:]) == port {
				sockets = append(sockets, uint64(binary.NativeEndian.Uint32(found[foundInode:])))
			}
		})
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EPROTONOSUPPORT) {
			d.lacking = map[Protocol]bool{TCP: d.lacking[TCP] || p == TCP, UDP: d.lacking[UDP] || p == UDP}
		}
		if err != nil {
			return nil, err
		}
	}
	return sockets, nil
}

func (d *diag) peer(socket uint64) (peer uint64, err error) {
	// These are offsets in unix_diag_req, and in a unix_diag_msg with its attributes.
	const requestSize, wantedInode, wantedFacts, cookie, attributes = 24, 8, 12, 16, 16
	const showPeer, peerAttribute, anyCookie = 4, 2, ^uint64(0)
	request := [requestSize]byte{unix.AF_UNIX}
	binary.NativeEndian.PutUint32(request[wantedInode:], uint32(socket))
	binary.NativeEndian.PutUint32(request[wantedFacts:], showPeer)
	binary.NativeEndian.PutUint64(request[cookie:], anyCookie)
	err = d.ask(request[:], 0, func(found []byte) {
		// The peer is the only attribute that was asked for, so it comes before those that are always sent.
		if first := found[attributes:]; len(first) >= 8 && binary.NativeEndian.Uint16(first[2:]) == peerAttribute {
			peer = uint64(binary.NativeEndian.Uint32(first[4:]))
		}
	})
	return peer, err
}

func (d *diag) boundName(file File) (name string) {
	// These are offsets in unix_diag_req, and in a unix_diag_msg with its attributes.
	const requestSize, wantedStates, wantedFacts, attributes = 24, 4, 12, 16
	const showNameAndFile, nameAttribute, fileAttribute, minorBits = 3, 0, 1, 20
	order := binary.NativeEndian
	request := [requestSize]byte{unix.AF_UNIX}
	order.PutUint32(request[wantedStates:], 1<<unix.BPF_TCP_LISTEN)
	order.PutUint32(request[wantedFacts:], showNameAndFile)
	_ = d.ask(request[:], unix.NLM_F_DUMP, func(found []byte) {
		var bound []byte // The name comes before the file.
		for rest := found[attributes:]; len(rest) >= unix.SizeofRtAttr; {
			size, kind := int(order.Uint16(rest)), order.Uint16(rest[2:])
			value := rest[unix.SizeofRtAttr:size]
			switch {
			case kind == nameAttribute:
				bound = value
			case kind == fileAttribute && order.Uint32(value) == file.Inode &&
				order.Uint32(value[4:]) == file.Major<<minorBits|file.Minor:
				name = unix.ByteSliceToString(bound)
			}
			rest = rest[min((size+3)&^3, len(rest)):]
		}
	})
	return name
}

func (d *diag) ask(request []byte, flags uint16, visit func(found []byte)) (err error) {
	if d.buffer == nil {
		d.socket, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
		if err != nil {
			return err
		}
		// The kernel fits a dump's pieces to the reader's buffer, from 8 KB up.
		d.buffer = make([]byte, 8<<10)
	}
	message := make([]byte, unix.NLMSG_HDRLEN, unix.NLMSG_HDRLEN+len(request))
	binary.NativeEndian.PutUint32(message, uint32(cap(message)))
	binary.NativeEndian.PutUint16(message[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(message[6:], unix.NLM_F_REQUEST|flags)
	_, err = unix.Write(d.socket, append(message, request...))
	for done := false; err == nil && !done; {
		done, err = d.receive(visit)
		done = done || flags&unix.NLM_F_DUMP == 0
	}
	if err != nil {
		d.close() // The rest of this answer must not pass for the next one.
	}
	return err
}

// receive never waits, because the kernel has already written each piece of an answer during the previous call.
func (d *diag) receive(visit func(found []byte)) (done bool, err error) {
	n, _, err := unix.Recvfrom(d.socket, d.buffer, unix.MSG_DONTWAIT|unix.MSG_TRUNC)
	if err != nil {
		return false, err
	}
	if n > len(d.buffer) {
		return false, unix.EMSGSIZE
	}
	messages, err := syscall.ParseNetlinkMessage(d.buffer[:n])
	for _, m := range messages {
		if m.Header.Type == unix.SOCK_DIAG_BY_FAMILY {
			visit(m.Data)
			continue
		}
		// Both the end of a dump and an error begin with a negative errno, or 0.
		if code := int32(binary.NativeEndian.Uint32(m.Data)); code != 0 {
			return true, unix.Errno(-code)
		}
		return true, nil
	}
	return false, err
}
