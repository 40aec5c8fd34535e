package process

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

func listeners() ([]Listener, error) {
	four, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		return nil, err
	}
	six, err := os.ReadFile("/proc/net/tcp6")
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a kernel may lack IPv6
		return nil, err
	}
	return listenersIn(string(four) + string(six)), nil
}

// listenersIn reads the kernel's table, which prints an address as 32-bit numbers.
func listenersIn(table string) []Listener {
	const local, state, inode, listening = 1, 3, 9, "0A"
	var found []Listener
	for line := range strings.Lines(table) {
		if !strings.Contains(line, " "+listening+" ") {
			continue
		}
		fields := strings.Fields(line)
		if len(fields) <= inode || fields[state] != listening {
			continue
		}
		host, digits, _ := strings.Cut(fields[local], ":")
		port, _ := strconv.ParseUint(digits, 16, 16)
		printed, _ := hex.DecodeString(host)
		var raw []byte
		for word := range slices.Chunk(printed, 4) {
			raw = binary.NativeEndian.AppendUint32(raw, binary.BigEndian.Uint32(word))
		}
		address, _ := netip.AddrFromSlice(raw) // one that cannot be read is not loopback
		found = append(found, Listener{address, int(port), fields[inode]})
	}
	return found
}

// Owner returns the command line of the process that holds a listener, if that bears the mark.
func (m Mark) Owner(l Listener) (command string, found bool) {
	all, _ := list()
	for _, p := range all {
		if !m.on(p.pid) {
			continue
		}
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.pid))
		for _, file := range files {
			if target, _ := os.Readlink(file); target == "socket:["+l.inode+"]" {
				words, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.pid))
				return strings.ReplaceAll(string(words), "\x00", " "), true
			}
		}
	}
	return "", false
}
