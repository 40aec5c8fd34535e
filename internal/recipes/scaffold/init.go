package scaffold

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"nightjar/internal/input"
	"nightjar/internal/recipes"
	"nightjar/internal/recipes/inferencex"
	"nightjar/internal/recipes/native"
	"nightjar/tuner"
)

// Request says what to set up.
type Request struct {
	Settings string    // where the settings file is, or belongs
	Command  string    // a line to make a recipe from; may be empty
	Key      tuner.Key // that recipe's key; empty for its model's name
}

// Format is a way of keeping recipes.
type Format string

// The formats.
const (
	Native     Format = "native"
	InferenceX Format = "inferencex"
)

// Result says what Init did. Paths are relative to the repository.
type Result struct {
	Format  Format   `json:"format"`
	Recipes int      `json:"recipes"` // how many the repository has now
	Files   []string `json:"files"`   // written
	Kept    []string `json:"kept"`    // there already
	Notes   []string `json:"notes"`
}

// Init writes the files that a working tree lacks.
func Init(root *os.Root, request Request) (Result, error) {
	result := Result{Format: Native, Files: []string{}, Kept: []string{}, Notes: []string{}}
	if inferencex.Is(root.FS()) {
		result.Format = InferenceX
	}
	drafts, passedOver, err := request.drafts(root.FS())
	if err != nil {
		return result, err
	}
	if err := result.writeSettings(root, request.Settings); err != nil {
		return result, err
	}
	if result.Format == InferenceX && len(result.Files) > 0 {
		result.Notes = append(result.Notes, "put a token in GITHUB_TOKEN that may write the repository's contents, pull requests, actions and workflows",
			"nights may spend GPU time on every recipe; list your own in recipes.include")
	}
	for _, d := range drafts {
		if err := root.MkdirAll(native.Folder, 0o755); err != nil {
			return result, err
		}
		if err := result.create(root.OpenFile, d.path(), d.path(), d.text); err != nil {
			return result, err
		}
		for _, note := range d.notes {
			result.Notes = append(result.Notes, d.path()+": "+note)
		}
	}
	result.Notes = append(result.Notes, passedOver...)
	repository, err := recipes.Detect(root.FS()).Read(root.FS())
	result.Recipes = len(repository.Recipes)
	for _, r := range repository.Recipes {
		if slices.ContainsFunc(drafts, func(d draft) bool { return d.key == r.Key }) {
			result.Notes = append(result.Notes, r.Problems...)
		}
	}
	return result, err
}

func (r Request) drafts(tree fs.FS) (drafts []draft, passedOver []string, err error) {
	repository, err := recipes.Detect(tree).Read(tree)
	switch {
	case err != nil:
		return nil, nil, err
	case r.Command == "" && r.Key != "":
		return nil, nil, input.Errorf("--key names the recipe made from a command line; give one, or leave --key out")
	case r.Command == "" && (len(repository.Recipes) > 0 || inferencex.Is(tree)):
		return nil, nil, nil
	case r.Command == "":
		drafts, passedOver = fromDeployments(tree)
		return drafts, passedOver, nil
	case inferencex.Is(tree):
		return nil, nil, input.Errorf("this is an InferenceX repository, whose recipes are in its master configs; leave the command line out")
	case r.Key != "" && !native.ValidKey(r.Key):
		return nil, nil, input.Errorf("%q cannot be a recipe's key; use letters, digits, - and _ and single dots", r.Key)
	}
	d, err := fromCommand(r.Command)
	if err != nil {
		return nil, nil, err
	}
	if r.Key != "" {
		d.key = r.Key
	}
	if i := slices.IndexFunc(repository.Recipes, func(old tuner.Recipe) bool { return old.Key == d.key }); i >= 0 {
		return nil, nil, input.Errorf("%s is there already, and was left as it is; name the new recipe with --key", repository.Recipes[i].Files[0])
	}
	return []draft{d}, nil, nil
}

func (r *Result) writeSettings(root *os.Root, file string) error {
	repo, err := filepath.Abs(root.Name())
	if err != nil {
		return err
	}
	if file, err = filepath.Abs(file); err != nil {
		return err
	}
	shown, where := file, repo
	if inside, err := filepath.Rel(repo, file); err == nil && filepath.IsLocal(inside) {
		shown = inside
		where, _ = filepath.Rel(filepath.Dir(inside), ".") // both are relative
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return r.create(os.OpenFile, file, shown, settingsFor(root.FS(), where))
}

// create writes a file unless anything has its name, even a broken link.
func (r *Result) create(open func(string, int, fs.FileMode) (*os.File, error), name, shown, text string) error {
	f, err := open(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		r.Kept = append(r.Kept, shown)
		return nil
	} else if err != nil {
		return err
	}
	r.Files = append(r.Files, shown)
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}
