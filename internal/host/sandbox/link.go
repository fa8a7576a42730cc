package sandbox

import (
	"bufio"
	"encoding/gob"
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/broker"
	"ambit/internal/policy/effect"
)

// A message passes between ambit and a supervisor. It is encoded with gob, because JSON would damage a name that is
// not UTF-8.
type message struct {
	Files int  // so many descriptors come with it
	lost  bool // the receiver had no room for them

	// To the supervisor.
	Start   *start
	Signal  syscall.Signal
	Stop    bool
	Retire  bool // the link is about to close, and not because ambit has died
	Verdict *verdict
	State   []byte // replaces the running command's
	// Indexed answers a Part, with a Failure if it is not in the index. Checkpoint asks for a Summary.
	Indexed, Checkpoint bool

	// To ambit.
	Request  *request
	Activity effect.Activity
	Awaited  bool // the command waits until Activity is in the log; to the supervisor, it now is
	Door     bool
	Spool    bool   // it brings the pipe for bursts of activity
	Failure  string // the command could not be started
	Exited   bool   // its first process has, with Code
	Code     int
	Gone     bool // and so have all the others
	Spent    bool // the supervisor should not be used again

	Store, Part string // the command's first change waits until this part is in the turn's index
	Summary     []byte // a saved.Summary of that part
	Lasting     string // a device or a setting of the kernel that the command opens for writing

	// A supervisor beneath sudo is offered each command before its Start, and answers, perhaps with a Failure.
	Offer    *offer
	Resolved *resolved

	// About a shared terminal.
	Lead          leadOrder // to its leader
	Group         int       // the process group that is meant, or that has started
	NeedsTerminal bool      // the kernel has stopped the command for touching it
}

type start struct {
	Argv, Env    []string
	Dir          string
	Numbers      []int // that the command knows its descriptors by; one more descriptor is its folder
	Terminal     int   // the one that becomes its controlling terminal, or 0
	Shared       bool  // it stays in the supervisor's session, which has a shared terminal
	Foreground   bool  // and starts in the foreground there
	Features     broker.Features
	Rules, State []byte // no Rules: as before
	Scratch      string
	Temporary    string // to remove if ambit dies
	Proxy        string
	Undo         *UndoPlace // with the stores of the supervisor's user; nil if changes are not saved
	// LeavesOrphans lets ambit adopt what the command leaves behind: the supervisor that a keeper has started.
	LeavesOrphans bool

	// These are for a command beneath sudo.
	Program  string // the file to run, which Argv need not name
	Elevator string // as in effect.Access
	Ambit    int    // its process id, as it is not the supervisor's parent there
	Looks    bool   // beneath sudo, root may use the door for looks
}

type request struct {
	ID     int
	Access effect.Access
}

type verdict struct {
	ID      int
	Allowed bool
	State   []byte
}

// A link is one end of a pair of sockets: a stream for messages, and one for the descriptors that go with them.
type link struct {
	stream  *os.File
	passing int
	decoder *gob.Decoder

	mu      sync.Mutex
	encoder *gob.Encoder
	closed  bool
}

func newLink(stream, passing int) (*link, error) {
	syscall.CloseOnExec(stream)
	syscall.CloseOnExec(passing)
	if err := syscall.SetNonblock(stream, true); err != nil {
		return nil, err
	}
	l := &link{stream: os.NewFile(uintptr(stream), "supervisor link"), passing: passing}
	l.encoder, l.decoder = gob.NewEncoder(l.stream), gob.NewDecoder(bufio.NewReader(l.stream))
	return l, nil
}

// openLink returns a new link, and the other end's descriptors for a child to inherit.
func openLink() (*link, []*os.File, error) {
	stream, err := socketPair(syscall.SOCK_STREAM)
	if err != nil {
		return nil, nil, err
	}
	passing, err := socketPair(syscall.SOCK_DGRAM)
	if err != nil {
		return nil, nil, errors.Join(err, syscall.Close(stream[0]), syscall.Close(stream[1]))
	}
	theirs := []*os.File{os.NewFile(uintptr(stream[1]), "link"), os.NewFile(uintptr(passing[1]), "link")}
	l, err := newLink(stream[0], passing[0])
	if err != nil {
		closeAll(theirs)
	}
	return l, theirs, err
}

// socketPair returns two connected sockets that no child inherits.
func socketPair(kind int) ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, kind, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	return pair, err
}

func (l *link) send(m message, files ...*os.File) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return os.ErrClosed
	}
	m.Files = len(files)
	for batch := range slices.Chunk(files, filesAtOnce) {
		if err := sendFiles(l.passing, []byte{0}, batch); err != nil {
			return err
		}
	}
	return l.encoder.Encode(m)
}

func (l *link) receive() (m message, files []*os.File, err error) {
	if err := l.decoder.Decode(&m); err != nil {
		return m, nil, err
	}
	for left := m.Files; left > 0; left -= filesAtOnce {
		want := min(left, filesAtOnce)
		batch, err := receiveFiles(l.passing, want)
		files = append(files, batch...)
		m.lost = m.lost || err != nil || len(batch) != want
	}
	if m.lost {
		closeAll(files)
		files = nil
	}
	return m, files, nil
}

// hangUp tells the other end that this one is done. What the other end still sends can be received.
func (l *link) hangUp() {
	_ = l.send(message{Retire: true})
	l.closeWrite()
}

// closeWrite stops sending. To the other end, that looks the same as the death of this process.
func (l *link) closeWrite() { shutDown(l.stream) }

func shutDown(stream *os.File) {
	if conn, err := stream.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_WR) })
	}
}

// close may be called only by the goroutine that receives.
func (l *link) close() {
	_ = l.stream.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	_ = syscall.Close(l.passing)
}

func descriptorsOf(files []*os.File) []int {
	fds := make([]int, len(files))
	for i, f := range files {
		fds[i] = int(f.Fd())
	}
	return fds
}

func sendFiles(socket int, data []byte, files []*os.File) error {
	for rights := unix.UnixRights(descriptorsOf(files)...); ; {
		if err := unix.Sendmsg(socket, data, rights, nil, 0); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// filesAtOnce is a little below what the kernel lets one message carry.
const filesAtOnce = 250

// receiveFiles takes one byte, and the descriptors that come with it.
func receiveFiles(socket, most int) (files []*os.File, err error) {
	control := make([]byte, unix.CmsgSpace(4*most))
	size := 0
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, size, _, _, err = unix.Recvmsg(socket, make([]byte, 1), control, receiveFlags)
	}
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m)
		for _, fd := range fds {
			syscall.CloseOnExec(fd)
			files = append(files, os.NewFile(uintptr(fd), "passed descriptor"))
		}
	}
	return files, err
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
