package git

import (
	"context"

	"nightjar/tuner"
)

// RehearsePush does all that Push does short of sending anything, so the
// remote checks the credential but gains no branch.
func (c *Clone) RehearsePush(ctx context.Context, commit tuner.Commit) error {
	_, err := c.reach(ctx, "push", "--dry-run", "--quiet", "--no-verify", "--", c.remote, string(commit)+":refs/heads/"+BranchPrefix+"rehearsal")
	return err
}

// Version returns the release of the git program, as it prints it.
func Version(ctx context.Context) (string, error) {
	return run(ctx, "", call{args: []string{"version"}})
}

// Objects returns the folder in which the repository keeps what is pushed to it.
func (w WorkTree) Objects(ctx context.Context) (string, error) {
	return w.git(ctx, "rev-parse", "--path-format=absolute", "--git-path", "objects")
}
