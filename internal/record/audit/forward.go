package audit

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"
)

const (
	maxForwardedBody = 7 << 10 // with its header, within the 8 KiB that rsyslog takes by default
	forwardTimeout   = time.Second
	forwardPause     = 5 * time.Second // after a failure, so that a stuck daemon does not slow each step
)

// A Forwarder sends each record to the host's log daemon, where ambit's user cannot rewrite it.
type Forwarder struct {
	Journald bool // its native protocol; otherwise syslog's
	Bodies   bool // as they are stored, so sealed ones stay sealed
	Dial     func() (net.Conn, error)
	Failed   func(error) // called once when records begin to be lost; it must not block

	mu      sync.Mutex
	conn    net.Conn
	retryAt time.Time // zero while all is well
}

// send passes on lines of the chain, or lines that wait in a spare folder.
func (f *Forwarder) send(lines []byte, waiting bool) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for text := range bytes.Lines(lines) {
		if time.Now().Before(f.retryAt) {
			return
		}
		l, err := parseLine(text)
		if err == nil {
			err = f.deliver(f.message(l, waiting))
		}
		if err == nil {
			f.retryAt = time.Time{}
			continue
		}
		if f.retryAt.IsZero() {
			f.Failed(fmt.Errorf("audit records from number %d on are not reaching the system log: %w", l.Seq, err))
		}
		f.retryAt = time.Now().Add(forwardPause)
	}
}

func (f *Forwarder) deliver(message []byte) (err error) {
	fresh := f.conn == nil
	if fresh {
		if f.conn, err = f.Dial(); err != nil {
			f.conn = nil
			return err
		}
	}
	err = f.conn.SetWriteDeadline(time.Now().Add(forwardTimeout))
	if err == nil {
		_, err = f.conn.Write(message)
	}
	if err != nil {
		f.conn.Close()
		if f.conn = nil; !fresh && !errors.Is(err, os.ErrDeadlineExceeded) { // the daemon may have restarted
			return f.deliver(message)
		}
	}
	return err
}

func (f *Forwarder) message(l line, waiting bool) []byte {
	head := Head{l.Seq, l.Hash}
	text := fmt.Appendf(nil, "audit head=%s time=%s prev=%s bodyHash=%s",
		head, l.Time.Format(timeLayout), l.Prev, l.BodyHash)
	if waiting { // it has no number yet, so the head is that of the chain
		head.Hash = l.Prev
		text = fmt.Appendf(nil, "audit waiting head=%s time=%s bodyHash=%s",
			head, l.Time.Format(timeLayout), l.BodyHash)
	}
	switch {
	case !f.Bodies:
	case len(l.body) > maxForwardedBody:
		text = fmt.Appendf(text, " bodyOmitted=%d", len(l.body))
	default:
		text = append(append(text, " body="...), l.body...)
	}
	if f.Journald { // JSON has no raw line feed, so the simple form of a field is enough
		return fmt.Appendf(nil,
			"MESSAGE=%s\nPRIORITY=6\nSYSLOG_FACILITY=10\nSYSLOG_IDENTIFIER=ambit\nAMBIT_HEAD=%s\n", text, head)
	}
	const authprivInfo = 10<<3 | 6
	return fmt.Appendf(nil, "<%d>%s ambit[%d]: %s\n", authprivInfo,
		l.Time.Local().Format(time.Stamp), os.Getpid(), text)
}

func (f *Forwarder) close() {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.conn != nil {
		f.conn.Close()
		f.conn = nil
	}
}
