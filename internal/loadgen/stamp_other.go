//go:build !linux

package loadgen

import "net"

// stampedConn notes when data was last read.
type stampedConn struct {
	*net.TCPConn
	arrived instant
}

func stamped(conn *net.TCPConn) *stampedConn { return &stampedConn{TCPConn: conn} }

func (c *stampedConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	c.arrived = now()
	return n, err
}
