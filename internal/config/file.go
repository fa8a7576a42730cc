package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ambit/internal/host/files/fspath"
)

// The limits on config files.
const (
	MaxFileBytes  = 4 << 20
	maxTotalBytes = 32 << 20 // all files, and all that placeholders stand for
	maxDepth      = 64
	maxValues     = 250_000 // in one file
	maxFiles      = 1000
	maxEntries    = 100_000 // folder entries searched for agents, and again for instructions
	maxName       = 200     // bytes of a permission's name
	maxErrors     = 20
)

var errNotRegular = errors.New("not a regular file")

// ReadFile reads a regular file of bounded size. It never waits on a FIFO or a device.
func ReadFile(path string) ([]byte, error) {
	info, err := fspath.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		if null, err := os.Stat(os.DevNull); err == nil && os.SameFile(info, null) {
			return nil, nil
		}
		return nil, errNotRegular
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err = f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errNotRegular
	}
	data := bytes.NewBuffer(make([]byte, 0, min(info.Size(), MaxFileBytes)+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(f, MaxFileBytes+1)); err != nil {
		return nil, err
	}
	if data.Len() > MaxFileBytes {
		return nil, fmt.Errorf("larger than the limit of %d MiB", MaxFileBytes>>20)
	}
	return data.Bytes(), nil
}

// Unreadable is the *Error for a file that could not be read.
func Unreadable(path string, err error) error {
	return errorAt(path, 0, "cannot be read: %v", cause(err))
}

// cause leaves out the path, which the caller names.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Absent reports whether err says that there is no such file.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// toText gives UTF-8 with no byte-order mark, and "\n" as the only line end.
func toText(name string, data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil, errorAt(name, 0, "is not UTF-8 text, nor UTF-16 with a byte-order mark; save it as UTF-8")
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), nil
}
