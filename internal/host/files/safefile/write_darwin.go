package safefile

import "golang.org/x/sys/unix"

func (*Dir) createUnnamed(string, uint32, func(*File) error) error { return errNoUnnamed }

func (d *Dir) exchange(a, b string) error {
	return unix.RenameatxNp(d.fd, a, d.fd, b, unix.RENAME_SWAP)
}
