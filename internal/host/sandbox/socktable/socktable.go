// Package socktable asks the kernel which sockets there are. A socket is known by the number of its inode.
//
// The kernel's sock_diag interface answers in microseconds, but it is a module that a host may lack.
// The tables in /proc/net are always there, and take about a millisecond.
package socktable

import (
	"bufio"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// A Protocol is TCP or UDP.
type Protocol uint8

// The protocols that have ports.
const (
	TCP Protocol = syscall.IPPROTO_TCP
	UDP Protocol = syscall.IPPROTO_UDP
)

// A Table is for one goroutine at a time. The zero Table is ready for use, and must be closed.
type Table struct{ diag diag }

// Close releases the Table's descriptor, if it has one.
func (t *Table) Close() { t.diag.close() }

// Receivers returns the sockets that listen on a TCP port or are bound to a UDP port, at any address.
func (t *Table) Receivers(p Protocol, port uint16) ([]uint64, error) {
	if sockets, err := t.diag.receivers(p, port); err == nil {
		return sockets, nil
	}
	return listedReceivers(p, port)
}

// These are columns of /proc/net/tcp and its kin.
const ownerColumn, inodeColumn = 7, 9

// Owners returns the ids of the users who listen on a TCP port, at any address.
func Owners(port uint16) ([]uint64, error) { return listed(TCP, port, ownerColumn) }

func listedReceivers(p Protocol, port uint16) ([]uint64, error) { return listed(p, port, inodeColumn) }

// listed returns one column of each socket that receives on a port.
func listed(p Protocol, port uint16, column int) (values []uint64, err error) {
	const local, state, listening = 1, 3, "0A"
	table, suffix := "tcp", fmt.Sprintf(":%04X", port)
	if p == UDP {
		table = "udp"
	}
	visit := func(row []string) (more bool) {
		if len(row) <= inodeColumn || p == TCP && row[state] != listening { // Listeners come first.
			return false
		}
		if strings.HasSuffix(row[local], suffix) {
			values = append(values, number(row[column]))
		}
		return true
	}
	if err := eachRow(table, visit); err != nil {
		return nil, err
	}
	if err := eachRow(table+"6", visit); err != nil && !os.IsNotExist(err) { // A host may have no IPv6.
		return nil, err
	}
	return values, nil
}

// Named returns the unix sockets that are bound to an abstract name, which is spelled with "@" for each NUL.
func Named(name string) (sockets []uint64, err error) {
	const state, inode, connected = 5, 6, "03"
	name = strings.Join(strings.Fields(name), " ")
	err = eachRow("unix", func(row []string) bool {
		// A listener's connections carry its name too, whether it has accepted them or not. They are left out.
		bound := len(row) > inode && row[state] != connected && row[inode] != "0"
		if bound && strings.Join(row[inode+1:], " ") == name {
			sockets = append(sockets, number(row[inode]))
		}
		return true
	})
	return sockets, err
}

// Peer returns the other end of a unix socket, or 0 if that has no open descriptor.
// It fails if the socket itself is closed, and on a host without sock_diag.
func (t *Table) Peer(socket uint64) (uint64, error) { return t.diag.peer(socket) }

// A File is the file of a unix socket, as the kernel's table has it.
type File struct{ Major, Minor, Inode uint32 }

// BoundName returns the name with which the listener at a file was bound, or "" if that cannot be told.
func (t *Table) BoundName(file File) string { return t.diag.boundName(file) }

// number returns 0, which is no socket's, for a field that is not a number.
func number(field string) uint64 {
	n, _ := strconv.ParseUint(field, 10, 64)
	return n
}

func eachRow(table string, visit func(row []string) (more bool)) error {
	f, err := os.Open("/proc/net/" + table)
	if err != nil {
		return err
	}
	defer f.Close()
	rows := bufio.NewScanner(f)
	rows.Scan() // The first is the heading.
	for rows.Scan() {
		if !visit(strings.Fields(rows.Text())) {
			break
		}
	}
	return rows.Err()
}
