package textfile

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
)

// ErrDamaged is the error of a packed file that cannot be unpacked to its end.
var ErrDamaged = errors.New("the packed file is cut short or damaged")

// Zipped reports whether name is that of a gzip file, as a rotated log's is.
func Zipped(name string) bool { return strings.HasSuffix(name, ".gz") }

// Content returns what the file r holds: unpacked, if its name is Zipped.
func Content(name string, r io.Reader) (io.Reader, error) {
	if !Zipped(name) {
		return r, nil
	}
	unpacked, err := gzip.NewReader(r)
	if err != nil {
		return nil, err
	}
	return unpacker{unpacked}, nil
}

type unpacker struct{ r io.Reader }

func (u unpacker) Read(p []byte) (int, error) {
	n, err := u.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(err)
	}
	return n, err
}

// damaged does not wrap its cause, because callers take io.ErrUnexpectedEOF for a file's normal end.
func damaged(cause error) error { return fmt.Errorf("%w: %s", ErrDamaged, cause.Error()) }
