// Package shim is the binary's stand-in for sudo and similar programs. It has ambit's door run the real one.
// It also has the keeper, which the real one runs in the command's place.
//
// A request is one byte with some descriptors, a length, and fields with NULs between them. The shim's has its three
// standard descriptors, its folder and argv. Then it sends a byte for each signal.
// The door answers with the exit code, in one byte, and any complaint.
//
// Initialising the binary's other packages takes several times as long as all that these two do, so they run from this
// package's init. Go comes to that early only while the package imports nothing that needs unicode or reflect, which
// rules out fmt, strings and nearly all else.
package shim

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

const (
	// DoorPath names no file. A command that opens it gets a socket to ambit's door.
	DoorPath = "/dev/ambit-door"
	// MaxRequestSize is in bytes of arguments. It is the kernel's usual limit.
	MaxRequestSize = 2 << 20
)

// ErrLongRequest refuses a request of more than MaxRequestSize.
var ErrLongRequest = errors.New("the arguments are longer than the door's limit of 2 MiB")

func init() { //nolint:gochecknoinits // See the package's comment.
	if Is(os.Args) {
		os.Exit(Run(os.Args)) //nolint:forbidigo // This is the shim's main.
	}
	if IsKeeper(os.Args) {
		if conn := joinWaiting(ReadInvitation(os.Args[2])); conn != nil {
			os.Exit(Keep(conn)) //nolint:forbidigo // And this is the keeper's.
		}
	}
}

// Doors are the programs that ambit runs outside the sandbox on a command's behalf.
func Doors() []string { return []string{"sudo", "doas", "su", "runuser", "pkexec"} }

// Forwarded are the signals that pass through the door.
func Forwarded() []syscall.Signal {
	return []syscall.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM,
	}
}

// Is reports whether the binary was called by the name of sudo or a similar program.
func Is(args []string) bool { return len(args) > 0 && slices.Contains(Doors(), base(args[0])) }

func base(path string) string {
	start := len(path)
	for start > 0 && path[start-1] != '/' {
		start--
	}
	return path[start:]
}

// Run has ambit run args outside the sandbox, and returns the exit code.
func Run(args []string) int {
	name := base(args[0])
	conn, err := knock(append([]string{name}, args[1:]...))
	code := 1
	if err == nil {
		code, err = await(conn)
	}
	if err != nil {
		_, _ = os.Stderr.WriteString(name + ": " + err.Error() + "\n")
	}
	return code
}

// await passes signals on until the answer comes, and returns its exit code and its complaint.
func await(conn *os.File) (int, error) {
	// This starts threads, so it waits until ambit is at work. If a signal comes first, ambit stops the command.
	signals := make(chan os.Signal, 8)
	for _, sig := range Forwarded() {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(signals, sig)
		}
	}
	replies := make(chan []byte)
	go func() {
		reply, _ := io.ReadAll(conn) // a signal that the door left unread ends this with an error
		replies <- reply
	}()
	for last := syscall.Signal(0); ; {
		select {
		case sig := <-signals:
			last, _ = sig.(syscall.Signal)
			_, _ = conn.Write([]byte{byte(last)}) // if the door has closed, its reply says why
		case reply := <-replies:
			if len(reply) == 0 {
				return 1, errors.New("ambit's door closed before the command ended")
			} else if len(reply) > 1 {
				return int(reply[0]), errors.New(string(reply[1:]))
			}
			if int(reply[0]) == 128+int(last) {
				dieOf(last)
			}
			return int(reply[0]), nil
		}
	}
}

func knock(argv []string) (*os.File, error) {
	dir, err := syscall.Getwd()
	if err != nil {
		return nil, errors.New("cannot tell the current folder: " + err.Error())
	}
	fd, err := syscall.Open(DoorPath, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if errors.Is(err, syscall.ENOENT) {
		return nil, errors.New("this is ambit's stand-in, which works only in a command that ambit runs; " +
			"call the real program by its path")
	} else if err != nil {
		return nil, errors.New("cannot open ambit's door: " + err.Error())
	}
	conn := os.NewFile(uintptr(fd), "door")
	switch err := Send(conn, []int{0, 1, 2}, append([]string{dir}, argv...)); {
	case errors.Is(err, ErrLongRequest):
		return nil, err
	case err != nil && !errors.Is(err, syscall.EPIPE): // a door that has closed has left its reason
		return nil, errors.New("cannot reach ambit's door: " + err.Error())
	}
	return conn, nil
}

// Send sends a request, which has at least one field.
func Send(conn *os.File, descriptors []int, fields []string) (err error) {
	text := []byte(fields[0])
	for _, field := range fields[1:] {
		text = append(append(text, 0), field...)
	}
	size := len(text)
	if size > MaxRequestSize {
		return ErrLongRequest
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Sendmsg(int(conn.Fd()), []byte{0}, syscall.UnixRights(descriptors...), nil, 0)
	}
	if err == nil {
		_, err = conn.Write(append([]byte{byte(size >> 24), byte(size >> 16), byte(size >> 8), byte(size)}, text...))
	}
	return err
}

// dieOf ends the shim with the signal that ended the command, because a shell leaves a loop only if its child died of
// the interrupt. It skips the other signals, on which Go would dump its stacks or do nothing.
func dieOf(sig syscall.Signal) {
	if sig == syscall.SIGHUP || sig == syscall.SIGINT || sig == syscall.SIGTERM {
		signal.Reset(sig)
		_ = syscall.Kill(os.Getpid(), sig)
		time.Sleep(time.Second) // another thread may be the one to take it
	}
}
