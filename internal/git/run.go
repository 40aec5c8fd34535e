package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// commandTimeout is generous because a first fetch can be large.
	commandTimeout = 20 * time.Minute
	// staleLock is far longer than git holds a lock on a ref or on its settings.
	staleLock = time.Minute
)

// call is one run of git.
type call struct {
	args   []string
	env    []string
	stdin  []byte
	stdout io.Writer // if nil, the output is returned
	secret string    // kept out of errors
	// family has all that git started stop with it. None of them can ask at the terminal then.
	family bool
}

var urlUser = regexp.MustCompile(`://[^/\s]+@`)

// foreignVariables would point git away from the clone if Nightjar were started
// from a hook, or change what a path or a patch means.
var foreignVariables = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES",
	"GIT_QUARANTINE_PATH", "GIT_COMMON_DIR", "GIT_NAMESPACE", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS", "GIT_DIFF_OPTS"}

// stockGit is the environment of a git with none of the user's settings. Hooks,
// signing, filters and line ends would make commits and checkouts differ from
// one machine to the next.
var stockGit = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_CONFIG_PARAMETERS=",
	"GIT_CONFIG_COUNT=2", "GIT_CONFIG_KEY_0=core.attributesFile", "GIT_CONFIG_VALUE_0=" + os.DevNull,
	"GIT_CONFIG_KEY_1=" + durable[0], "GIT_CONFIG_VALUE_1=" + durable[1], "GIT_LITERAL_PATHSPECS=1"}

// durable has commits outlast a power cut, as does the store that names them.
// Git heeds it from version 2.36 on.
var durable = [2]string{"core.fsync", "committed"}

func run(ctx context.Context, dir string, c call) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "git", c.args...)
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return slices.Contains(foreignVariables, name)
	})
	cmd.Env = slices.Concat(cmd.Env, []string{"GIT_TERMINAL_PROMPT=0", "LC_ALL=C"}, c.env)
	// Asked to stop, git removes its locks; killed, it leaves them.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if c.family {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	}
	cmd.WaitDelay = 5 * time.Second
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(c.stdin), &stdout, &stderr
	if c.stdout != nil {
		cmd.Stdout = c.stdout
	}
	// A master connection of ssh outlives git, and holds its standard error open.
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		said := urlUser.ReplaceAllString(strings.Join(strings.Fields(stderr.String()), " "), "://")
		if c.secret != "" {
			said = strings.ReplaceAll(said, c.secret, "[secret]")
		}
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return "", fmt.Errorf("git %s: %s (%w)", c.args[0], said, err)
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}

// Version returns the release of the git program, as it prints it.
func Version(ctx context.Context) (string, error) {
	return run(ctx, "", call{args: []string{"version"}})
}

// inside runs git in the clone. A lock that a crash left behind is cleared.
func (c *Clone) inside(ctx context.Context, cl call) (string, error) {
	cl.env = slices.Concat(cl.env, []string{"GIT_DIR=."})
	out, err := run(ctx, c.dir, cl)
	if err != nil && strings.Contains(err.Error(), "File exists") && c.clearLocks() {
		return run(ctx, c.dir, cl)
	}
	return out, err
}

func (c *Clone) clearLocks() (cleared bool) {
	_ = filepath.WalkDir(c.dir, func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".lock") {
			info, err := os.Lstat(path)
			cleared = err == nil && time.Since(info.ModTime()) > staleLock && os.Remove(path) == nil || cleared
		}
		return nil
	})
	return cleared
}

// run runs a command that needs nothing but the clone.
func (c *Clone) run(ctx context.Context, cl call) (string, error) {
	cl.env = slices.Concat(stockGit, cl.env)
	return c.inside(ctx, cl)
}

func (c *Clone) git(ctx context.Context, args ...string) (string, error) {
	return c.run(ctx, call{args: args})
}

// answeredNo reports whether git exited with 1, which its queries use for "no".
func answeredNo(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
}
