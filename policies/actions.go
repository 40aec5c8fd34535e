package policies

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"nightjar/internal/input"
)

// Actions configures measuring through GitHub Actions.
type Actions struct {
	Workflow      string            `yaml:"workflow" doc:"The workflow file that is dispatched."`
	Ref           string            `yaml:"ref" doc:"The branch whose copy of the workflow runs. Default: the repository's own."`
	Inputs        map[string]string `yaml:"inputs" doc:"Inputs besides those that Nightjar knows the workflow to take. They may hold variables such as $COMMIT."`
	Results       []string          `yaml:"results" doc:"Patterns for the artifacts that hold results. The first that gives any is used."`
	Evals         []string          `yaml:"evals" doc:"Patterns for the artifacts that hold accuracy scores."`
	Reruns        int               `yaml:"reruns" doc:"How often a run's flaky jobs are run again."`
	SweepWorkflow string            `yaml:"sweep_workflow" doc:"The workflow file that sweeps a labelled pull request."`
	Visualizer    string            `yaml:"visualizer" doc:"The site that draws unofficial runs. Default: InferenceX's, for its own repository."`
}

// actionsVariables are the names that a workflow's inputs can refer to.
var actionsVariables = []string{
	"NAME", "COMMIT", "BRANCH", "ARM", "RECIPE", "FILE", "IMAGE", "CONC", "POINTS", "EVAL", "SEED", "COMMAND", "JOB",
}

const maxReruns = 10

func defaultActions() Actions {
	return Actions{
		Workflow:      "e2e-tests.yml",
		Results:       []string{"results_bmk", "bmk_*"},
		Evals:         []string{"eval_results_all"},
		Reruns:        1,
		SweepWorkflow: "run-sweep.yml",
	}
}

// Validate checks the section's own keys.
func (a Actions) Validate() error {
	for _, w := range [][2]string{{"workflow", a.Workflow}, {"sweep_workflow", a.SweepWorkflow}} {
		if ext := path.Ext(w[1]); ext != ".yml" && ext != ".yaml" {
			return input.FieldErrorf(w[0],
				"%q is no workflow file; name one in .github/workflows, such as e2e-tests.yml", w[1])
		}
	}
	if a.Reruns < 0 || a.Reruns > maxReruns {
		return input.FieldErrorf("reruns", "%d is out of range; use 0 to %d", a.Reruns, maxReruns)
	}
	if a.Visualizer != "" && !strings.HasPrefix(a.Visualizer, "https://") &&
		!strings.HasPrefix(a.Visualizer, "http://") {
		return input.FieldErrorf("visualizer", "%q is no web address; start it with https://", a.Visualizer)
	}
	if err := artifactPatterns("results", a.Results); err != nil {
		return err
	}
	if err := artifactPatterns("evals", a.Evals); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(a.Inputs)) {
		for _, name := range Variables(a.Inputs[key]) {
			if !slices.Contains(actionsVariables, name) {
				return input.FieldErrorf("inputs", "%s refers to $%s, which Nightjar does not set; did you mean $%s?",
					key, name, input.Nearest(name, actionsVariables))
			}
		}
	}
	return nil
}

func artifactPatterns(key string, patterns []string) error {
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil {
			return input.FieldErrorf(key, "%q is no pattern; write an artifact's name, with * for any text", pattern)
		}
	}
	return nil
}

// Variables lists, in upper case, the names that an input refers to.
func Variables(text string) []string {
	var names []string
	os.Expand(text, func(name string) string {
		names = append(names, strings.ToUpper(name))
		return ""
	})
	return names
}
