package sandbox

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/policy/effect"
)

const (
	spoolRoom  = 32 << 10 // well within a pipe
	spoolEntry = 512      // the most that every system writes to a pipe in one piece
)

// A spool carries a burst of entries to ambit without waking it for each, which would cost more than the changes do.
// It is a pipe that ambit empties whenever a message comes, so what is in it outlives the supervisor.
type spool struct {
	pipe   *os.File
	unread int // bytes since the last message
	nudge  *time.Timer
}

// put reports whether it has taken the activity, which is one program or one changed file.
func (s *spool) put(l *link, a effect.Activity) bool {
	entry := "p" + strings.Join(a.Programs, "")
	if len(a.Changed) > 0 {
		entry = "c" + a.Changed[0]
	}
	if len(entry) >= spoolEntry || s.unread+len(entry) >= spoolRoom || s.pipe == nil && !s.open(l) {
		return false
	}
	if s.unread == 0 {
		s.nudge.Reset(reportEvery / 10)
	}
	s.unread += len(entry) + 1
	_, err := s.pipe.WriteString(entry + "\x00")
	return err == nil
}

func (s *spool) open(l *link) bool {
	reader, writer, err := os.Pipe()
	if err != nil {
		return false
	}
	defer reader.Close()
	if l.send(message{Spool: true}, reader) != nil {
		_ = writer.Close()
		return false
	}
	s.pipe, s.nudge = writer, time.AfterFunc(time.Hour, func() { _ = l.send(message{}) })
	return true
}

func (s *spool) close() {
	if s.pipe != nil {
		s.nudge.Stop()
		_ = s.pipe.Close()
		*s = spool{}
	}
}

// drain returns what is in ambit's end of a spool.
func drain(pipe *os.File) (a effect.Activity) {
	fd := int(pipe.Fd())
	if unix.SetNonblock(fd, true) != nil {
		return a
	}
	var text []byte
	buffer := make([]byte, spoolRoom)
	for n, _ := unix.Read(fd, buffer); n > 0; n, _ = unix.Read(fd, buffer) {
		text = append(text, buffer[:n]...)
	}
	for entry := range strings.SplitSeq(string(text), "\x00") {
		if name, changed := strings.CutPrefix(entry, "c"); changed {
			a.Changed = append(a.Changed, name)
		} else if entry != "" {
			a.Programs = append(a.Programs, entry[1:])
		}
	}
	return a
}
