package broker

import (
	"os"

	"golang.org/x/sys/unix"
)

type inode struct{ device, number uint64 }

func inodeOf(stat *unix.Stat_t) inode { return inode{stat.Dev, stat.Ino} }

// inodeAt returns a descriptor's inode. For a bad descriptor it is the zero inode, which no file has.
func inodeAt(fd int) inode {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat)
	return inodeOf(&stat)
}

// owned holds what the command has made for itself, and so may use without a rule.
type owned struct {
	files     map[inode]bool // its POSIX queues, and what it was given as standard streams
	terminals map[uint64]int // by device number, a pin on its entry
	ipc       map[ipcObject]bool
	appends   appends
	// mixed says that a file from elsewhere may now be in a toolchain's cache, so that changes there are saved too.
	mixed bool
	// linked holds the old path of each file that it has linked into its temporary folder, or "" once that is saved.
	linked   map[inode]string
	terminal string // the name of a standard stream that is one
}

func (o *owned) init(stdio []*os.File) {
	*o = owned{
		files: map[inode]bool{}, terminals: map[uint64]int{},
		ipc: map[ipcObject]bool{}, linked: map[inode]string{},
		appends: appends{files: map[inode]appended{}, doors: map[inode]bool{}},
	}
	for _, f := range stdio {
		var stat unix.Stat_t
		if unix.Fstat(int(f.Fd()), &stat) != nil {
			continue
		}
		if _, err := unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS); err == nil {
			o.addTerminal(stat.Rdev, ownFDPath(int(f.Fd())))
			o.terminal, _ = os.Readlink(ownFDPath(int(f.Fd())))
		} else if flags, _ := unix.FcntlInt(f.Fd(), unix.F_GETFL, 0); flags&unix.O_ACCMODE != unix.O_RDONLY {
			o.files[inodeOf(&stat)] = true
			if flags&unix.O_APPEND != 0 && stat.Mode&unix.S_IFMT == unix.S_IFREG {
				name, _ := os.Readlink(ownFDPath(int(f.Fd())))
				o.appends.add(inodeOf(&stat), name, flags)
			}
		}
	}
}

func (o *owned) close() {
	for _, fd := range o.terminals {
		closeFD(fd)
	}
}

func (o *owned) addTerminal(device uint64, name string) {
	if earlier, ok := o.terminals[device]; ok {
		closeFD(earlier)
	}
	o.terminals[device], _ = unix.Open(name, pinned, 0)
}

// hasTerminal is false once a terminal has been closed, as the next login may get its number.
func (o *owned) hasTerminal(device uint64) bool {
	var stat unix.Stat_t
	fd, ok := o.terminals[device]
	return ok && unix.Fstat(fd, &stat) == nil && stat.Nlink > 0
}
