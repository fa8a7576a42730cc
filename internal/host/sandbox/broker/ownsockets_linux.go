package broker

import (
	"bytes"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/socktable"
)

const (
	recentSockets  = 64   // are remembered even if they are closed
	maxClosedPorts = 4096 // A command may try a port that it has closed, and expect to be refused by the kernel.
)

type port struct {
	address  netip.AddrPort
	protocol socktable.Protocol
}

// A socketRecord is what the broker knows of one of the command's sockets.
type socketRecord struct {
	closed    bool   // is set when the record is dropped, for the tables that still point to it
	receives  bool   // The command, and nobody else, receives at its address.
	reachable string // the address at which a unix socket would listen to others, or ""
	fence     *fence
	peerRecord
}

// ownSockets knows the command's sockets, and forgets those that it has closed. Holding a socket would keep it open,
// so each is put in an epoll set, from which the kernel removes it when its last descriptor is closed anywhere.
type ownSockets struct {
	records map[uint64]*socketRecord // by inode number
	watch   int                      // the epoll set, or -1
	watched []uint64                 // oldest first
	sweepAt int

	ports     map[port]*socketRecord
	receivers map[uint16]uint64 // the UDP socket that last had each port
	abstract  map[abstractName]uint64
	files     map[inode]socketFile
	recorded  map[string]bool // addresses that the gate has allowed, and so has put in the log
	table     socktable.Table

	sharedTables bool // Two of the command's processes may have one table of descriptors.
}

// An abstractName can be bound once for each type of socket.
type abstractName struct {
	bytes string
	kind  int
}

func newOwnSockets() ownSockets {
	return ownSockets{
		records: map[uint64]*socketRecord{}, watch: -1, sweepAt: 2 * recentSockets,
		ports: map[port]*socketRecord{}, receivers: map[uint16]uint64{}, abstract: map[abstractName]uint64{},
		files: map[inode]socketFile{}, recorded: map[string]bool{},
	}
}

func (o *ownSockets) close() {
	closeFD(o.watch)
	o.table.Close()
	for _, f := range o.files {
		closeFD(f.pin)
	}
}

// socketID is a socket's inode number. It is 0 for any other file, whose number could be a socket's too.
func socketID(fd int) uint64 {
	if kindOf(fd) == 0 {
		return 0
	}
	return inodeAt(fd).number
}

// find returns a socket's record, or nil.
func (o *ownSockets) find(socket int) *socketRecord { return o.records[socketID(socket)] }

// record returns a socket's record, which it makes if there is none.
func (o *ownSockets) record(socket int) *socketRecord {
	if len(o.watched) >= o.sweepAt {
		o.sweep()
	}
	if o.watch < 0 {
		o.watch, _ = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	}
	id := socketID(socket)
	if id == 0 {
		return &socketRecord{}
	}
	err := unix.EpollCtl(o.watch, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{Events: unix.EPOLLONESHOT})
	if o.records[id] == nil {
		o.records[id] = &socketRecord{}
		// A socket that cannot be watched is never forgotten, because forgetting an open socket would lift its fence.
		if err == nil {
			o.watched = append(o.watched, id)
		}
	}
	return o.records[id]
}

// stillOpen lists the epoll set.
func (o *ownSockets) stillOpen() (map[uint64]bool, error) {
	info, err := os.ReadFile("/proc/" + infoOf("self", o.watch))
	if err != nil {
		return nil, err
	}
	open := map[uint64]bool{}
	for line := range bytes.Lines(info) {
		if !bytes.HasPrefix(line, []byte("tfd:")) {
			continue
		}
		_, rest, _ := bytes.Cut(line, []byte(" ino:"))
		digits, _, _ := bytes.Cut(rest, []byte(" "))
		id, err := strconv.ParseUint(string(digits), 16, 64)
		if err != nil {
			return nil, err
		}
		open[id] = true
	}
	return open, nil
}

// sweep forgets closed sockets. It runs again once there are as many new sockets as it had entries to keep.
func (o *ownSockets) sweep() {
	defer func() { o.sweepAt = 2*len(o.watched) + len(o.files) }()
	open, err := o.stillOpen()
	if err != nil {
		return
	}
	for _, id := range o.watched[len(o.watched)-recentSockets:] {
		open[id] = true
	}
	o.watched = slices.DeleteFunc(o.watched, func(id uint64) bool {
		if !open[id] {
			o.records[id].closed = true
			delete(o.records, id)
		}
		return !open[id]
	})
	maps.DeleteFunc(o.abstract, func(_ abstractName, id uint64) bool { return o.records[id] == nil })
	maps.DeleteFunc(o.receivers, func(_ uint16, id uint64) bool { return o.records[id] == nil })
	if len(o.ports) > maxClosedPorts+2*len(o.records) {
		maps.DeleteFunc(o.ports, func(_ port, r *socketRecord) bool { return r.closed })
	}
	o.sweepFiles()
}

// notePort remembers a port on which the command, and nobody else, receives.
func (o *ownSockets) notePort(socket int) {
	local, ok := localAddress(socket)
	if !ok || local.Port() == 0 {
		return
	}
	set := func(name int) bool { return option(socket, unix.SOL_SOCKET, name) != 0 }
	protocol := socktable.Protocol(option(socket, unix.SOL_SOCKET, unix.SO_PROTOCOL))
	listens := protocol == socktable.TCP && set(unix.SO_ACCEPTCONN)
	alone := protocol == socktable.UDP && !set(unix.SO_REUSEADDR)
	if !listens && !alone || set(unix.SO_REUSEPORT) || set(unix.SO_BINDTOIFINDEX) {
		return
	}
	r := o.record(socket)
	r.receives, o.ports[port{local, protocol}] = true, r
	if protocol == socktable.UDP {
		o.receivers[local.Port()] = socketID(socket)
	}
	if local.Addr() == netip.IPv6Unspecified() && option(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY) == 0 {
		o.ports[port{netip.AddrPortFrom(netip.IPv4Unspecified(), local.Port()), protocol}] = r
	}
}

// hasPort reports whether the command has bound a loopback port, and nobody else has since.
func (o *ownSockets) hasPort(p port) bool {
	anywhere := netip.IPv6Unspecified()
	if p.address.Addr().Is4() {
		anywhere = netip.IPv4Unspecified()
	}
	wildcard := port{netip.AddrPortFrom(anywhere, p.address.Port()), p.protocol}
	if !p.address.Addr().IsLoopback() || o.ports[p] == nil && o.ports[wildcard] == nil {
		return false
	}
	return o.allOwn(o.table.Receivers(p.protocol, p.address.Port()))
}

// atAbstract returns the command's socket that has had a name, or nil if there is none or another has the name now.
func (o *ownSockets) atAbstract(name abstractName, spelled string) *socketRecord {
	id, bound := o.abstract[name]
	if !bound {
		return nil
	}
	// A socket keeps its name for as long as it is open.
	if _, err := o.table.Peer(id); err != nil && !o.allOwn(socktable.Named(spelled)) {
		return nil
	}
	return o.records[id]
}

func (o *ownSockets) allOwn(sockets []uint64, err error) bool {
	stranger := func(id uint64) bool { return o.records[id] == nil || !o.records[id].receives }
	return err == nil && !slices.ContainsFunc(sockets, stranger)
}
