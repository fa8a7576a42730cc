package broker

import (
	"golang.org/x/sys/unix"
)

// A socketFile is the file to which one of the command's sockets was bound. Once it is removed, another's socket can
// get the same inode number. A file handle tells the two apart. On a file system that has no handles, a pin
// keeps the number from passing on.
type socketFile struct {
	socket *socketRecord
	path   string
	handle string
	pin    int // or -1
}

// handleOf returns "" on a file system that has no handles.
func handleOf(fd int) string {
	handle, _, err := unix.NameToHandleAt(fd, "", unix.AT_EMPTY_PATH)
	if err != nil {
		return ""
	}
	return string(handle.Bytes())
}

// addFile notes the file that a bind has just made at t.
func (o *ownSockets) addFile(socket int, t *target) {
	pin, err := unix.Openat(t.dir, t.name, pinned|unix.O_NOFOLLOW, 0)
	if err != nil {
		return
	}
	id := inodeAt(pin)
	f := socketFile{socket: o.record(socket), path: t.path.Real, handle: handleOf(pin), pin: pin}
	if f.handle != "" {
		closeFD(pin)
		f.pin = -1
	}
	if earlier, ok := o.files[id]; ok {
		closeFD(earlier.pin)
	}
	o.files[id] = f
}

// atFile returns the command's socket that was bound to t, or nil.
func (o *ownSockets) atFile(t *target) *socketRecord {
	f, ok := o.files[inodeOf(&t.stat)]
	if !ok || f.pin < 0 && f.handle != handleOf(t.fd) {
		return nil
	}
	return f.socket
}

// sweepFiles forgets the file of a closed socket if it holds a descriptor, or is no longer where it was made.
func (o *ownSockets) sweepFiles() {
	for id, f := range o.files {
		if !f.socket.closed {
			continue
		}
		if now, _, ok := identify(unix.AT_FDCWD, f.path); f.pin >= 0 || !ok || now != id {
			closeFD(f.pin)
			delete(o.files, id)
		}
	}
}
