package safefile

import (
	"io"
	"math"
)

// A Source is a file that another process has open.
type Source interface {
	io.ReaderAt
	io.Closer
}

type proxy struct {
	*io.SectionReader
	io.Closer
}

// Proxy returns a File that reads from source, which claims to have that size.
func Proxy(source Source, size int64) *File {
	f := &File{fd: -1, proxy: &proxy{io.NewSectionReader(source, 0, math.MaxInt64), source}}
	f.stat.Size = size
	return f
}
