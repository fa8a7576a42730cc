package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A SessionProcess is a second run of the binary, in which an interactive session can outlive its terminal.
// It has this process's folder and environment, and no controlling terminal.
type SessionProcess struct {
	Conn net.Conn

	ended  chan struct{}
	report string // how it ended, with what it wrote as it crashed
}

// IsSession reports whether StartSession started this run of the binary.
func IsSession(args []string) bool { return len(args) == 1 && args[0] == sessionName }

// StartSession returns once the new process has hidden its memory, so that keys can be sent to it.
// It fails rather than take the last of the room that commands need.
func StartSession() (*SessionProcess, error) {
	if need := ambitThreads() + 3*startingTasks; roomForTasks(need) < need {
		return nil, explainShortage(syscall.EAGAIN)
	}
	pair, err := socketPair(syscall.SOCK_STREAM)
	if err != nil {
		return nil, explainShortage(err)
	}
	theirs := os.NewFile(uintptr(pair[1]), "terminal")
	defer theirs.Close()
	conn, err := connOf(pair[0])
	if err != nil {
		return nil, explainShortage(err)
	}
	var crash bytes.Buffer
	cmd := &exec.Cmd{
		Path: self(), Args: []string{sessionName}, ExtraFiles: []*os.File{theirs}, Stderr: &crash,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(explainShortage(err), conn.Close())
	}
	_ = theirs.Close() // The read below must end if the process does.
	p := &SessionProcess{Conn: conn, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		p.report = fmt.Sprint(cmd.Wait(), "\n", crash.String())
	}()
	if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil {
		return nil, errors.Join(errors.New("its process ended as it started"), conn.Close())
	}
	return p, nil
}

// AwaitEnd waits a moment for a process that is known to be ending. It returns how it ended, or "" if it has not.
func (p *SessionProcess) AwaitEnd() string {
	select {
	case <-p.ended:
		return p.report
	case <-time.After(time.Second):
		return ""
	}
}

// AcceptSession is the first step of the process that StartSession has started. It returns the terminal's connection.
func AcceptSession() (net.Conn, error) {
	_ = os.WriteFile("/proc/self/comm", []byte(sessionName), 0) // Otherwise ps calls it "exe".
	if err := HideMemory(); err != nil {
		return nil, err
	}
	conn, err := connOf(3)
	if err == nil {
		_, err = conn.Write([]byte{0})
	}
	return conn, err
}

// connOf takes over a socket's descriptor.
func connOf(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "session")
	defer file.Close()
	return net.FileConn(file)
}
