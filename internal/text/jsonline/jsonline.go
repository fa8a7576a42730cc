// Package jsonline carries one JSON value on each line of a stream, with a limit on the length of a line.
package jsonline

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

// ErrTooLarge says that a message is over the limit. If it was to be sent, nothing was written.
var ErrTooLarge = errors.New("a message between ambit's processes is too large")

// A Stream is both directions of a connection. Any goroutine may send, and one receives.
type Stream struct {
	limit   int
	lines   *bufio.Scanner
	out     io.Writer
	sending sync.Mutex
}

// New returns a stream whose lines are shorter than limit bytes.
func New(in io.Reader, out io.Writer, limit int) *Stream {
	s := &Stream{limit: limit, lines: bufio.NewScanner(in), out: out}
	s.lines.Buffer(nil, limit)
	return s
}

// Send is Encode and then WriteLine.
func (s *Stream) Send(message any) error {
	line, err := s.Encode(message)
	if err != nil {
		return err
	}
	return s.WriteLine(line)
}

// Encode returns the line for message, without its end.
func (s *Stream) Encode(message any) ([]byte, error) {
	line, err := json.Marshal(message)
	if err == nil && len(line) >= s.limit {
		return nil, s.tooLarge()
	}
	return line, err
}

// WriteLine writes line and its end, with no other line in between.
func (s *Stream) WriteLine(line []byte) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	_, err := s.out.Write(append(line, '\n'))
	return err
}

// Receive decodes the next line into message. At the end of the stream it returns io.EOF.
func (s *Stream) Receive(message any) error {
	line, err := s.ReadLine()
	if err != nil {
		return err
	}
	return json.Unmarshal(line, message)
}

// ReadLine returns the next line, which is valid until the next read.
func (s *Stream) ReadLine() ([]byte, error) {
	if s.lines.Scan() {
		return s.lines.Bytes(), nil
	}
	switch err := s.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, s.tooLarge()
	case err != nil:
		return nil, err
	}
	return nil, io.EOF
}

func (s *Stream) tooLarge() error { return fmt.Errorf("%w: over %d MB", ErrTooLarge, s.limit>>20) }
