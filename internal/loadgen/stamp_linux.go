package loadgen

import (
	"io"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// stampedConn notes when the data last read reached this machine, by the
// kernel's own timestamp. So the time that a chunk waits for its goroutine,
// behind a thousand others, is not charged to the server.
type stampedConn struct {
	*net.TCPConn
	arrived instant

	raw     syscall.RawConn
	receive func(fd uintptr) bool // recvmsg, bound once to spare an allocation a read
	message unix.Msghdr
	data    unix.Iovec
	control struct {
		header unix.Cmsghdr
		stamp  unix.Timespec
	}
	n     uintptr
	errno syscall.Errno
}

func stamped(conn *net.TCPConn) *stampedConn {
	c := &stampedConn{TCPConn: conn}
	c.raw, _ = conn.SyscallConn() // fails only for a nil connection
	// Where the option is refused no stamps come, and the time of reading serves.
	_ = c.raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1) })
	c.receive = c.recvmsg
	c.message.Iov = &c.data
	c.message.SetIovlen(1)
	c.message.Control = (*byte)(unsafe.Pointer(&c.control))
	return c
}

// recvmsg reports whether the read is over. The socket never blocks, so the
// scheduler need not hear of the call.
func (c *stampedConn) recvmsg(fd uintptr) bool {
	c.control.header.Type = 0
	c.message.SetControllen(int(unsafe.Sizeof(c.control)))
	c.n, _, c.errno = unix.RawSyscall(unix.SYS_RECVMSG, fd, uintptr(unsafe.Pointer(&c.message)), 0)
	return c.errno != unix.EAGAIN
}

func (c *stampedConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.data.Base = &p[0]
	c.data.SetLen(len(p))
	switch err := c.raw.Read(c.receive); {
	case err != nil:
		return 0, err
	case c.errno != 0:
		return 0, os.NewSyscallError("recvmsg", c.errno)
	case c.n == 0:
		return 0, io.EOF
	}
	read := time.Now()
	at := read.Sub(epoch)
	if c.control.header.Type == unix.SCM_TIMESTAMPNS {
		// The stamp is wall-clock time. A wait that is negative or very long
		// means that the clock was set.
		if waited := time.Duration(read.UnixNano() - c.control.stamp.Nano()); waited > 0 && waited < time.Second {
			at -= waited
		}
	}
	c.arrived = max(c.arrived, at)
	return int(c.n), nil
}
