package process

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
)

func listeners(port int) ([]netip.Addr, error) {
	four, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		return nil, err
	}
	six, err := os.ReadFile("/proc/net/tcp6")
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a kernel may lack IPv6
		return nil, err
	}
	return listenersIn(string(four)+string(six), port), nil
}

// listenersIn reads the kernel's table, which prints an address as 32-bit numbers.
func listenersIn(table string, port int) []netip.Addr {
	const local, state, listening = 1, 3, "0A"
	suffix := fmt.Sprintf(":%04X", port)
	var addresses []netip.Addr
	for line := range strings.Lines(table) {
		if !strings.Contains(line, suffix) {
			continue
		}
		fields := strings.Fields(line)
		if len(fields) <= state || fields[state] != listening || !strings.HasSuffix(fields[local], suffix) {
			continue
		}
		printed, _ := hex.DecodeString(strings.TrimSuffix(fields[local], suffix))
		var raw []byte
		for word := range slices.Chunk(printed, 4) {
			raw = binary.NativeEndian.AppendUint32(raw, binary.BigEndian.Uint32(word))
		}
		address, _ := netip.AddrFromSlice(raw) // one that cannot be read is not loopback
		addresses = append(addresses, address)
	}
	return addresses
}
