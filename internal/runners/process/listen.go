package process

import "net/netip"

// Exposed returns an address other than loopback on which something listens at
// a TCP port of this machine. It asks the kernel, and connects to nothing.
func Exposed(port int) (address netip.Addr, found bool, err error) {
	addresses, err := listeners(port)
	for _, a := range addresses {
		if !a.Unmap().IsLoopback() {
			return a, true, nil
		}
	}
	return netip.Addr{}, false, err
}
