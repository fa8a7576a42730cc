//go:build linux

package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/landlock"
)

// login gives a command its user's home folder and variables. Its arguments are the user and the command.
const login = `user=$1; shift
exec setpriv --reuid "$user" --regid "$(id -g "$user")" --init-groups --reset-env \
  sh -c 'cd 2>/dev/null || cd /; exec env LANG=C.UTF-8 "$@"' login "$@"`

// join moves a process to the cgroup that its first argument names, and takes from it what the server may not have.
// The nsenter above it stays outside: if both were killed, nobody might reap the process, and the server could not end.
const join = `echo 0 >"/sys/fs/cgroup/$0/cgroup.procs" && umask 022 &&
exec nsenter --target 1 --cgroup setpriv --bounding-set ` + dropped + ` "$@"`

// Command returns a command that runs in the server as user, from that user's home folder, in a fresh environment.
// Words such as NAME=value before the program set variables. When ctx ends, all that the command started is killed.
func (s *Server) Command(ctx context.Context, user string, argv ...string) *exec.Cmd {
	cgroup, err := os.MkdirTemp(s.cgroup, "command-")
	enter := []string{
		"--target", strconv.Itoa(s.init.Process.Pid), "--mount", "--uts", "--ipc", "--net", "--pid",
		"sh", "-c", join, filepath.Base(cgroup), "sh", "-c", login, "login", user,
	}
	cmd := exec.CommandContext(ctx, "nsenter", append(enter, argv...)...)
	cmd.Env = []string{rootPath}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from this process's terminal
	cmd.WaitDelay = 5 * time.Second                      // for a process left behind with the output still open
	cmd.Cancel = func() error {
		if os.Remove(cgroup) == nil {
			return nil // the command had not joined it, and now cannot
		}
		return os.WriteFile(filepath.Join(cgroup, "cgroup.kill"), []byte("1"), 0)
	}
	select {
	case <-s.ended: // its pid may be another process's by now
		cmd.Err = errors.New("the server has stopped")
	default:
		cmd.Err = errors.Join(cmd.Err, err)
	}
	return cmd
}

// Run runs a bash script as root, and returns what it printed. The first command that fails ends it.
// Each of env has the form NAME=value.
func (s *Server) Run(ctx context.Context, script string, env ...string) (string, error) {
	argv := slices.Concat(env, []string{"bash", "-euc", script})
	cmd := s.Command(ctx, "root", argv...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return stdout.String(), fmt.Errorf("%w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.String(), nil
}

// Install copies the program at path on this machine to /usr/local/bin/name in the server.
func (s *Server) Install(ctx context.Context, path, name string) error {
	program, err := os.Open(path)
	if err != nil {
		return err
	}
	defer program.Close()
	cmd := s.Command(ctx, "root", "sh", "-c", `cat >"$0" && chmod 755 "$0"`, "/usr/local/bin/"+name)
	cmd.Stdin = program
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("installing %s: %w: %s", path, err, out)
	}
	return nil
}

// Files opens the server's file system, which no link can lead out of. The caller closes it.
func (s *Server) Files() (*os.Root, error) { return os.OpenRoot(s.proc("root")) }

// Mount makes a folder of this machine appear at an existing folder of the server, which so gets a real disk.
func (s *Server) Mount(folder, at string) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, folder, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return fmt.Errorf("taking hold of %s: %w", folder, err)
	}
	defer unix.Close(tree)
	// A copy of a shared mount would pass the server's mounts on to this machine.
	private := &unix.MountAttr{Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, private); err != nil {
		return err
	}
	inside, err := os.Open(s.proc("ns/mnt"))
	if err != nil {
		return err
	}
	defer inside.Close()
	return landlock.OnSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		if err := unix.Setns(int(inside.Fd()), unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("entering the server's mounts: %w", err)
		}
		return unix.MoveMount(tree, "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH)
	})
}

// Listen listens on a TCP address of the server's loopback, such as 127.0.0.1:8080. The caller closes the listener.
// It belongs to this process, so nothing in the server can see or end its owner.
func (s *Server) Listen(address string) (net.Listener, error) {
	inside, err := os.Open(s.proc("ns/net"))
	if err != nil {
		return nil, err
	}
	defer inside.Close()

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	outside, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	defer outside.Close()
	if err := unix.Setns(int(inside.Fd()), unix.CLONE_NEWNET); err != nil {
		return nil, fmt.Errorf("entering the server's network: %w", err)
	}
	listener, err := net.Listen("tcp4", address)
	if err := unix.Setns(int(outside.Fd()), unix.CLONE_NEWNET); err != nil {
		panic(fmt.Sprintf("a thread is stuck in the server's network: %v", err))
	}
	return listener, err
}

// StartOnTerminal starts a Command on a terminal of the server's own, and returns the terminal's other end.
// The caller waits for the command and closes the terminal.
func (s *Server) StartOnTerminal(ctx context.Context, user string, argv ...string) (*exec.Cmd, *os.File, error) {
	files, err := s.Files()
	if err != nil {
		return nil, nil, err
	}
	defer files.Close()
	// The descriptor does not block, so that a read can have a deadline.
	terminal, err := files.OpenFile("dev/pts/ptmx", os.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	tty, err := openPeer(files, terminal)
	if err != nil {
		return nil, nil, errors.Join(err, terminal.Close())
	}
	defer tty.Close()
	const own = `chown "$0" "$(tty)" && exec setsid --ctty sh -c "$@"`
	cmd := s.Command(ctx, "root", append([]string{"sh", "-c", own, user, login, "login", user}, argv...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	if err := cmd.Start(); err != nil {
		return nil, nil, errors.Join(err, terminal.Close())
	}
	return cmd, terminal, nil
}

// openPeer opens the side of a new terminal that a program uses.
func openPeer(files *os.Root, terminal *os.File) (*os.File, error) {
	raw, err := terminal.SyscallConn()
	if err != nil {
		return nil, err
	}
	var number uint32
	var failure error
	err = raw.Control(func(fd uintptr) {
		number, failure = unix.IoctlGetUint32(int(fd), unix.TIOCGPTN)
		failure = errors.Join(failure,
			unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0),
			unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 160}))
	})
	if err := errors.Join(err, failure); err != nil {
		return nil, err
	}
	return files.OpenFile(fmt.Sprintf("dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
}
