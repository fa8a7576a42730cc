package remote

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"ambit/internal/host/files/private"
)

// liveFolder holds the sockets, within the data folder.
const liveFolder = "live"

// A socket is a published listener.
type socket struct {
	*net.UnixListener
	data, path string
}

// Publish lets List find the session. It uses a spare folder if the data folder cannot hold a socket.
func (s *Server) Publish(data string) error {
	name := fmt.Sprintf("%s-%d-%s%s", hostTag(), os.Getpid(), rand.Text()[:6], private.SessionSocketSuffix)
	sock := &socket{data: data}
	dir := filepath.Join(data, liveFolder)
	err := private.Mkdir(dir)
	if err == nil {
		err = sock.listen(dir, name)
	}
	if err != nil {
		_, failure := private.Spill(data, func(_ []string, spare string) error { return sock.listen(spare, name) })
		if failure != nil {
			return fmt.Errorf("%w, and %w", err, failure)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.socket = sock
	go s.accept(sock)
	return nil
}

func (sock *socket) listen(dir, name string) error {
	sock.path = filepath.Join(dir, name)
	return withAddress(sock.path, func(address string) (err error) {
		if sock.UnixListener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address}); err != nil {
			return err
		}
		sock.SetUnlinkOnClose(false)   // The address may lead elsewhere by then.
		_ = os.Chmod(sock.path, 0o600) // Its folder is private, and each peer is checked.
		return nil
	})
}

// withAddress gives use a name for path that fits in a socket's address.
func withAddress(path string, use func(address string) error) error {
	if len(path) < len(syscall.RawSockaddrUnix{}.Path) {
		return use(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}

func (s *Server) accept(sock *socket) {
	for {
		conn, err := sock.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // The host is short of descriptors or memory.
			time.Sleep(100 * time.Millisecond)
		default:
			s.start(conn, false)
		}
	}
}

// socketPath is "" unless the session is published.
func (s *Server) socketPath() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.socket == nil {
		return ""
	}
	return s.socket.path
}

func (s *Server) unpublish() {
	s.mu.Lock()
	sock := s.socket
	s.socket = nil
	s.mu.Unlock()
	if sock != nil {
		removeSocket(sock.data, sock.path)
		_ = sock.Close()
	}
}

// removeSocket also removes a spare folder that held nothing else.
func removeSocket(data, path string) {
	if os.Remove(path) == nil && filepath.Base(filepath.Dir(path)) != liveFolder {
		_ = private.WithSpares(data, func([]string) error { return nil })
	}
}

// hostTag tells this host's sockets from those of others that share the data folder.
func hostTag() string {
	name, _ := os.Hostname()
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%x", sum[:4])
}

// Sockets lists the sockets that have been published for a data folder, whether or not they answer.
func Sockets(data string) (paths []string) {
	for _, dir := range append(private.Spares(data), filepath.Join(data, liveFolder)) {
		entries, _ := os.ReadDir(dir) // Nothing may have been published yet.
		for _, entry := range entries {
			if strings.HasSuffix(entry.Name(), private.SessionSocketSuffix) {
				paths = append(paths, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return paths
}

// stale reports whether a socket that refuses connections was left by a crash. Another host's refuses them too, and so
// does one that is just being made.
func stale(path string) bool {
	var pid int
	_, err := fmt.Sscanf(filepath.Base(path), hostTag()+"-%d-", &pid)
	return err == nil && pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}
