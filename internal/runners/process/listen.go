package process

import (
	"net/netip"
	"slices"
)

// Listener is a TCP socket of this machine that takes connections.
type Listener struct {
	Address netip.Addr
	Port    int
	inode   string
}

// Exposed returns the listeners on addresses other than loopback. It asks the kernel, and connects to nothing.
func Exposed() ([]Listener, error) {
	all, err := listeners()
	return slices.DeleteFunc(all, func(l Listener) bool { return l.Address.Unmap().IsLoopback() }), err
}
