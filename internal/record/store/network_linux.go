package store

import "golang.org/x/sys/unix"

// onNetwork reports whether other hosts may be using dir too.
func onNetwork(dir string) bool {
	const lustre, gpfs, gfs2, beegfs, vboxsf = 0x0bd00bd0, 0x47504653, 0x01161970, 0x19830326, 0x786f4256
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return true
	}
	switch uint32(fs.Type) {
	case unix.NFS_SUPER_MAGIC, unix.SMB_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC,
		unix.CEPH_SUPER_MAGIC, unix.AFS_SUPER_MAGIC, unix.AFS_FS_MAGIC, unix.CODA_SUPER_MAGIC, unix.OCFS2_SUPER_MAGIC,
		unix.V9FS_MAGIC, unix.FUSE_SUPER_MAGIC, lustre, gpfs, gfs2, beegfs, vboxsf:
		return true
	}
	return false
}
