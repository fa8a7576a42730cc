package broker

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// The kernel names as a unix socket's peer the process that called connect or listen, which is mostly the supervisor.
// A peerRecord has what the broker needs to name the command's process in its place.
//
// Some peers still see the supervisor's id, though with the right user and group. A server outside the command always
// does. A client outside it does if the server had several threads when it called listen. The command's own server does
// if several processes have connected, and this one has closed its end or the host lacks unix_diag.
type peerRecord struct {
	process int // for which the broker has called connect or listen
	// A client has the process of the listener that it reached, if that is the command's own.
	server int
	// A listener has its name, which what it accepts shares, and the one process that has connected to it.
	name   string
	client int
}

const severalClients = -1

// noteCaller records who is connecting to one of the command's own listeners. Call it before the connect, because the
// listener may accept at once.
func (c *call) noteCaller(socket int, listener *socketRecord) {
	if listener == nil || listener.name == "" {
		return
	}
	if _, err := unix.Getpeername(socket); err == nil {
		return // The connect will fail, and the socket keeps its peer.
	}
	r := c.sockets.record(socket)
	r.process, r.server = c.process(int(c.tid)), listener.process
	if listener.client == 0 {
		listener.client = r.process
	} else if listener.client != r.process {
		listener.client = severalClients
	}
}

// peerProcess returns the command's process at the other end of a socket, or 0 if that cannot be told.
func (o *ownSockets) peerProcess(socket int) int {
	if r := o.find(socket); r != nil {
		if r.name != "" { // The kernel gives a listener as its own peer.
			return r.process
		}
		return r.server
	}
	if peer, _ := o.table.Peer(socketID(socket)); peer != 0 {
		if r := o.records[peer]; r != nil {
			return r.process
		}
		return 0
	}
	// The client has closed its end, so it is known only if no other process has called at that name.
	name, _ := localName(socket)
	client := 0
	for _, r := range o.records {
		if r.name != name || r.client == 0 {
			continue
		}
		if client != 0 && client != r.client {
			return 0
		}
		client = r.client
	}
	return max(client, 0)
}

// peerOption answers SO_PEERCRED and SO_PEERPIDFD where the kernel would name the supervisor.
// They change nothing, so any other case is left to the kernel.
func (c *call) peerOption() reply {
	socket, err := c.take(c.int(0))
	if err != nil {
		return reply{proceed: true}
	}
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || int(peer.Pid) != c.self {
		return reply{proceed: true}
	}
	if peer.Pid = int32(c.sockets.peerProcess(socket)); peer.Pid == 0 {
		return reply{proceed: true}
	}
	if c.int(2) == unix.SO_PEERPIDFD {
		// The number may be another process's by now. As before Linux 6.5, programs then ask for SO_PEERCRED.
		return failed(unix.ENOPROTOOPT)
	}
	room, err := c.bytes(c.args[4], 4, 4)
	if err != nil {
		return failed(err)
	}
	size := min(int32(binary.NativeEndian.Uint32(room)), unix.SizeofUcred)
	if size < 0 {
		return failed(unix.EINVAL)
	}
	value, _ := binary.Append(nil, binary.NativeEndian, peer)
	if err := c.transfer(unix.SYS_PROCESS_VM_WRITEV, c.args[3], value[:size]); err != nil {
		return failed(err)
	}
	binary.NativeEndian.PutUint32(room, uint32(size))
	return reply{err: c.transfer(unix.SYS_PROCESS_VM_WRITEV, c.args[4], room)}
}

// noteSharing handles a clone that makes two processes share one table of descriptors.
func (c *call) noteSharing() reply {
	c.sockets.sharedTables = true
	return reply{proceed: true}
}

// aloneWithDescriptors reports whether nothing can replace one of the caller's descriptors while it waits.
func (c *call) aloneWithDescriptors() bool {
	var threads unix.Stat_t // This folder has two links, and one more for each thread.
	err := c.inspect(func() error { return unix.Fstatat(c.proc, c.entry("task"), &threads, 0) })
	return err == nil && threads.Nlink == 3 && !c.sockets.sharedTables
}
