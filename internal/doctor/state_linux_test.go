package doctor

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAStoreOnNFSIsWarnedOf(t *testing.T) {
	for want, disk := range map[Status]unix.Statfs_t{Warning: {Type: unix.NFS_SUPER_MAGIC}, OK: {Type: unix.EXT4_SUPER_MAGIC}} {
		var got Check
		e := &exam{redactor: strings.NewReplacer(), each: func(c Check) { got = c }}
		disk.Bavail, disk.Bsize = minFree, 1
		if e.disk("state folder", "/home/me", &disk); got.Status != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}
