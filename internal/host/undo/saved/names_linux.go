package saved

import (
	"bytes"
	"encoding/binary"
	"path"

	"golang.org/x/sys/unix"

	"ambit/internal/policy/effect"
)

// A search for another name of a file reads at most so many entries of folders, for one file and for one part.
const searchedPerFile, searchedPerPart = 10_000, 30_000

// A nameSearch looks for another name of a file, in its folder and then in ever wider ones on the same mount.
type nameSearch struct {
	of     File
	skip   map[string]bool
	left   int64
	buffer []byte
}

// otherName returns another name of f outside the saved state and scratch, or a File with no Stat. The result has no
// descriptors.
func (w *Writer) otherName(f File, scratch string) (other File) {
	allowed := min(searchedPerFile, searchedPerPart-w.searched.Load())
	if allowed <= 0 || f.Dir < 0 {
		return File{}
	}
	s := nameSearch{f, map[string]bool{w.options.Store.Dir: true, scratch: true}, allowed, make([]byte, 16<<10)}
	defer func() { w.searched.Add(allowed - s.left) }()
	for top, up := path.Dir(f.Path), "."; s.left > 0; top, up = path.Dir(top), up+"/.." {
		dir, err := openOnMount(f.Dir, up)
		if err != nil {
			break
		}
		other = s.beneath(dir, top)
		_ = unix.Close(dir)
		if s.skip[top] = true; other.Stat != nil || top == "/" {
			break
		}
	}
	return other
}

// openOnMount enters no other mount, which might hang.
func openOnMount(dir int, name string) (int, error) {
	return unix.Openat2(dir, name, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
}

func (s *nameSearch) beneath(dir int, top string) File {
	for queue := []string{"."}; len(queue) > 0 && s.left > 0; queue = queue[1:] {
		const costOfFolder = 10
		s.left -= costOfFolder
		folder := path.Join(top, queue[0])
		if s.skip[folder] || effect.UndoFolder(folder) != "" {
			continue
		}
		fd, err := openOnMount(dir, queue[0])
		if err != nil {
			continue
		}
		found, inner := s.within(fd, folder)
		if _ = unix.Close(fd); found.Stat != nil {
			return found
		}
		for _, name := range inner {
			queue = append(queue, queue[0]+"/"+name)
		}
	}
	return File{}
}

// within reads a folder's raw entries, whose inode numbers spare a look at each file.
func (s *nameSearch) within(dir int, folder string) (found File, inner []string) {
	for s.left > 0 {
		n, _ := unix.Getdents(dir, s.buffer)
		if n <= 0 {
			break
		}
		for rest := s.buffer[:n]; len(rest) > 0; s.left-- {
			entry := rest[:binary.NativeEndian.Uint16(rest[16:])]
			rest = rest[len(entry):]
			isFolder := entry[18] == unix.DT_DIR || entry[18] == unix.DT_UNKNOWN
			isSame := binary.NativeEndian.Uint64(entry) == s.of.Stat.Ino
			raw, _, _ := bytes.Cut(entry[19:], []byte{0})
			if !isFolder && !isSame || string(raw) == "." || string(raw) == ".." {
				continue
			}
			name := string(raw)
			if !isSame {
				inner = append(inner, name)
				continue
			}
			f, _ := File{Path: path.Join(folder, name), Dir: dir, Name: name, FD: -1}.Again()
			if f.Path != s.of.Path && f.Stat != nil && StatOf(f.Stat).ID == StatOf(s.of.Stat).ID {
				f.Dir = -1
				return f, nil
			}
		}
	}
	return File{}, inner
}
