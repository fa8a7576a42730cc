package sandbox

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"ambit/internal/host/files/private"
)

// watchedVariable gives a supervisor a folder to watch, in place of commands to run.
const watchedVariable = "AMBIT_WATCHED"

// WatchMemory starts a process that clears ambit's folder in memory if ambit is killed. Call stop at a normal end.
func WatchMemory(dir string) (stop func(), err error) {
	cmd := &exec.Cmd{
		Path: self(), Args: []string{supervisorName}, Dir: "/", Env: []string{watchedVariable + "=" + dir},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	// Nothing is written to the pipe. It closes when ambit ends.
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}, nil
}

func clearAfterAmbit(dir string) error {
	signal.Ignore(syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT) // A service manager sends these to every process.
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	private.ClearMemory(dir)
	return nil
}
