package line

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// ReadSecret writes prompt to out, and reads from the terminal tty a line that is not shown. What was typed
// before the prompt or after the line is discarded, and the terminal is left as it was found.
func ReadSecret(ctx context.Context, tty *os.File, out io.Writer, prompt string) (string, error) {
	fd := int(tty.Fd())
	usual, err := unix.IoctlGetTermios(fd, getTermios)
	if err != nil {
		return "", err
	}
	masked := *usual
	masked.Lflag = masked.Lflag&^(unix.ECHO|unix.ECHONL) | unix.ICANON | unix.ISIG
	masked.Iflag |= unix.ICRNL
	if err := unix.IoctlSetTermios(fd, flushAndSetTermios, &masked); err != nil {
		return "", err
	}
	defer func() {
		_ = unix.IoctlSetTermios(fd, flushAndSetTermios, usual) // nothing more can be done for a terminal that is gone
		fmt.Fprintln(out)
	}()
	fmt.Fprint(out, prompt)

	var line []byte
	for buffer := make([]byte, 4096); ctx.Err() == nil; {
		// After Ctrl-Z and fg, the shell may have turned the echo back on.
		if now, err := unix.IoctlGetTermios(fd, getTermios); err == nil && now.Lflag&unix.ECHO != 0 {
			_ = unix.IoctlSetTermios(fd, flushAndSetTermios, &masked)
		}
		// tty may be blocking, and its mode is shared with other processes, so a deadline cannot end the read.
		var ready unix.FdSet
		ready.Set(fd)
		wait := unix.NsecToTimeval(int64(50 * time.Millisecond))
		n, err := unix.Select(fd+1, &ready, nil, nil, &wait)
		if err == nil && n > 0 {
			if n, err = unix.Read(fd, buffer); n == 0 {
				return "", io.EOF
			}
		}
		if err != nil && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.EAGAIN) {
			return "", err
		}
		line = append(line, buffer[:max(n, 0)]...)
		if secret, ended := bytes.CutSuffix(line, []byte("\n")); ended {
			return string(secret), nil
		}
	}
	if hasUnfinishedLine(fd, masked) {
		return "", halfTypedError{ctx.Err()}
	}
	return "", ctx.Err()
}

// A halfTypedError says that a read ended while somebody was typing a secret.
type halfTypedError struct{ error }

func (e halfTypedError) Unwrap() error { return e.error }

// hasUnfinishedLine turns off line editing, which makes such a line readable. The caller restores the mode.
func hasUnfinishedLine(fd int, mode unix.Termios) bool {
	mode.Lflag &^= unix.ICANON
	mode.Cc[unix.VMIN], mode.Cc[unix.VTIME] = 1, 0
	if unix.IoctlSetTermios(fd, setTermios, &mode) != nil {
		return false
	}
	var ready unix.FdSet
	ready.Set(fd)
	n, err := unix.Select(fd+1, &ready, nil, nil, &unix.Timeval{})
	return err == nil && n > 0
}
