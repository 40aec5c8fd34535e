package process

import (
	"net/netip"
	"os/exec"
	"strconv"
	"strings"
)

// listeners reads netstat, which prints a port after a dot, and * for every address.
func listeners() ([]Listener, error) {
	const local, state = 3, 5
	table, err := exec.Command("/usr/sbin/netstat", "-anp", "tcp").Output()
	var found []Listener
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) <= state || fields[state] != "LISTEN" {
			continue
		}
		dot := max(strings.LastIndexByte(fields[local], '.'), 0)
		port, _ := strconv.Atoi(fields[local][dot+1:])
		address, err := netip.ParseAddr(fields[local][:dot])
		if err != nil {
			address = netip.IPv4Unspecified()
		}
		found = append(found, Listener{Address: address, Port: port})
	}
	return found, err
}

// Owner finds none, since netstat names no process.
func (m Mark) Owner(Listener) (command string, found bool) { return "", false }
