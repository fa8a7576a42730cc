package line

import "golang.org/x/sys/unix"

const getTermios, setTermios, flushAndSetTermios = unix.TIOCGETA, unix.TIOCSETA, unix.TIOCSETAF
