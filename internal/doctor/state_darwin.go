package doctor

import "golang.org/x/sys/unix"

func isNetworked(disk *unix.Statfs_t) bool { return disk.Flags&unix.MNT_LOCAL == 0 }
