package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/broker"
)

// An invitation is how a keeper finds ambit, as sudo closes every extra descriptor. It is a socket with no file, which
// every broker refuses to commands. Each side also checks who the other is.
type invitation struct {
	listener    *os.File
	name, token string
}

const (
	invitationFormat = "%d,%26s,%26s"
	tokenWait        = 5 * time.Second
)

func newInvitation() (*invitation, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, explainShortage(err)
	}
	i := &invitation{os.NewFile(uintptr(fd), "invitation"), rand.Text()[:26], rand.Text()[:26]}
	err = unix.Bind(fd, &unix.SockaddrUnix{Name: broker.KeeperSocketPrefix + i.name})
	if err = errors.Join(err, unix.Listen(fd, 16)); err != nil {
		return nil, errors.Join(err, i.listener.Close())
	}
	return i, nil
}

func (i *invitation) String() string {
	return fmt.Sprintf(invitationFormat, os.Getpid(), i.name, i.token)
}

func (i *invitation) close() { _ = i.listener.Close() }

// await returns the connection of the keeper that descends from a supervisor. It fails once i is closed.
func (i *invitation) await(supervisor int) (conn int, err error) {
	raw, err := i.listener.SyscallConn()
	for err == nil {
		var failure error
		err = raw.Read(func(fd uintptr) bool {
			conn, _, failure = unix.Accept4(int(fd), unix.SOCK_CLOEXEC)
			return !errors.Is(failure, unix.EAGAIN) && !errors.Is(failure, unix.ECONNABORTED)
		})
		if err = errors.Join(err, failure); err != nil {
			break
		}
		if i.isKeeper(conn, supervisor) {
			return conn, nil
		}
		_ = unix.Close(conn)
	}
	return -1, err
}

func (i *invitation) isKeeper(conn, supervisor int) bool {
	peer, err := unix.GetsockoptUcred(conn, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || peer.Pid <= 0 {
		return false
	}
	for pid := int(peer.Pid); pid != supervisor; {
		parent, err := parentOf("/proc/" + strconv.Itoa(pid))
		if err != nil && errors.Is(unix.Kill(pid, 0), unix.EPERM) {
			break // The host hides other users' processes. Then it hides the token in their arguments too.
		}
		if pid = parent; err != nil || pid <= 1 {
			return false
		}
	}
	limit := unix.NsecToTimeval(tokenWait.Nanoseconds())
	token := make([]byte, len(i.token))
	err = unix.SetsockoptTimeval(conn, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &limit)
	for again := err == nil; again; again = errors.Is(err, unix.EINTR) {
		_, _, err = unix.Recvfrom(conn, token, unix.MSG_WAITALL)
	}
	return string(token) == i.token
}

// acceptInvitation is the keeper's side. The text comes from ambit through sudo, so no command can have chosen it.
func acceptInvitation(text string) (conn int, err error) {
	var ambit int32
	var name, token string
	if _, err := fmt.Sscanf(text, invitationFormat, &ambit, &name, &token); err != nil {
		return -1, fmt.Errorf("%s is for ambit's own use: %w", keeperFlag, err)
	}
	if conn, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return -1, err
	}
	if err := unix.Connect(conn, &unix.SockaddrUnix{Name: broker.KeeperSocketPrefix + name}); err != nil {
		return -1, err
	}
	if peer, err := unix.GetsockoptUcred(conn, unix.SOL_SOCKET, unix.SO_PEERCRED); err != nil || peer.Pid != ambit {
		return -1, errors.Join(errors.New("another process has its socket"), err)
	}
	_, err = unix.Write(conn, []byte(token))
	return conn, err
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
