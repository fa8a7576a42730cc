package private

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// With less than this, the next few writes would fill the disk again.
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

// CheckSpace says why files cannot be written in dir, which need not exist yet, or returns nil.
// It tries, as the figures of a disk show neither quotas nor what is reserved for root.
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

// LacksSpace is a quick look at whether dir is missing, read-only, or on a disk that is about full.
func LacksSpace(dir string) bool {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil || unix.Access(dir, unix.W_OK) != nil {
		return true
	}
	return fewInodes(&disk) || disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < 4*leastBytes
}

// fewInodes is false for a file system that does not count them.
func fewInodes(disk *unix.Statfs_t) bool { return disk.Files > 0 && disk.Ffree < leastInodes }
