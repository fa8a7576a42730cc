package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"ambit/internal/host/sandbox/sudoers"
	"ambit/internal/text/printable"
)

// ErrNoSudo says that sudoers does not let this user run ambit's binary as root.
var ErrNoSudo = errors.New("sudo does not let this user read and change any file as root")

// helperBinary is the running binary, by a name that no command can point at another program.
func helperBinary() string { return fmt.Sprintf("/proc/%d/exe", os.Getpid()) }

// CheckRootHelper fails unless sudo would run StartRootHelper's program. If sudo tells that only after a password,
// m is asked for one.
func (r *Runner) CheckRootHelper(ctx context.Context, m Monitor) error {
	if _, err := os.Stat(helperBinary()); err != nil || systemProgram("sudo") == "" {
		return ErrNoSudo
	}
	listing, err := r.Sudoers(ctx, m)
	if errors.Is(err, ErrSudoNeedsPassword) {
		if r.isStrangerToSudo(ctx, m) {
			return ErrNoSudo
		}
		if _, err = r.AskSudoers(ctx, m); err == nil {
			listing, err = r.Sudoers(ctx, m)
		}
	}
	if err != nil {
		return err
	}
	// An exception for a program that does the helper's job holds for the helper too.
	binary, _ := os.Executable()
	programs := []string{helperBinary(), binary, "cat", "tee", "sudoedit"}
	if !listing.Grant(sudoers.Use{User: "root", Programs: programs}).Any {
		return ErrNoSudo
	}
	return nil
}

// isStrangerToSudo reports a user whom sudoers does not name. Unlike `sudo -l`, `sudo -v` says so with no password.
func (r *Runner) isStrangerToSudo(ctx context.Context, m Monitor) bool {
	if r.strangerToSudo.Load() {
		return true
	}
	s, err := r.startSudo(ctx, m, nil, "-n", "-v")
	if err == nil {
		err = s.Close()
	}
	stranger := err != nil &&
		(strings.Contains(err.Error(), "may not run") || strings.Contains(err.Error(), "not in the"))
	r.strangerToSudo.Store(stranger)
	return stranger
}

// StartRootHelper has sudo run this binary as root with args. The stream is its input and output. Closing it waits for
// the helper, and returns what sudo or the helper complained of. When ctx ends, the helper is stopped.
func (r *Runner) StartRootHelper(ctx context.Context, m Monitor, args ...string) (io.ReadWriteCloser, error) {
	return r.startSudo(ctx, m, nil, slices.Concat([]string{"-u", "root", "--", helperBinary()}, args)...)
}

// StartHelperAs is StartRootHelper for the user with that id.
func (r *Runner) StartHelperAs(ctx context.Context, m Monitor, uid int, args ...string) (io.ReadWriteCloser, error) {
	if uid == 0 {
		return r.StartRootHelper(ctx, m, args...)
	}
	var file *os.File
	binary := installedBinary()
	if binary == "" { // Only root may follow helperBinary, so it comes as the one stream that the helper can spare.
		var err error
		if file, err = openBinary(); err != nil {
			return nil, err
		}
		defer file.Close()
		binary = "/proc/self/fd/2"
	}
	return r.startSudo(ctx, m, file, slices.Concat([]string{"-u", fmt.Sprint("#", uid), "--", binary}, args)...)
}

// A sudoStream is the standard streams of a running sudo.
type sudoStream struct {
	io.Reader
	io.Writer
	finish func() error
}

func (s sudoStream) Close() error { return s.finish() }

// startSudo gives sudo asStderr, if that is set, in place of a pipe for its complaints.
func (r *Runner) startSudo(
	ctx context.Context, m Monitor, asStderr *os.File, args ...string,
) (io.ReadWriteCloser, error) {
	var complaint strings.Builder
	stderr, complained, err := pipeTo(&complaint)
	if err != nil {
		return nil, err
	}
	stdin, input, inputErr := os.Pipe()
	output, stdout, outputErr := os.Pipe()
	defer stdout.Close()
	release := func() {
		closeAll([]*os.File{input, stdin, output}) // Until now stdin stays open here, so that no write raises SIGPIPE.
		complained()
	}
	var p *Process
	if err = explainShortage(errors.Join(inputErr, outputErr)); err == nil {
		p, err = r.startOutside(Command{
			Argv: append([]string{systemProgram("sudo")}, args...), Dir: "/", Env: []string{"LC_MESSAGES=C"},
			Stdio: [3]*os.File{stdin, stdout, cmp.Or(asStderr, stderr)},
		}, m)
	}
	if err != nil {
		release()
		return nil, err
	}
	keep := context.AfterFunc(ctx, p.Stop)
	go func() {
		<-p.Exited()
		_ = input.Close() // so that a write does not wait for ever
	}()
	return sudoStream{output, input, func() error {
		_ = input.Close()
		code, err := p.Wait()
		keep()
		p.Stop()
		release()
		if err == nil && code != 0 {
			text := strings.Join(strings.Fields(complaint.String()), " ")
			err = fmt.Errorf("sudo exited with %d: %s", code, printable.Line(text[:min(len(text), maxFailureSize)]))
		}
		return err
	}}, nil
}
