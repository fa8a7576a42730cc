package sandbox

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/shim"
)

// An invitation is ambit's side of a shim.Invitation. Each side checks who the other is.
type invitation struct {
	shim.Invitation
	listener *os.File
}

const greetingWait = 5 * time.Second

func newInvitation() (*invitation, error) {
	listener, name, err := listenForKeepers()
	if err != nil {
		return nil, explainShortage(err)
	}
	text := shim.Invitation{Ambit: strconv.Itoa(os.Getpid()), Socket: name, Token: rand.Text()}
	return &invitation{text, listener}, nil
}

// listenForKeepers returns a socket with no file, which every broker refuses to commands.
func listenForKeepers() (socket *os.File, name string, err error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, "", err
	}
	name = rand.Text()
	err = unix.Bind(fd, &unix.SockaddrUnix{Name: shim.SocketPrefix + name})
	if err = errors.Join(err, unix.Listen(fd, 16)); err != nil {
		return nil, "", errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "socket for keepers"), name, nil
}

func (i *invitation) close() { _ = i.listener.Close() }

// await returns the keeper that descends from a supervisor. It fails once i is closed.
func (i *invitation) await(supervisor int) (*keeper, error) {
	raw, err := i.listener.SyscallConn()
	for err == nil {
		var conn int
		var failure error
		err = raw.Read(func(fd uintptr) bool {
			conn, _, failure = unix.Accept4(int(fd), unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
			return !errors.Is(failure, unix.EAGAIN) && !errors.Is(failure, unix.ECONNABORTED)
		})
		if err = errors.Join(err, failure); err != nil {
			break
		}
		peer, unknown := unix.GetsockoptUcred(conn, unix.SOL_SOCKET, unix.SO_PEERCRED)
		k := &keeper{conn: os.NewFile(uintptr(conn), "keeper")}
		if unknown == nil && descends(int(peer.Pid), supervisor) && i.isGreetedBy(k) {
			k.user = int(peer.Uid)
			return k, nil
		}
		k.close()
	}
	return nil, err
}

func descends(pid, ancestor int) bool {
	for pid > 1 && pid != ancestor {
		parent, err := parentOf("/proc/" + strconv.Itoa(pid))
		if err != nil {
			// A host may hide other users' processes. Then it hides the token in their arguments too.
			return errors.Is(unix.Kill(pid, 0), unix.EPERM)
		}
		pid = parent
	}
	return pid == ancestor
}

func (i *invitation) isGreetedBy(k *keeper) bool {
	err := k.conn.SetReadDeadline(time.Now().Add(greetingWait))
	if err == nil {
		k.files, k.fields, err = readRequest(k.conn, 3)
	}
	return errors.Join(err, k.conn.SetReadDeadline(time.Time{})) == nil &&
		len(k.fields) >= shim.GreetingEnv && k.fields[shim.GreetingToken] == i.Token
}

// installedBinary returns the path of the running binary if every user can run it and only root can change it, or "".
func installedBinary() string {
	binary, _ := os.Executable()
	running, runningErr := os.Stat(self())
	if found, err := os.Lstat(binary); err != nil || runningErr != nil || !os.SameFile(found, running) {
		return ""
	}
	for name := binary; name != "/"; name = filepath.Dir(name) {
		info, err := os.Lstat(name)
		if err != nil || info.Sys().(*syscall.Stat_t).Uid != 0 || info.Mode()&0o001 == 0 ||
			info.Mode()&0o022 != 0 && info.Mode()&os.ModeSticky == 0 {
			return ""
		}
	}
	return binary
}

// openBinary returns a descriptor through which every user can run the running binary, wherever its file is.
func openBinary() (*os.File, error) {
	binary, err := os.Open(self())
	if err != nil {
		return nil, err
	}
	if info, err := binary.Stat(); err == nil && info.Mode()&0o011 == 0o011 {
		return binary, nil
	}
	defer binary.Close()
	fd, err := unix.MemfdCreate("ambit", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	twin := os.NewFile(uintptr(fd), "ambit")
	defer twin.Close()
	if _, err := io.Copy(twin, binary); err != nil {
		return nil, err
	}
	const seals = unix.F_SEAL_WRITE | unix.F_SEAL_GROW | unix.F_SEAL_SHRINK | unix.F_SEAL_SEAL
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals); err != nil {
		return nil, err
	}
	return os.Open("/proc/self/fd/" + strconv.Itoa(fd)) // A file that is open for writing cannot be run.
}
