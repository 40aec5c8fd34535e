package doctor

import (
	"testing"

	"golang.org/x/sys/unix"

	"nightjar/internal/checklist"
)

func TestAStoreOnNFSIsWarnedOf(t *testing.T) {
	for want, disk := range map[checklist.Status]unix.Statfs_t{
		checklist.Warning: {Type: unix.NFS_SUPER_MAGIC},
		checklist.OK:      {Type: unix.EXT4_SUPER_MAGIC},
	} {
		var got checklist.Check
		e := &exam{List: func(c checklist.Check) { got = c }}
		disk.Bavail, disk.Bsize = minFree, 1
		if e.disk("state folder", "/home/me", &disk); got.Status != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}
