package process

import (
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
)

// listeners reads netstat, which prints a port after a dot, and * for every address.
func listeners(port int) ([]netip.Addr, error) {
	const local, state = 3, 5
	table, err := exec.Command("/usr/sbin/netstat", "-anp", "tcp").Output()
	var addresses []netip.Addr
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) <= state || fields[state] != "LISTEN" {
			continue
		}
		if host, ok := strings.CutSuffix(fields[local], fmt.Sprint(".", port)); ok {
			address, err := netip.ParseAddr(host)
			if err != nil {
				address = netip.IPv4Unspecified()
			}
			addresses = append(addresses, address)
		}
	}
	return addresses, err
}
