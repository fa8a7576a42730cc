package broker

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"io"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const maxRequest = 8 << 10 // four times the longest that a lookup needs

// A purpose is what a request to a name service is for.
type purpose int

const (
	otherPurpose   purpose = iota // it is judged as a connection to the daemon
	accountLookup                 // of users, groups, netgroups or the names of ports
	clientFallback                // the C library does the work itself if the daemon hangs up
)

type nameRequest struct {
	data     []byte
	purpose  purpose
	unframed bool // the rest of the stream belongs to it
}

type requestReader func(*bufio.Reader) (nameRequest, error)

// nameServiceAt returns the reader for the daemon that has this socket, or nil.
func nameServiceAt(socket string) requestReader {
	switch strings.TrimPrefix(socket, "/var") {
	case "/run/nscd/socket":
		return readNSCD
	case "/lib/sss/pipes/nss":
		return readSSSD
	case "/run/nslcd/socket":
		return readNSLCD
	case "/run/samba/winbindd/pipe":
		return readWinbind
	}
	if isUserDB(socket) {
		return readUserDB
	}
	return nil
}

func isUserDB(socket string) bool { return path.Dir(socket) == "/run/systemd/userdb" }

// readFrame reads a request that starts with words, of which size makes its whole length.
func readFrame(r *bufio.Reader, words int, size func(header []uint32) int) (data []byte, header []uint32, err error) {
	start, err := r.Peek(4 * words)
	if err != nil {
		return nil, nil, err
	}
	for i := range words {
		header = append(header, binary.NativeEndian.Uint32(start[4*i:]))
	}
	n := size(header)
	if n < len(start) || n > maxRequest {
		return nil, nil, unix.EMSGSIZE
	}
	data = make([]byte, n)
	_, err = io.ReadFull(r, data)
	return data, header, err
}

func lookupIf(account bool) purpose {
	if account {
		return accountLookup
	}
	return otherPurpose
}

// readNSCD reads a version, a type, a key's length and the key.
func readNSCD(r *bufio.Reader) (nameRequest, error) {
	data, header, err := readFrame(r, 3, func(h []uint32) int { return 12 + int(h[2]) })
	if err != nil {
		return nameRequest{}, err
	}
	request := nameRequest{data: data}
	switch header[1] {
	case 0, 1, 2, 3, 15, 16, 17, 19, 20: // users, groups, a user's groups, ports and netgroups
		request.purpose = accountLookup
	case 4, 5, 6, 7, 14: // hosts, which the caller then seeks in /etc/hosts and at the resolver, where it is judged
		request.purpose = clientFallback
	case 11, 12, 13, 18, 21: // a descriptor of a whole cache
		request.purpose = clientFallback
	}
	return request, nil
}

// readSSSD reads a length, a command, two spare words and a body.
func readSSSD(r *bufio.Reader) (nameRequest, error) {
	data, header, err := readFrame(r, 4, func(h []uint32) int { return int(h[0]) })
	if err != nil {
		return nameRequest{}, err
	}
	const version, users, groups, netgroups, ports, windowsIDs, subordinateIDs = 0, 1, 2, 6, 0xa, 0x11, 0x13
	switch header[1] >> 4 {
	case version, users, groups, netgroups, ports, windowsIDs, subordinateIDs:
		return nameRequest{data: data, purpose: accountLookup}, nil
	}
	return nameRequest{data: data}, nil
}

// readNSLCD reads a version and an action, in network order. The daemon takes one request on a connection.
func readNSLCD(r *bufio.Reader) (nameRequest, error) {
	data := make([]byte, 8)
	if _, err := io.ReadFull(r, data); err != nil {
		return nameRequest{}, err
	}
	const groups, netgroups, users, protocols, ports = 4, 6, 8, 9, 0xb
	switch binary.BigEndian.Uint16(data[4:]) {
	case groups, netgroups, users, protocols, ports:
		return nameRequest{data, accountLookup, true}, nil
	}
	return nameRequest{data, otherPurpose, true}, nil
}

// readWinbind reads a structure that starts with its length and a command, and ends with the length of what follows.
func readWinbind(r *bufio.Reader) (nameRequest, error) {
	data, header, err := readFrame(r, 2, func(h []uint32) int { return int(h[0]) })
	if err != nil {
		return nameRequest{}, err
	}
	const lastLookup = 12 // WINBINDD_GETGRENT
	more := binary.NativeEndian.Uint32(data[len(data)-8:]) != 0
	return nameRequest{data, lookupIf(header[1] <= lastLookup && !more), more}, nil
}

// readUserDB reads a Varlink call. Some of systemd's sockets offer other interfaces beside the user database.
func readUserDB(r *bufio.Reader) (nameRequest, error) {
	text, err := r.ReadSlice(0)
	if err != nil {
		return nameRequest{}, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text[:len(text)-1], &fields); err != nil {
		return nameRequest{}, err
	}
	var method string
	if err := json.Unmarshal(fields["method"], &method); err != nil {
		return nameRequest{}, err
	}
	data, err := json.Marshal(fields) // so that the daemon cannot find a second method in it
	account := strings.HasPrefix(method, "io.systemd.UserDatabase.")
	return nameRequest{data: append(data, 0), purpose: lookupIf(account)}, err
}
