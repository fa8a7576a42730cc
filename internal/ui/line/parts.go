package line

import (
	"unicode"

	"golang.org/x/sys/unix"

	"ambit/internal/session/question"
)

// columns is the terminal's width. It goes through SyscallConn, because Fd could make reads ignore their deadline.
func (t *Terminal) columns() int {
	columns := 80
	if raw, err := t.tty.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if size, err := unix.IoctlGetWinsize(int(fd), unix.TIOCGWINSZ); err == nil && size.Col > 0 {
				columns = int(size.Col)
			}
		})
	}
	return columns
}

// cutInParts cuts styled text so that no part fills more than question.PartRows rows. Each part ends a line.
// It takes every character at its widest, so a part may be shorter.
func cutInParts(text string, columns int) (parts []string) {
	start, rows, column, styling := 0, 0, 0, false
	for i, r := range text {
		if styling || r == '\x1b' {
			styling = r != 'm'
			continue
		}
		width := 1
		switch {
		case r == '\n':
			width = 0
		case r == '\t':
			width = 8
		case r > unicode.MaxASCII:
			width = 2
		}
		if column += width; column > columns {
			rows, column = rows+1, width
		}
		if rows >= question.PartRows {
			parts, start, rows = append(parts, text[start:i]+"\n"), i, 0
		}
		if r != '\n' {
			continue
		}
		if rows, column = rows+1, 0; rows >= question.PartRows && i+1 < len(text) {
			parts, start, rows = append(parts, text[start:i+1]), i+1, 0
		}
	}
	return append(parts, text[start:])
}
