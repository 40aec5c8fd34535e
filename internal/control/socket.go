package control

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// longestSocket is within the limit on a socket's path on Linux and macOS.
const longestSocket = 100

// socketPath returns where the socket of a state folder is. It lies in a
// folder that nobody else can enter, so it is never open to others, however briefly.
func socketPath(stateDir string) (string, error) {
	stateDir, err := filepath.EvalSymlinks(stateDir)
	if err != nil {
		return "", err
	}
	path := filepath.Join(stateDir, "control", "socket")
	if len(path) > longestSocket {
		// Not os.TempDir, on which the daemon and a shell may disagree.
		sum := sha256.Sum256([]byte(stateDir))
		path = fmt.Sprintf("/tmp/nightjar-%d/%x", os.Getuid(), sum[:8])
	}
	dir := filepath.Dir(path)
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Getuid() && os.Getuid() != 0 {
		return "", fmt.Errorf("%s belongs to someone else", dir)
	}
	return path, os.Chmod(dir, 0o700)
}

func listen(stateDir string) (net.Listener, error) {
	path, err := socketPath(stateDir)
	if err != nil {
		return nil, err
	}
	// Whoever left a socket here no longer holds the store.
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	return listener, os.Chmod(path, 0o600)
}
