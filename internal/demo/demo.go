// Package demo writes a sample repository on which one ordinary night has a
// win, a change with no effect and a harmful one to tell apart.
package demo

import (
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"

	"nightjar/internal/demo/gguf"
	"nightjar/internal/git"
	"nightjar/internal/input"
	"nightjar/internal/shellword"
)

// Engine is the server that the demo tunes.
type Engine string

// The engines.
const (
	LlamaCpp  Engine = "llama.cpp"
	Simulated Engine = "simulated"
)

// marker is the file by which an earlier demo's folder is known, and may be replaced.
const marker = ".nightjar-demo"

//go:embed sample
var sample embed.FS

// Demo is a folder that is ready for a night.
type Demo struct {
	Engine Engine
	Dir    string
}

// Config returns the path of the demo's settings.
func (d Demo) Config() string { return filepath.Join(d.Dir, "nightjar.yaml") }

// Repo returns the path of the sample repository.
func (d Demo) Repo() string { return filepath.Join(d.Dir, "repo") }

// State returns the path of the demo's state folder.
func (d Demo) State() string { return filepath.Join(d.Dir, "state") }

// Write fills dir, or a new temporary folder if it is empty. Without an
// engine, it takes llama-server if that is on PATH.
func Write(ctx context.Context, dir string, engine Engine) (Demo, error) {
	engine, server, err := findServer(engine)
	if err != nil {
		return Demo{}, err
	}
	d := Demo{Engine: engine}
	if d.Dir, err = claim(dir); err != nil {
		return d, err
	}
	var model bytes.Buffer
	path := filepath.Join(d.Dir, "toy.gguf")
	if err := errors.Join(gguf.Write(&model), os.WriteFile(path, model.Bytes(), 0o644)); err != nil {
		return d, err
	}
	if err := d.render(values{Serve: server + ` --model "$MODEL" --port "$PORT"`, Model: path, Simulated: engine == Simulated}); err != nil {
		return d, err
	}
	return d, git.WorkTree(d.Repo()).Init(ctx, "Add the sample recipes")
}

func findServer(engine Engine) (Engine, string, error) {
	path, err := exec.LookPath("llama-server")
	switch {
	case engine != "" && engine != LlamaCpp && engine != Simulated:
		return "", "", input.Errorf("--engine %q is not one of %s and %s", engine, LlamaCpp, Simulated)
	case engine != Simulated && err == nil:
		path, err = filepath.Abs(path)
		return LlamaCpp, shellword.Quote(path), err
	case engine == LlamaCpp:
		return "", "", errors.New("llama-server is not on PATH; install llama.cpp, or use --engine simulated")
	}
	self, err := os.Executable()
	return Simulated, shellword.Quote(self, "simulate", "--sim-speed", "2"), err
}

// claim returns an empty folder. It clears only what an earlier demo wrote.
func claim(dir string) (_ string, err error) {
	if dir == "" {
		if dir, err = os.MkdirTemp("", "nightjar-demo-"); err != nil {
			return "", err
		}
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		if _, err := os.Stat(filepath.Join(dir, marker)); err != nil {
			return "", input.Errorf("%s holds files that are not a demo's; name an empty or new folder with --dir", dir)
		}
		if err := errors.Join(os.RemoveAll(Demo{Dir: dir}.Repo()), os.RemoveAll(Demo{Dir: dir}.State())); err != nil {
			return "", err
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	return dir, os.WriteFile(filepath.Join(dir, marker), nil, 0o644)
}

type values struct {
	Serve, Model string
	Simulated    bool
}

func (d Demo) render(v values) error {
	// A JSON string is a YAML string too.
	quote := func(s string) (string, error) {
		text, err := json.Marshal(s)
		return string(text), err
	}
	return fs.WalkDir(sample, "sample", func(name string, entry fs.DirEntry, err error) error {
		target := filepath.Join(d.Dir, strings.TrimPrefix(name, "sample"))
		if err != nil || entry.IsDir() {
			return errors.Join(err, os.MkdirAll(target, 0o755))
		}
		t, err := template.New(entry.Name()).Funcs(template.FuncMap{"quote": quote}).ParseFS(sample, name)
		if err != nil {
			return err
		}
		var text bytes.Buffer
		if err := t.Execute(&text, v); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return os.WriteFile(target, text.Bytes(), 0o644)
	})
}
