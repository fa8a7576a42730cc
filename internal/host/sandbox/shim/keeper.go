package shim

import (
	"os"
	"slices"
	"syscall"
)

// A keeper is the binary when sudo runs it in a command's place. It tells ambit what sudo has given it, and vouches for
// the command to a supervisor. Then it waits like the shim: it passes signals on, and ends as the command does.
//
// Its greeting is a request with its standard streams and, if it can enter that, its folder. The fields are listed
// below. If the invitation names a waiting supervisor, the keeper greets from init, and one byte tells it that this
// supervisor will do. Otherwise it goes on to main, and greets from there to be told how to start one.

const (
	// KeeperFlag is a keeper's first argument, and an invitation is its second. The rest is the command, which is there
	// only for sudo's log.
	KeeperFlag = "--supervise"
	// SocketPrefix begins the abstract names of the sockets that a keeper connects to. No command may reach one.
	SocketPrefix = "@ambit-keeper-"
)

// The fields of a greeting.
const (
	GreetingToken       = iota
	GreetingVouched     // the waiting supervisor's socket, or nothing if the keeper can start one
	GreetingParent      // its process id
	GreetingInheritance // what a child of the keeper would inherit
	GreetingEnv         // and all that follow
)

// IsKeeper reports whether sudo has run the binary in a command's place.
func IsKeeper(args []string) bool { return len(args) > 2 && args[1] == KeeperFlag }

// An Invitation is how a keeper finds ambit, as sudo closes every extra descriptor. It comes from ambit through sudo,
// so no command can have chosen it.
type Invitation struct {
	Ambit         string // its process id
	Socket, Token string
	Waiting       string // the socket of a waiting supervisor, if there is one
}

func (i Invitation) String() string {
	return i.Ambit + "," + i.Socket + "," + i.Token + "," + i.Waiting
}

// ReadInvitation leaves empty the parts that the text lacks.
func ReadInvitation(text string) (i Invitation) {
	for _, part := range []*string{&i.Ambit, &i.Socket, &i.Token, &i.Waiting} {
		*part, text = cut(text, ',')
	}
	return i
}

// joinWaiting returns the connection to ambit if a waiting supervisor is to run the command, and otherwise nil.
func joinWaiting(i Invitation) *os.File {
	if i.Waiting == "" {
		return nil
	}
	voucher, err := Vouch(i.Waiting)
	if err != nil {
		return nil
	}
	conn, err := Greet(i)
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	if err != nil { // The next try reports it.
		_, _ = conn.Close(), syscall.Close(voucher) // One sudo is good for only one command.
		return nil
	}
	return conn
}

// Vouch leaves a voucher at a supervisor's socket. It is good until its descriptor is closed.
func Vouch(socket string) (fd int, err error) { return connect(socket, true) }

// Keep waits for the command's end, and returns its exit code.
func Keep(conn *os.File) int {
	code, _ := await(conn) // With no answer, ambit has gone, or says itself why it gave up.
	return code
}

func connect(socket string, atOnce bool) (int, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return -1, err
	}
	syscall.CloseOnExec(fd)
	if err := syscall.SetNonblock(fd, atOnce); err != nil {
		return -1, err
	}
	return fd, syscall.Connect(fd, &syscall.SockaddrUnix{Name: SocketPrefix + socket})
}

// cut and decimal stand in for strings and strconv, which this package may not import.
func cut(text string, separator byte) (before, after string) {
	for i := range len(text) {
		if text[i] == separator {
			return text[:i], text[i+1:]
		}
	}
	return text, ""
}

func decimal(n uint64) string {
	digits := []byte{'0' + byte(n%10)}
	for n /= 10; n > 0; n /= 10 {
		digits = slices.Insert(digits, 0, '0'+byte(n%10))
	}
	return string(digits)
}
