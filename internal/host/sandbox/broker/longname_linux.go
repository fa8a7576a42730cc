package broker

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxDeepName bounds the name of a folder that is too deep for the kernel to name.
const maxDeepName = 1 << 20

// nameOf returns the path of one of the broker's descriptors.
// A file past 4,096 bytes of path has none, so its mode and times can be changed by name but not by descriptor.
func (c *call) nameOf(fd int) (string, error) {
	name, err := c.readlink(c.descriptors, strconv.Itoa(fd))
	if errors.Is(err, unix.ENAMETOOLONG) {
		c.asBroker(func() { name, err = c.deepName(fd) })
	}
	return name, err
}

// deepName names a folder past 4,096 bytes as getcwd does: it climbs until the kernel can tell the rest.
func (c *call) deepName(fd int) (string, error) {
	var names []string
	var folder *os.File
	defer func() { _ = folder.Close() }()
	for size := 0; size < maxDeepName; {
		below := inodeAt(fd)
		above, err := unix.Openat(fd, "..", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			break
		}
		_ = folder.Close()
		fd, folder = above, os.NewFile(uintptr(above), "..")
		name, found := entryOf(folder, below)
		if !found {
			return "", unix.ENOENT
		}
		names, size = append(names, name), size+len(name)+1
		if top, err := c.readlink(c.descriptors, strconv.Itoa(fd)); err == nil {
			slices.Reverse(names)
			return top + "/" + strings.Join(names, "/"), nil
		}
	}
	return "", unix.ENAMETOOLONG
}

// entryOf finds the name under which a folder holds another.
func entryOf(folder *os.File, inner inode) (name string, found bool) {
	entries, _ := folder.ReadDir(-1)
	for _, entry := range entries {
		var stat unix.Stat_t
		if entry.IsDir() && unix.Fstatat(int(folder.Fd()), entry.Name(), &stat, unix.AT_SYMLINK_NOFOLLOW) == nil &&
			inodeOf(&stat) == inner {
			return entry.Name(), true
		}
	}
	return "", false
}
