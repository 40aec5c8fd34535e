package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"nightjar/internal/git"
	"nightjar/internal/input"
	"nightjar/policies"
)

// stateDir is the folder of everything that Nightjar keeps about one repository.
type stateDir string

func (d stateDir) path(name string) string { return filepath.Join(string(d), name) }

// state returns the state folder, and creates it if need be.
func (a *app) state(ctx context.Context, cfg policies.Config) (stateDir, error) {
	dir := a.stateDir
	if dir == "" {
		repo, err := remoteOf(ctx, cfg)
		if err != nil {
			return "", err
		}
		home := os.Getenv("XDG_STATE_HOME")
		if !filepath.IsAbs(home) {
			if home, err = os.UserHomeDir(); err != nil {
				return "", input.Errorf("there is no home folder for Nightjar's state; name a folder with --state")
			}
			home = filepath.Join(home, ".local", "state")
		}
		sum := sha256.Sum256([]byte(repo))
		dir = filepath.Join(home, "nightjar", fmt.Sprintf("%s-%x", strings.TrimSuffix(path.Base(repo), ".git"), sum[:4]))
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return stateDir(dir), os.MkdirAll(dir, 0o700)
}

// owner returns the repository whose state the folder holds, or "" for a new folder.
func (d stateDir) owner() string {
	text, _ := os.ReadFile(d.path("repository"))
	return strings.TrimSpace(string(text))
}

// claim refuses a folder that holds another repository's state, where that
// one's pull requests would seem to have been closed. A checkout may move.
func (d stateDir) claim(remote string) error {
	file := d.path("repository")
	if u, err := url.Parse(remote); err == nil && u.User != nil {
		u.User = nil
		remote = u.String()
	}
	owner := d.owner()
	if owner == remote {
		return nil
	}
	if _, err := os.Stat(owner); err == nil || policies.IsURL(owner) {
		return input.Errorf("%s holds the state of %s, not of %s; name another --state or, if the two are one repository, delete %s", d, owner, remote, file)
	}
	return os.WriteFile(file, []byte(remote+"\n"), 0o600)
}

// remoteOf returns the repository as git reaches it: a URL, or a checkout's top folder.
func remoteOf(ctx context.Context, cfg policies.Config) (string, error) {
	if policies.IsURL(cfg.Repo) {
		return cfg.Repo, nil
	}
	dir, err := filepath.EvalSymlinks(cfg.Repo)
	if err == nil {
		dir, err = git.WorkTree(dir).Root(ctx)
	}
	if err == nil {
		return dir, nil
	}
	why := fmt.Sprintf(" (%v)", err)
	if strings.Contains(why, "not a git repository") {
		why = ""
	}
	return "", input.Errorf("%s is not a git repository%s; name one with --repo, or run git init and commit the recipes", cfg.Repo, why)
}
