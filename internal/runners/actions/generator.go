package actions

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/tuner"
)

// oldGenerator is where InferenceX kept its matrix generator while its options
// were still changing. A tree without the file has all that are used here.
const oldGenerator = "utils/matrix_logic/generate_sweep_configs.py"

// generatorCommand asks InferenceX's generator for a launch's points. It
// filters by workload and concurrency only, so other points may run as well.
func (r *Runner) generatorCommand(ctx context.Context, recipe tuner.Recipe, launch tuner.Launch) ([]string, error) {
	if len(recipe.Files) == 0 {
		return nil, fmt.Errorf("recipe %s names no file", recipe.Key)
	}
	master := strings.TrimPrefix(recipe.Files[0], "inferencex-e2e/")
	if err := errors.Join(checkWords(recipe, []string{strings.TrimPrefix(master, "."), string(recipe.Key)}), checkTwins(recipe, launch)); err != nil {
		return nil, err
	}
	tree, err := r.clone.Tree(ctx, launch.Commit)
	if err != nil {
		return nil, err
	}
	source, err := fs.ReadFile(tree, oldGenerator)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return generatorWords(string(source), master, recipe, launch), nil
}

func generatorWords(source, master string, recipe tuner.Recipe, launch tuner.Launch) []string {
	_, ownOptions, known := strings.Cut(source, "'test-config',")
	has := func(text, option string) bool { return !known || strings.Contains(text, "'"+option+"'") }
	words := []string{"test-config", "--config-files", master, "--config-keys", string(recipe.Key)}
	filter := func(option, declaredIn string, values func([]tuner.Point) []string) {
		if asked := values(launch.Points); len(asked) > 0 && !slices.Equal(asked, values(recipe.Points)) && has(declaredIn, option) {
			words = append(append(words, option), asked...)
		}
	}
	filter("--conc", ownOptions, concurrencies)
	filter("--seq-lens", ownOptions, sequenceLengths)
	filter("--scenario-type", source, scenarios)
	switch optOut := has(source, "--no-evals"); {
	case optOut && !wantsScores(recipe, launch):
		words = append(words, "--no-evals")
	case !optOut && wantsScores(recipe, launch) && has(source, "--run-evals"):
		words = append(words, "--run-evals")
	}
	return words
}

// sequenceLengths returns nothing if the generator has no name for one of them.
func sequenceLengths(points []tuner.Point) []string {
	names := map[[2]int]string{{1024, 1024}: "1k1k", {1024, 8192}: "1k8k", {8192, 1024}: "8k1k"}
	var words []string
	for _, p := range points {
		if name, ok := names[[2]int{p.ISL, p.OSL}]; ok {
			words = append(words, name)
		} else if p.Dataset != tuner.Agentic {
			return nil
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

func scenarios(points []tuner.Point) []string {
	var words []string
	if slices.ContainsFunc(points, func(p tuner.Point) bool { return p.Dataset == tuner.Agentic }) {
		words = append(words, "agentic-coding")
	}
	if slices.ContainsFunc(points, func(p tuner.Point) bool { return p.Dataset != tuner.Agentic }) {
		words = append(words, "fixed-seq-len")
	}
	return words
}

// checkTwins refuses points whose result rows would be alike in every field.
func checkTwins(recipe tuner.Recipe, launch tuner.Launch) error {
	for _, p := range launch.Points {
		for _, twin := range recipe.Points {
			differs := twin.Shape != p.Shape
			if twin.Shape = p.Shape; differs && twin.ID() == p.ID() {
				return input.Errorf("%s has two rows for point %s, and their results cannot be told apart; give one a key of its own", recipe.Key, p.ID())
			}
		}
	}
	return nil
}
