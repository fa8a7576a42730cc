package sandbox

import (
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// An SSH is a run of the system's ssh for ambit itself. It is not confined, so no model may choose its arguments.
// It has no terminal, so it asks only through SSH_ASKPASS, and Ctrl-C does not reach it.
type SSH struct {
	// In and Out are its standard input and output. The caller closes them.
	In  io.WriteCloser
	Out io.ReadCloser

	ended chan struct{}
	code  int
}

// StartSSH starts ssh, which is killed when ctx ends. Its standard error goes to stderr until Wait returns.
func StartSSH(ctx context.Context, args, env []string, stderr io.Writer) (*SSH, error) {
	cmd := exec.CommandContext(ctx, "ssh", args...)
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = env, stderr, &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) } // its jumps too
	// A ControlPersist master keeps standard error open.
	cmd.WaitDelay = 200 * time.Millisecond
	out, theirs, err := os.Pipe()
	if err != nil {
		return nil, explainShortage(err)
	}
	defer theirs.Close()
	cmd.Stdout = theirs
	in, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = out.Close()
		return nil, explainShortage(err)
	}
	s := &SSH{In: in, Out: out, ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The exit code tells all.
		s.code = cmd.ProcessState.ExitCode()
		close(s.ended)
	}()
	return s, nil
}

// Wait returns ssh's exit code, which is 255 if ssh itself failed, and -1 if it was killed.
func (s *SSH) Wait() int {
	<-s.ended
	return s.code
}

// OpenSelf opens the running binary, even if its file has since been replaced.
func OpenSelf() (*os.File, error) { return os.Open(self()) }

// RunsPackageManager reports whether any of the Runner's commands is running a package manager now.
func (r *Runner) RunsPackageManager() bool {
	var processes []*Process
	r.mu.Lock()
	for _, s := range r.supervisors {
		if s.process != nil {
			processes = append(processes, s.process)
		}
	}
	r.mu.Unlock()
	for _, p := range processes {
		if p.PackageManager() != "" {
			return true
		}
	}
	return false
}
