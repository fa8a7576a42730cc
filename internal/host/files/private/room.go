package private

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// A disk with less free space than this counts as full, because the next few writes would fill it.
const (
	leastBytes  = 256 << 10
	leastInodes = 12
)

// Unwritable reports whether err is that of a disk that is full, read-only or failing. A lack of rights is not.
func Unwritable(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno == syscall.ENOSPC || errno == syscall.EDQUOT || errno == syscall.EROFS || errno == syscall.EIO
}

type noInodesError struct{}

func (noInodesError) Error() string { return "no inodes left on device" }
func (noInodesError) Unwrap() error { return syscall.ENOSPC }

// CheckSpace returns the reason why files cannot be written in dir, or nil. The folder need not exist yet. It writes a
// test file, because a disk's free-space figures show neither quotas nor the space reserved for root.
func CheckSpace(dir string) error {
	var disk unix.Statfs_t
	for errors.Is(unix.Statfs(dir, &disk), fs.ErrNotExist) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	f, err := os.CreateTemp(dir, ".new-*")
	if err == nil {
		err = os.Remove(f.Name())
		if err == nil {
			_, err = f.Write(make([]byte, leastBytes))
		}
		err = errors.Join(err, f.Close())
	}
	if (err == nil || errors.Is(err, syscall.ENOSPC)) && fewInodes(&disk) {
		return noInodesError{}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// LacksSpace quickly estimates whether dir is missing, read-only, or on a disk that is nearly full.
func LacksSpace(dir string) bool {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil || unix.Access(dir, unix.W_OK) != nil {
		return true
	}
	return fewInodes(&disk) || disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < 4*leastBytes
}

// fewInodes reports whether a disk is almost out of inodes. It is false for a file system that does not count them.
func fewInodes(disk *unix.Statfs_t) bool { return disk.Files > 0 && disk.Ffree < leastInodes }
