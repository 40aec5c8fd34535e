package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"nightjar/internal/keylock"
	"nightjar/tuner"
)

// BranchPrefix starts the name of every branch that Nightjar pushes.
const BranchPrefix = "nightjar/"

// ErrMoved means that a branch holds a commit that Nightjar did not expect.
var ErrMoved = errors.New("someone else pushed to the branch")

// ErrNoRef means that the remote has no such branch.
var ErrNoRef = errors.New("the repository has no such branch")

// reach runs a command that talks to the remote. It keeps the user's settings,
// which hold proxies, certificates and logins, but for those that are meant for
// the user's own commits. The credential travels in the environment, so that it
// shows in no process list and no file.
func (c *Clone) reach(ctx context.Context, args ...string) (string, error) {
	settings := [][2]string{durable, {"core.hooksPath", os.DevNull}, {"core.logAllRefUpdates", "false"}, {"push.gpgSign", "false"},
		{"push.pushOption", ""}, {"push.recurseSubmodules", "no"}, {"fetch.recurseSubmodules", "no"}, {"fetch.pruneTags", "false"}}
	// The receiving end of a push to a folder would outlive git, and make a branch that is no longer wanted.
	local := filepath.IsAbs(c.remote) || strings.HasPrefix(c.remote, "file://")
	cl := call{args: args, family: local && args[0] == "push"}
	if c.credentials != nil {
		header, err := c.credentials(ctx)
		if err != nil {
			return "", err
		}
		// A credential that is refused must not give way to the user's own.
		settings = append(settings, [2]string{"credential.helper", ""}, [2]string{"http." + c.remote + ".extraHeader", "Authorization: " + header})
		cl.env, cl.secret = []string{"GIT_ASKPASS="}, header[strings.LastIndex(header, " ")+1:]
	}
	// The user's environment may hold settings already.
	n, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	for _, s := range settings {
		cl.env = append(cl.env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", n, s[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", n, s[1]))
		n++
	}
	cl.env = append(cl.env, "GIT_CONFIG_COUNT="+strconv.Itoa(n))
	out, err := c.inside(ctx, cl)
	switch said := fmt.Sprint(err); {
	// Git answers a refusal by asking for a name, and then reports only that it may not ask.
	case c.credentials != nil && strings.Contains(said, "could not read Username"):
		err = fmt.Errorf("git %s: the server refuses the forge's credential; test it with 'nightjar doctor'", args[0])
	// Here its advice runs to a page, and would change the repository's settings.
	case strings.Contains(said, "(branch is currently checked out)"), strings.Contains(said, "(deletion of the current branch prohibited)"):
		err = errors.New("the branch is checked out in the repository; switch to another")
	}
	return out, err
}

// DefaultBranch returns the remote's own: a checkout's main line, or else the
// branch that HEAD names.
func (c *Clone) DefaultBranch(ctx context.Context) (string, error) {
	if filepath.IsAbs(c.remote) {
		if branch := WorkTree(c.remote).mainLine(ctx); branch != "" {
			return branch, nil
		}
	}
	out, err := c.reach(ctx, "ls-remote", "--symref", "--", c.remote, "HEAD")
	if err != nil {
		return "", err
	}
	rest, ok := strings.CutPrefix(out, "ref: refs/heads/")
	if !ok {
		return "", errors.New("the repository has no commit, or is on no branch; commit the recipes, or set branch in nightjar.yaml")
	}
	branch, _, _ := strings.Cut(rest, "\t")
	return branch, nil
}

// Head returns the commit of a branch on the remote, or "" if it has no such branch.
func (c *Clone) Head(ctx context.Context, branch string) (tuner.Commit, error) {
	ref := "refs/heads/" + branch
	out, err := c.reach(ctx, "ls-remote", "--", c.remote, ref)
	for line := range strings.SplitSeq(out, "\n") {
		if commit, name, _ := strings.Cut(line, "\t"); name == ref {
			return tuner.Commit(commit), nil
		}
	}
	return "", err
}

// Fetch brings a full ref, such as refs/heads/main, and returns its commit.
func (c *Clone) Fetch(ctx context.Context, ref string) (tuner.Commit, error) {
	local := "refs/fetched/" + strings.TrimPrefix(ref, "refs/")
	// Two fetches of one ref would fail each other.
	unlock, err := keylock.Paths.Lock(ctx, c.dir+"/"+local)
	if err != nil {
		return "", err
	}
	defer unlock()
	_, err = c.reach(ctx, "fetch", "--quiet", "--no-tags", "--no-auto-gc", "--no-write-fetch-head", "--update-shallow",
		"--", c.remote, "+"+ref+":"+local)
	if err != nil && strings.Contains(err.Error(), "couldn't find remote ref") {
		return "", fmt.Errorf("%w: %s", ErrNoRef, strings.TrimPrefix(ref, "refs/heads/"))
	}
	if err != nil {
		return "", err
	}
	out, err := c.git(ctx, "rev-parse", "--verify", local)
	return tuner.Commit(out), err
}

var commitSpelling = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// Push creates a branch at a commit, or fast-forwards it there.
func (c *Clone) Push(ctx context.Context, commit tuner.Commit, branch string) error {
	if err := own(branch); err != nil {
		return err
	}
	// In a refspec, no commit would mean "delete", and a leading + "force".
	if !commitSpelling.MatchString(string(commit)) {
		return fmt.Errorf("refusing to push %q, which is not a commit, to %s", commit, branch)
	}
	_, err := c.reach(ctx, "push", "--quiet", "--no-verify", "--", c.remote, string(commit)+":refs/heads/"+branch)
	return err
}

// RehearsePush does all that Push does short of sending anything, so the
// remote checks the credential but gains no branch.
func (c *Clone) RehearsePush(ctx context.Context, commit tuner.Commit) error {
	_, err := c.reach(ctx, "push", "--dry-run", "--quiet", "--no-verify", "--", c.remote, string(commit)+":refs/heads/"+BranchPrefix+"rehearsal")
	return err
}

// DeleteBranch deletes a branch if it still stands at expected, and returns
// ErrMoved if it stands elsewhere. A branch that is gone already is no error.
func (c *Clone) DeleteBranch(ctx context.Context, branch string, expected tuner.Commit) error {
	if err := own(branch); err != nil {
		return err
	}
	head, err := c.Head(ctx, branch)
	if err != nil || head == "" {
		return err
	}
	if head != expected {
		return ErrMoved
	}
	// The lease closes the gap between looking and deleting.
	ref := "refs/heads/" + branch
	_, err = c.reach(ctx, "push", "--quiet", "--no-verify", "--force-with-lease="+ref+":"+string(expected), "--", c.remote, ":"+ref)
	return err
}

func own(branch string) error {
	if !strings.HasPrefix(branch, BranchPrefix) {
		return fmt.Errorf("refusing to write branch %q, which is outside %s*", branch, BranchPrefix)
	}
	return nil
}
