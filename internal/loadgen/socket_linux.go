package loadgen

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const canBatchReads = true

// batchBytes is how much a socket that batches reads lets gather. It is well
// within the receive window, so the server is never held up.
const batchBytes = 32 << 10

// socket is a connection that knows when its data reached this machine, by
// the kernel's own timestamp. So the time that a chunk waits to be read,
// behind a thousand others, is not charged to the server.
type socket struct {
	*net.TCPConn
	arrived instant // of the data last read

	deadline time.Time
	maxWait  time.Duration // the longest wait between reads while it batches them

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

func newSocket(conn *net.TCPConn) *socket {
	s := &socket{TCPConn: conn}
	s.raw, _ = conn.SyscallConn() // fails only for a nil connection
	s.set(unix.SO_TIMESTAMPNS, 1)
	s.receive = s.recvmsg
	s.message.Iov = &s.data
	s.message.SetIovlen(1)
	s.message.Control = (*byte)(unsafe.Pointer(&s.control))
	return s
}

// set asks for an option. Without it the socket reads each chunk as it comes,
// and the time of reading serves.
func (s *socket) set(option, value int) {
	_ = s.raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, option, value) })
}

func (s *socket) SetDeadline(t time.Time) error {
	s.deadline = t
	return s.TCPConn.SetDeadline(t)
}

// batchReads makes reads wait for a good deal of data, the end of the connection or
// the end of maxWait, whichever comes first.
func (s *socket) batchReads(maxWait time.Duration) {
	s.maxWait = maxWait
	s.set(unix.SO_RCVLOWAT, batchBytes)
	_ = s.setAlarm() // the next read fails too
}

func (s *socket) setAlarm() error {
	return s.SetReadDeadline(time.Now().Add(min(s.maxWait, time.Until(s.deadline))))
}

// recvmsg reports whether the read is over. The socket never blocks, so the
// scheduler need not hear of the call.
func (s *socket) recvmsg(fd uintptr) bool {
	s.control.header.Type = 0
	s.message.SetControllen(int(unsafe.Sizeof(s.control)))
	s.n, _, s.errno = unix.RawSyscall(unix.SYS_RECVMSG, fd, uintptr(unsafe.Pointer(&s.message)), 0)
	return s.errno != unix.EAGAIN
}

func (s *socket) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	s.data.Base = &p[0]
	s.data.SetLen(len(p))
	err := s.raw.Read(s.receive)
	for s.maxWait > 0 && errors.Is(err, os.ErrDeadlineExceeded) && time.Now().Before(s.deadline) {
		if err = s.setAlarm(); err == nil {
			err = s.raw.Read(s.receive)
		}
	}
	switch {
	case err != nil:
		return 0, err
	case s.errno != 0:
		return 0, os.NewSyscallError("recvmsg", s.errno)
	case s.n == 0:
		return 0, io.EOF
	}
	s.stamp()
	return int(s.n), nil
}

func (s *socket) stamp() {
	read := time.Now()
	at := read.Sub(epoch)
	if s.control.header.Type == unix.SCM_TIMESTAMPNS {
		// The stamp is wall-clock time. A wait that is negative or very long
		// means that the clock was set.
		if waited := time.Duration(read.UnixNano() - s.control.stamp.Nano()); waited > 0 && waited < s.maxWait+time.Second {
			at -= waited
		}
	}
	s.arrived = max(s.arrived, at)
}
