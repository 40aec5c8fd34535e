package main

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex"
	"nightjar/policies"
)

// config returns the settings in force. Repo is an absolute path or a URL.
func (a *app) config() (cfg policies.Config, err error) {
	cfg = policies.Default()
	cfg.Repo = a.home()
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

// home returns the folder that a command is about: the current one or, from
// within a checkout, the nearest above it that has settings or recipes.
func (a *app) home() string {
	if a.homeDir == "" {
		a.homeDir = findHome()
	}
	return a.homeDir
}

func findHome() string {
	has := func(dir, name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	nearest := ""
	for dir := "."; ; dir = filepath.Join(dir, "..") {
		top := has(dir, ".git")
		if nearest == "" && (top || settingsIn(dir) != "" || has(dir, "recipes") || inferencex.Is(os.DirFS(dir))) {
			nearest = dir
		}
		if top {
			return nearest
		}
		if abs, err := filepath.Abs(dir); err != nil || abs == filepath.Dir(abs) {
			return "."
		}
	}
}

// settingsIn returns a folder's settings file, in whatever letter case, or "".
func settingsIn(dir string) string {
	entries, _ := os.ReadDir(dir) // what cannot be listed has none
	for _, name := range []string{policies.FileName, "nightjar.yml"} {
		// Lower case sorts last, and wins.
		for _, entry := range slices.Backward(entries) {
			if strings.EqualFold(entry.Name(), name) && !entry.IsDir() {
				return filepath.Join(dir, entry.Name())
			}
		}
	}
	return ""
}

// configPath returns the settings file: --config, else the one at home or, with
// --repo, in the current folder or that one; "" if there is none.
func (a *app) configPath() string {
	if a.configFile != "" {
		return a.configFile
	}
	if a.repoDir != "" {
		return cmp.Or(settingsIn("."), settingsIn(a.repoDir))
	}
	return settingsIn(a.home())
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
	if _, err := os.Stat(filepath.Join(repo, "objects", "pack")); err == nil {
		return nil, input.Errorf("this command needs a working tree, and %s is a bare repository; name a checkout with --repo", repo)
	}
	return os.OpenRoot(repo)
}
