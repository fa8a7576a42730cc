package broker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

const pageSize = 4096 // or a divisor of it, which serves as well

// copied is a string from the caller's memory.
type copied struct {
	address uint64
	text    string
}

func (c *call) transfer(trap uintptr, address uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	return c.inspect(func() error {
		local := unix.Iovec{Base: &data[0], Len: uint64(len(data))}
		remote := unix.RemoteIovec{Base: uintptr(address), Len: len(data)}
		n, _, errno := unix.Syscall6(trap, uintptr(c.tid), uintptr(unsafe.Pointer(&local)),
			1, uintptr(unsafe.Pointer(&remote)), 1, 0)
		switch {
		case errno == unix.EPERM:
			return unix.EACCES
		case errno != 0 || int(n) != len(data):
			return unix.EFAULT
		}
		return nil
	})
}

func (c *call) read(address uint64, into []byte) error {
	return c.transfer(unix.SYS_PROCESS_VM_READV, address, into)
}

func (c *call) bytes(address, size, limit uint64) ([]byte, error) {
	if size > limit {
		return nil, unix.EINVAL
	}
	data := make([]byte, size)
	return data, c.read(address, data)
}

// words reads n 64-bit words.
func (c *call) words(address uint64, n int) ([]uint64, error) {
	data := make([]byte, 8*n)
	words := make([]uint64, n)
	err := c.read(address, data)
	for i := range words {
		words[i] = binary.NativeEndian.Uint64(data[8*i:])
	}
	return words, err
}

// string reads a path, or another string that is no longer than one.
func (c *call) string(address uint64) (string, error) {
	text, err := c.terminated(address, unix.PathMax)
	if err == nil && !c.Features.KillableWait {
		c.strings = append(c.strings, copied{address, text})
	}
	return text, err
}

// terminated reads a string that ends in NUL. No single read crosses the end of a page, because the next page may not
// be mapped.
func (c *call) terminated(address uint64, limit int) (string, error) {
	var text []byte
	for step := uint64(256); len(text) < limit; step = pageSize {
		chunk := c.buffer[:min(step, pageSize-address%pageSize)]
		if err := c.read(address, chunk); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(chunk, 0); end >= 0 && len(text)+end < limit {
			if text == nil {
				return string(chunk[:end]), nil
			}
			return string(append(text, chunk[:end]...)), nil
		}
		text, address = append(text, chunk...), address+uint64(len(chunk))
	}
	return "", unix.ENAMETOOLONG
}

// argv reads an exec's arguments.
func (c *call) argv(address uint64) ([]string, error) {
	const maxArgument, maxTotal = 128 << 10, 8 << 20 // the kernel takes less
	var argv []string
	for total := 0; address != 0; {
		pointers, err := c.words(address, int(max(1, min(64, (pageSize-address%pageSize)/8))))
		if err != nil {
			return nil, err
		}
		for _, pointer := range pointers {
			if pointer == 0 {
				return argv, nil
			}
			word, err := c.terminated(pointer, maxArgument)
			if total += len(word) + 9; errors.Is(err, unix.ENAMETOOLONG) || total > maxTotal {
				return nil, unix.E2BIG
			} else if err != nil {
				return nil, err
			}
			argv = append(argv, word)
		}
		address += 8 * uint64(len(pointers))
	}
	return argv, nil
}
