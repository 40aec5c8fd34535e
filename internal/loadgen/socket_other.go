//go:build !linux

package loadgen

import (
	"net"
	"time"
)

// canBatchReads is false without the kernel's timestamps, which skimming relies on.
const canBatchReads = false

// socket is a connection that notes when its data was read.
type socket struct {
	*net.TCPConn
	arrived instant
}

func newSocket(conn *net.TCPConn) *socket { return &socket{TCPConn: conn} }

func (s *socket) batchReads(time.Duration) {}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.TCPConn.Read(p)
	s.arrived = now()
	return n, err
}
