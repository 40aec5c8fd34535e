package actions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-github/v62/github"

	"nightjar/internal/checklist"
	"nightjar/internal/githubapi"
	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
	"nightjar/policies"
)

// knownInputs are the inputs of the workflows that need no configuration,
// under the input by which each is recognised.
var knownInputs = map[string]map[string]string{
	"generate-cli-command": {"generate-cli-command": "$COMMAND", "test-name": "$NAME", "ref": "$COMMIT"},
	"nightjar-job":         {"nightjar-job": "$JOB", "name": "$NAME"},
}

var setsEvals = regexp.MustCompile(`\bEVALS[=:]`)

// workflow is the one that is dispatched, checked against its own file.
type workflow struct {
	file, ref string
	inputs    map[string]string // with their variables unexpanded
	// dropsEvals is set for a copy of InferenceX's from August 2026, which never
	// fills in its list of single-node evaluations, and so runs none.
	dropsEvals bool
	brief      briefInput
}

func (w workflow) errDropsEvals() error {
	return &input.Error{
		File: ".github/workflows/" + w.file, Problem: "it never sets EVALS, so single-node recipes get no accuracy score",
		Remedy: "update it, or set runner.actions.ref to a branch where it is mended",
	}
}

func (w workflow) uses(variable string) bool { return len(w.carriers(variable)) > 0 }

// carriers lists the inputs that hold a variable.
func (w workflow) carriers(variable string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.inputs)), func(name string) bool {
		return !slices.Contains(policies.Variables(w.inputs[name]), variable)
	})
}

// workflow reads the workflow's file, so that a mistake costs no GPU time.
func (r *Runner) workflow(ctx context.Context) (workflow, error) {
	w := workflow{file: path.Base(r.cfg.Workflow), ref: r.cfg.Ref, inputs: map[string]string{}}
	if w.ref == "" {
		repo, err := r.api.Repository(ctx)
		if err != nil {
			return w, err
		}
		w.ref = repo.GetDefaultBranch()
	}
	name := ".github/workflows/" + w.file
	content, _, _, err := r.api.Repositories.GetContents(ctx, r.api.Owner, r.api.Name, name, &github.RepositoryContentGetOptions{Ref: w.ref})
	if githubapi.Status(err) == http.StatusNotFound || err == nil && content == nil {
		return w, input.Errorf("%s has no %s on %s; commit it there, or set runner.actions.workflow", r.api.FullName(), name, w.ref)
	}
	if err != nil {
		return w, err
	}
	text, err := content.GetContent()
	if err != nil {
		return w, fmt.Errorf("reading %s: %w", name, err)
	}
	file, err := yamlfile.Parse(name, []byte(text))
	if err != nil {
		return w, err
	}
	w.dropsEvals = strings.Contains(text, "eval-config=$EVALS") && !setsEvals.MatchString(text)
	declared := file.Root().Get("on", "workflow_dispatch", "inputs")
	for _, mark := range slices.Sorted(maps.Keys(knownInputs)) {
		if declared.Get(mark).Exists() {
			maps.Copy(w.inputs, knownInputs[mark])
		}
	}
	maps.Copy(w.inputs, r.cfg.Inputs)
	w.brief = findBrief(declared, w.inputs)
	if err := w.check(name, declared, file.Root().Get("run-name").Text()); err != nil {
		return w, err
	}
	return w, w.checkConcurrency(name, file.Root())
}

// carries reports whether an expression reads an input that holds a variable.
func (w workflow) carries(expression, variable string) bool {
	return slices.ContainsFunc(w.carriers(variable), func(name string) bool {
		return regexp.MustCompile(`(?i)inputs(\.|\[')` + regexp.QuoteMeta(name) + `($|[^\w-])`).MatchString(expression)
	})
}

// perRun matches what differs from run to run or, as an earlier job's output, may.
var perRun = regexp.MustCompile(`(?i)\bgithub\.run_(id|number)\b|\bneeds\.`)

// checkConcurrency refuses a group that several runs would share. All are sent at once, on one
// ref, and a newer run cancels the group's waiting one, if not its running one.
func (w workflow) checkConcurrency(file string, root *yamlfile.Node) error {
	for _, owner := range append([]*yamlfile.Node{root}, root.Get("jobs").Entries()...) {
		rule := owner.Get("concurrency")
		group := cmp.Or(rule.Get("group").Text(), rule.Text())
		queues := rule.Get("queue").Text() == "max" // GitHub refuses it beside cancel-in-progress
		if group == "" || queues || perRun.MatchString(group) || w.carries(group, "NAME") || w.carries(group, "JOB") {
			continue
		}
		return &input.Error{
			File: file, Line: rule.Line(), Remedy: "add ${{ github.run_id }} to the group, or remove it",
			Problem: fmt.Sprintf("runs would share the concurrency group %q, and cancel each other", group),
		}
	}
	return nil
}

func (w workflow) check(file string, declared *yamlfile.Node, title string) error {
	fault := func(remedy, format string, args ...any) error {
		return &input.Error{File: file, Problem: fmt.Sprintf(format, args...), Remedy: remedy}
	}
	if !declared.Exists() {
		return fault("add a workflow_dispatch trigger with inputs for the run's name and the commit", "the workflow takes no inputs by dispatch")
	}
	for _, name := range slices.Sorted(maps.Keys(w.inputs)) {
		if !declared.Get(name).Exists() {
			return fault("declare it, or correct runner.actions.inputs", "the workflow has no input %q", name)
		}
	}
	for _, in := range declared.Entries() {
		if _, given := w.inputs[in.Key()]; !given && strings.EqualFold(in.Get("required").Text(), "true") && !in.Get("default").Exists() {
			return fault("give it a value in runner.actions.inputs", "the workflow requires the input %q", in.Key())
		}
	}
	if !w.uses("COMMIT") && !w.uses("BRANCH") && !w.uses("JOB") {
		return fault("pass $COMMIT in runner.actions.inputs, and check that commit out", "no input tells the workflow what to measure")
	}
	if !w.carries(title, "NAME") {
		return fault("pass $NAME in runner.actions.inputs, and put that input in run-name", "a run could not be found by its title")
	}
	return nil
}

// Examine gives doctor what Diagnose finds.
func (r *Runner) Examine(ctx context.Context, list checklist.List, base checklist.Base) {
	if base.Tree == nil {
		list.Skip("Actions workflow", "it is read from the repository")
		return
	}
	githubapi.Record(list, checklist.Within(ctx, r.Diagnose))
}

// Diagnose tests the workflow and the permission to dispatch it. It starts no run.
func (r *Runner) Diagnose(ctx context.Context) []githubapi.Check {
	w, err := r.workflow(ctx)
	if err == nil {
		var known *github.Workflow
		known, _, err = r.api.Actions.GetWorkflowByFileName(ctx, r.api.Owner, r.api.Name, w.file)
		if githubapi.Status(err) == http.StatusNotFound {
			err = fmt.Errorf("GitHub does not know %s; commit it to the default branch too", w.file)
		} else if err == nil && known.GetState() != "active" {
			err = fmt.Errorf("%s is %s; enable it on the repository's Actions tab", w.file, known.GetState())
		}
	}
	checks := []githubapi.Check{{Name: "Actions workflow", Detail: w.file + " on " + w.ref, Err: err}}
	if err != nil && githubapi.Status(err) != http.StatusForbidden {
		return checks
	}
	if w.dropsEvals {
		checks = append(checks, githubapi.Check{Name: "Actions evaluations", Err: w.errDropsEvals()})
	}
	return append(checks, r.api.MayWrite(ctx, "Actions", "actions/workflows/"+w.file+"/dispatches"))
}
