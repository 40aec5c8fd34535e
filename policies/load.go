package policies

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
)

// FileName is the usual name of the settings file.
const FileName = "nightjar.yaml"

// Load reads a settings file over the defaults. Paths in it are relative to
// its folder, and come back absolute.
func Load(path string) (Config, error) {
	file, err := readSettings(path)
	if err != nil {
		return Config{}, err
	}
	// Secrets come first: any later message may quote a value.
	for _, doc := range file.Docs() {
		if err := refuseSecrets(doc); err != nil {
			return Config{}, err
		}
	}
	cfg := Default()
	cfg.Repo = ""
	if err := file.Decode(&cfg); err != nil {
		return Config{}, err
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return Config{}, err
	}
	// A file that is kept apart from any repository serves the current folder.
	if cfg.Repo == "" && !isRepository(dir) {
		if cfg.Repo, err = os.Getwd(); err != nil {
			return Config{}, err
		}
	}
	cfg.Repo = resolve(dir, cfg.Repo)
	resolvePaths(dir, reflect.ValueOf(&cfg), false)
	return cfg, nil
}

func readSettings(path string) (*yamlfile.File, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &input.Error{
			File: path, Problem: "there is no such file", Remedy: "check the path, or write one with nightjar init",
		}
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.IsDir() {
		return nil, &input.Error{File: path, Problem: "this is a folder", Remedy: "name the " + FileName + " in it"}
	}
	return yamlfile.ReadFrom(path, f)
}

func isRepository(dir string) bool {
	for _, name := range []string{".git", "recipes"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return true
		}
	}
	return false
}

var cloneURL = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*://|[^/:]{2,}:)`)

// IsURL reports whether git would take a location for a URL, as it does
// https://host/path and user@host:path, and not for a path.
func IsURL(location string) bool { return cloneURL.MatchString(location) }

func resolve(dir, path string) string {
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(path) || IsURL(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// resolvePaths makes absolute each string under a field tagged path:"true".
func resolvePaths(dir string, v reflect.Value, isPath bool) {
	switch v.Kind() {
	case reflect.String:
		if isPath && v.String() != "" {
			v.SetString(resolve(dir, v.String()))
		}
	case reflect.Pointer:
		resolvePaths(dir, v.Elem(), isPath)
	case reflect.Slice:
		for i := range v.Len() {
			resolvePaths(dir, v.Index(i), isPath)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				resolvePaths(dir, value, field.Tag.Get("path") == "true")
			}
		}
	default:
	}
}
