//go:build !linux

package saved

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const folderFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC

func openFolder(name string) (int, error) { return walkTo(name) }
func descriptorPath(fd int) string        { return "/dev/fd/" + strconv.Itoa(fd) }

// Pinned returns a path for the calls that take no descriptor of a folder.
func (f File) Pinned() string { return f.Path }

func reflink(_, _ *os.File) error        { return errors.ErrUnsupported }
func punch(*os.File, int64, int64) error { return errors.ErrUnsupported }
func isOverlay(*unix.Statfs_t) bool      { return false }

func hasNoAttrs(File) bool { return false }

func isKernels(*unix.Statfs_t) bool { return false }
func topOf(string) string           { return "" }

// otherName finds none. Only edits are saved here, and they remove no name.
func (w *Writer) otherName(File, string) File { return File{} }
