package rootfile

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/undo/saved"
)

// offLimits reports the files that show a process's insides, in which root would find ambit's own keys.
func offLimits(name string) bool {
	rest, inProc := strings.CutPrefix(name, "/proc/")
	first, _, _ := strings.Cut(rest, "/")
	return inProc && (first == "kcore" || strings.Trim(first, "0123456789") == "")
}

// access is access(2), for a name whose mount answers.
func access(name string, mode uint32) error {
	if _, err := fspath.Lstat(name); err != nil {
		return err
	}
	return unix.Access(name, mode)
}

func onlyRootMay(name string, refusal error) bool {
	return errors.Is(refusal, unix.EACCES) && os.Geteuid() != 0 && !offLimits(name)
}

// NeededToRead reports whether it takes root to read the file, or to search the folder.
func NeededToRead(p fspath.Path) bool {
	if p.Folder {
		return onlyRootMay(p.Real, access(p.Real, unix.R_OK|unix.X_OK))
	}
	return onlyRootMay(p.Real, access(p.Real, unix.R_OK))
}

// NeededToChange reports whether it takes root to change or create the file.
func NeededToChange(name string) bool { return onlyRootMay(name, changeAccess(name)) }

// CheckChangeable fails if it is plain that not even root may change the file.
func CheckChangeable(name string) error {
	err := changeAccess(name)
	if errors.Is(err, safefile.ErrReadOnly) || errors.Is(err, unix.EROFS) || errors.Is(err, unix.EPERM) {
		return err
	}
	return nil
}

func changeAccess(name string) error {
	if info, err := fspath.Lstat(name); err == nil && info.Mode().IsRegular() && info.Mode()&0o222 == 0 {
		return safefile.ErrReadOnly
	}
	err := access(name, unix.R_OK|unix.W_OK)
	for errors.Is(err, fs.ErrNotExist) && name != "/" {
		name = filepath.Dir(name)
		err = access(name, unix.W_OK|unix.X_OK)
	}
	return err
}

// Sudo is one call's way to root's files.
type Sudo struct {
	Runner  *sandbox.Runner
	Monitor sandbox.Monitor // is asked for the password
}

// Check fails unless sudo will run the helper. Call it before a person is asked.
func (s Sudo) Check(ctx context.Context) error {
	if err := s.Runner.CheckRootHelper(ctx, s.Monitor); err != nil {
		return fmt.Errorf("only root may, and %w", err)
	}
	return nil
}

// Write is safefile.Write as root, who first saves the old state as edit says.
// It returns what edit's Lost would.
func (s Sudo) Write(
	ctx context.Context, name string, from safefile.Content, data []byte, edit *saved.Edit,
) (saved.Reason, error) {
	h := s.session(ctx, opWrite, name)
	defer h.Close()
	h.begin = edit.Begin
	r, err := h.call(request{From: from, Data: data, Location: edit.Location, Anyway: edit.Anyway})
	return r.Lost, err
}

// Load is safefile.Load as root.
func (s Sudo) Load(ctx context.Context, name string, limit int) (safefile.Content, error) {
	h := s.Reader(ctx, name)
	defer h.Close()
	return safefile.LoadFrom(h.Open, name, limit)
}

// Reader returns a way to read the file or folder with that real name, and what is beneath it. The caller closes it.
func (s Sudo) Reader(ctx context.Context, name string) *Session { return s.session(ctx, opRead, name) }

func (s Sudo) session(ctx context.Context, operation, name string) *Session {
	return &Session{start: func() (io.ReadWriteCloser, error) {
		return s.Runner.StartRootHelper(ctx, s.Monitor, helperFlag, operation, name)
	}}
}

// A Session is one run of the helper, which starts with the first request. It is safe for concurrent use.
type Session struct {
	start func() (io.ReadWriteCloser, error)
	begin func(saved.Ref) error // for a request that changes files

	mu       sync.Mutex
	stream   io.ReadWriteCloser
	requests *gob.Encoder
	replies  *gob.Decoder
	broken   error
}

func (s *Session) call(q request) (r reply, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream == nil && s.broken == nil {
		if s.stream, s.broken = s.start(); s.broken == nil {
			s.requests, s.replies = gob.NewEncoder(s.stream), gob.NewDecoder(s.stream)
		}
	}
	if s.broken != nil {
		return r, s.broken
	}
	for {
		if r, err = (reply{}), s.requests.Encode(q); err == nil {
			err = s.replies.Decode(&r)
		}
		if err != nil || r.Begin == nil || s.begin == nil {
			break
		}
		q = request{}
		if refusal := s.begin(*r.Begin); refusal != nil {
			q.Refusal = refusal.Error()
		}
	}
	if err != nil {
		s.broken = cmp.Or(s.stream.Close(), fmt.Errorf("the helper beneath sudo did not answer: %s", err.Error()))
		return r, s.broken
	}
	if r.Failure != nil {
		return r, r.Failure
	}
	return r, nil
}

// Close ends the helper.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream != nil && s.broken == nil {
		_ = s.stream.Close() // Each request has had its answer.
	}
	s.broken = os.ErrClosed
}

// Kind is safefile.Kind as root. A link is an error.
func (s *Session) Kind(name string) (fs.FileMode, error) {
	r, err := s.call(request{Step: stepStat, Name: name})
	if err != nil {
		return 0, err
	}
	return r.Entries[0].Kind, nil
}

// List is fspath.List as root.
func (s *Session) List(name string, visit func(fs.DirEntry) bool) error {
	r, err := s.call(request{Step: stepList, Name: name})
	for _, e := range r.Entries {
		if !visit(e) {
			break
		}
	}
	return err
}

// Open is safefile.Open as root.
func (s *Session) Open(name string) (*safefile.File, error) {
	r, err := s.call(request{Step: stepOpen, Name: name})
	if err != nil {
		return nil, err
	}
	return safefile.Proxy(openFile{s, r.File}, r.Size), nil
}

// An openFile is one that the helper holds.
type openFile struct {
	session *Session
	number  int
}

func (f openFile) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		want := min(len(p)-n, maxBlock)
		r, err := f.session.call(request{Step: stepRead, File: f.number, Offset: offset + int64(n), Size: want})
		if n += copy(p[n:], r.Data); len(r.Data) < want {
			return n, cmp.Or(err, io.EOF)
		}
	}
	return n, nil
}

func (f openFile) Close() error {
	_, err := f.session.call(request{Step: stepClose, File: f.number})
	return err
}
