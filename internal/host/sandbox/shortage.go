package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
)

// Go aborts when it cannot make a thread, and a command can take all that the host allows.
// So ambit and its supervisors make their threads before a command starts. Go keeps those that are idle.
const (
	supervisorThreads = 20
	// startingTasks is the least that a supervisor and a shell need.
	startingTasks = 12
)

func ambitThreads() int { return runtime.GOMAXPROCS(0) + 14 }

// explainShortage adds to an error what has run out, and what to do about it.
func explainShortage(err error) error {
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return fmt.Errorf("the limit on processes is reached (%w); "+
			"end some, or raise `ulimit -u` or the service's TasksMax", err)
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return fmt.Errorf("%w; stop some background jobs, or raise `ulimit -n` or fs.file-max", err)
	case errors.Is(err, syscall.ENOMEM):
		return fmt.Errorf("%w; end a program to free some", err)
	}
	return err
}

// commandScore makes a command the kernel's first choice when memory runs out.
const commandScore = "1000"

// An oomScore is the supervisor's own oom_score_adj. The supervisor raises it while it forks, so that every process of
// the command inherits the high score. ambit opens the file, because a supervisor may be forbidden to. If there is no
// file, the score stays as it is.
type oomScore struct {
	file  *os.File
	usual []byte
}

func newOOMScore(sent []*os.File) oomScore {
	if len(sent) == 0 {
		return oomScore{}
	}
	usual, _ := io.ReadAll(sent[0])
	return oomScore{sent[0], usual}
}

func (s oomScore) raise()   { _, _ = s.file.WriteString(commandScore) }
func (s oomScore) restore() { _, _ = s.file.Write(s.usual) }
