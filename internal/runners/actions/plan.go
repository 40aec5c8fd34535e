package actions

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/redact"
	"nightjar/internal/runners/jobdir"
	"nightjar/tuner"
)

// maxInputs is GitHub's limit on the size of a dispatch's inputs.
const maxInputs = 65535

// plan turns a job into runs: one for each launch or, where the workflow takes
// $JOB, one for them all, which puts the arms on one node.
func (r *Runner) plan(ctx context.Context, job tuner.Job) (*record, error) {
	dir, err := jobdir.Of(r.dir, job.Key)
	if err != nil {
		return nil, err
	}
	if job, err = redact.Value(job); err != nil { // it is saved, and may be shown in a run's log
		return nil, err
	}
	w, err := r.workflow(ctx)
	if err != nil {
		return nil, err
	}
	rec := &record{
		Job: job, Workflow: w.file, Ref: w.ref, Whole: w.uses("JOB"), Created: r.now(),
		Results: make([]tuner.LaunchResult, len(job.Launches)), dir: dir,
	}
	for i, launch := range job.Launches {
		singleNode := slices.ContainsFunc(launch.Points, func(p tuner.Point) bool { return !p.MultiNode })
		if w.dropsEvals && singleNode && wantsScores(job.RecipeOf(launch), launch) {
			return nil, w.errDropsEvals()
		}
		rec.branchOf(launch.Commit)
		switch {
		case !rec.Whole:
			rec.Runs = append(rec.Runs, &run{Name: fmt.Sprintf("nightjar-%s-%d-%s", job.Key, i+1, launch.Arm), Launches: []int{i}})
		case i == 0:
			rec.Runs = []*run{{Name: fmt.Sprintf("nightjar-%s-%s", job.Key, job.Purpose), Launches: []int{i}}}
		default:
			rec.Runs[0].Launches = append(rec.Runs[0].Launches, i)
		}
	}
	for _, run := range rec.Runs {
		if run.Inputs, err = r.inputs(ctx, w, rec, run); err != nil {
			return nil, err
		}
		w.shorten(rec, run)
	}
	if job.Fork {
		return rec, r.disarm(ctx, rec)
	}
	return rec, nil
}

// plainWord is what may go into an input. Workflows paste inputs into shell
// scripts, and a recipe's text can come from anyone's pull request.
var plainWord = regexp.MustCompile(`^\w[\w.+:/@#=-]*$`)

func (r *Runner) inputs(ctx context.Context, w workflow, rec *record, run *run) (map[string]string, error) {
	values := map[string]string{}
	for name, words := range variables(rec, run) {
		if !w.uses(name) {
			continue
		}
		if err := checkWords(rec.Job.Recipe, words); err != nil {
			return nil, err
		}
		values[name] = strings.Join(words, " ")
	}
	if w.uses("COMMAND") {
		launch := rec.Job.Launches[run.Launches[0]]
		words, err := r.generatorCommand(ctx, rec.Job.RecipeOf(launch), launch)
		if err != nil {
			return nil, err
		}
		values["COMMAND"] = strings.Join(words, " ")
	}
	if rec.Whole {
		data, err := json.Marshal(portable(rec.Job))
		if err != nil {
			return nil, err
		}
		values["JOB"] = string(data)
	}
	inputs := map[string]string{}
	for name, text := range w.inputs {
		inputs[name] = os.Expand(text, func(v string) string { return values[strings.ToUpper(v)] })
	}
	if data, _ := json.Marshal(inputs); len(data) > maxInputs {
		return nil, input.Errorf("the inputs for %s take %d bytes, and GitHub allows %d; split the recipe", rec.Job.Recipe.Key, len(data), maxInputs)
	}
	return inputs, nil
}

func checkWords(recipe tuner.Recipe, words []string) error {
	for _, word := range words {
		if word != "" && !plainWord.MatchString(word) {
			return input.Errorf("%q of recipe %q is not safe to hand to a workflow; use only letters, digits and . _ + : / @ # = -", word, recipe.Key)
		}
	}
	return nil
}

func variables(rec *record, run *run) map[string][]string {
	job, launch := rec.Job, rec.Job.Launches[run.Launches[0]]
	recipe := job.RecipeOf(launch)
	var ids []string
	for _, p := range launch.Points {
		ids = append(ids, string(p.ID()))
	}
	return map[string][]string{
		"NAME":   {run.Name},
		"COMMIT": {string(launch.Commit)},
		"BRANCH": {rec.branchOf(launch.Commit)},
		"ARM":    {string(launch.Arm)},
		"RECIPE": {string(recipe.Key)},
		"FILE":   recipe.Files[:min(len(recipe.Files), 1)],
		"IMAGE":  {launch.Image},
		"CONC":   concurrencies(launch.Points),
		"POINTS": ids,
		"EVAL":   {strconv.FormatBool(wantsScores(job.RecipeOf(launch), launch))},
		"SEED":   {strconv.FormatUint(job.Seed, 10)},
	}
}

func wantsScores(r tuner.Recipe, l tuner.Launch) bool { return r.Eval && l.Eval }

func concurrencies(points []tuner.Point) []string {
	var concs []int
	for _, p := range points {
		concs = append(concs, p.Conc)
	}
	slices.Sort(concs)
	var words []string
	for _, c := range slices.Compact(concs) {
		words = append(words, strconv.Itoa(c))
	}
	return words
}

// portable drops what the other side reads from the checkout anyway. Inputs
// are limited in size, and shown in the run's log.
func portable(job tuner.Job) tuner.Job {
	job.Recipe.Settings, job.Recipe.ByPoint, job.Recipe.Tune = tuner.Settings{}, nil, nil
	return job
}
