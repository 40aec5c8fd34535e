package process

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// Output runs a short-lived tool and returns what it printed. Its error holds
// the tool's own complaint. A nil env is this process's.
func Output(ctx context.Context, timeout time.Duration, env []string, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = env, &stdout, &stderr, time.Second
	err := cmd.Run()
	if err == nil {
		return stdout.String(), nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	if stderr.Len() == 0 {
		stderr = stdout
	}
	said := strings.Join(strings.Fields(stderr.String()), " ")
	if said = strings.ToValidUTF8(said[max(0, len(said)-500):], ""); said == "" {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return "", fmt.Errorf("%s: %s (%w)", name, strings.TrimPrefix(said, name+": "), err)
}

// Pause waits for d, and returns the context's cause if it ends first.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// Installed reports whether a program is on PATH.
func Installed(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}
