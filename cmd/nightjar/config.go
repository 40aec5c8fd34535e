package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"nightjar/internal/input"
	"nightjar/policies"
)

// config returns the settings in force. Repo is an absolute path or a URL.
func (a *app) config() (cfg policies.Config, err error) {
	cfg = policies.Default()
	if file := a.configPath(); file != "" {
		if cfg, err = policies.Load(file); err != nil {
			return cfg, err
		}
	}
	if a.repoDir != "" {
		cfg.Repo = a.repoDir
	}
	if !policies.IsURL(cfg.Repo) {
		cfg.Repo, err = filepath.Abs(cfg.Repo)
	}
	return cfg, err
}

// configPath returns the settings file: --config, else the one in the current
// folder, else the one in --repo; "" if there is none.
func (a *app) configPath() string {
	if a.configFile != "" {
		return a.configFile
	}
	for _, dir := range []string{".", a.repoDir} {
		for _, name := range []string{policies.FileName, "nightjar.yml"} {
			file := filepath.Join(dir, name)
			if info, err := os.Lstat(file); err == nil && !info.IsDir() {
				return file
			}
		}
	}
	return ""
}

// workTree opens the repository's files as they are on disk. No path, and no
// symbolic link, leads out of it.
func (a *app) workTree() (*os.Root, error) {
	cfg, err := a.config()
	if err != nil {
		return nil, err
	}
	return openWorkTree(cfg.Repo)
}

func openWorkTree(repo string) (*os.Root, error) {
	if policies.IsURL(repo) {
		return nil, input.Errorf("this command needs a working tree, and the repository is a URL; name a checkout with --repo")
	}
	if info, err := os.Stat(repo); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil, input.Errorf("the repository %s is not a folder; name one with --repo", repo)
	}
	return os.OpenRoot(repo)
}
