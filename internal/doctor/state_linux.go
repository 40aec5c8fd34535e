package doctor

import (
	"slices"

	"golang.org/x/sys/unix"
)

// The kernel's headers lack the numbers of the file systems that clusters add.
const (
	lustreMagic = 0x0bd00bd0
	gpfsMagic   = 0x47504653
	beegfsMagic = 0x19830326
)

func isNetworked(disk *unix.Statfs_t) bool {
	return slices.Contains([]uint32{
		unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, lustreMagic, gpfsMagic, beegfsMagic,
	}, uint32(disk.Type))
}
