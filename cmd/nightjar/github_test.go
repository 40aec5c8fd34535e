package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"nightjar/internal/git"
	"nightjar/internal/githubapi"
	"nightjar/internal/recipes"
	"nightjar/internal/runners/actions"
	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/tuner"
)

var exampleWorkflow = filepath.Join(testenv.Root(), "docs", "examples", "nightjar.yml")

// batchRecipe returns a repository with a recipe whose throughput is its batch size.
func batchRecipe(size int) map[string]string {
	return map[string]string{
		"recipes/chat.yaml": fmt.Sprintf("engine: other\nmodel: toy\nscript: ./bench.sh\nargs:\n  batch: %d\nworkloads:\n  - {isl: 8, osl: 8, concurrency: [1]}\n", size),
		"bench.sh":          "#!/bin/sh\necho \"started with $ARGS\"\necho \"{\\\"output_throughput\\\": ${ARGS#--batch }.$(($$ % 10))}\" >\"$RESULT_FILE\"\n",
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestBinaryOpensAPullRequestOnGitHub(t *testing.T) {
	t.Parallel()
	hub, dir := fakegithub.New(t, batchRecipe(100)), t.TempDir()
	token, err := os.ReadFile(hub.Config().TokenFile)
	noError(t, err)
	noError(t, os.WriteFile(filepath.Join(dir, "nightjar.yaml"), []byte("repo: "+hub.CloneURL()+"\nforge: {kind: github}\n"), 0o600))

	cmd := exec.CommandContext(t.Context(), "nightjar", "--state", "state", "run", "chat", "--set", "batch=150")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GITHUB_TOKEN="+string(token))
	out, err := cmd.CombinedOutput()
	pulls := hub.Pulls()
	if err != nil || len(pulls) != 1 || pulls[0].State != tuner.PullOpen || len(hub.Comments(1)) != 1 || !strings.Contains(string(out), "/pull/1") {
		t.Fatalf("%v, with pull requests %+v:\n%s", err, pulls, out)
	}
	if !strings.Contains(pulls[0].Body, "improved") || !strings.Contains(hub.File(pulls[0].Head, "recipes/chat.yaml"), "batch: 150") {
		t.Errorf("the pull request is %+v", pulls[0])
	}
	if strings.Contains(string(out), strings.TrimSpace(string(token))) {
		t.Error("the token was printed")
	}
}

func TestExampleWorkflowPassesActionlint(t *testing.T) {
	t.Parallel()
	if out, err := exec.CommandContext(t.Context(), testenv.Program(t, "actionlint"), exampleWorkflow).CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, out)
	}
}

// runStep does what a runner would with the example: checks out, runs its script and uploads.
func runStep(t *testing.T, repository, script, job string) fakegithub.Outcome {
	checkout, temp := t.TempDir(), t.TempDir()
	testenv.Git(t, checkout, "clone", "--quiet", "--no-local", repository, ".")
	cmd := exec.CommandContext(t.Context(), "bash", "-e", "-c", script)
	cmd.Dir, cmd.Env = checkout, append(os.Environ(), "JOB="+job, "RUNNER_TEMP="+temp)
	log, err := cmd.CombinedOutput()
	t.Logf("the step printed:\n%s", log)
	report := fakegithub.Artifact{Name: "nightjar-report", Files: map[string]string{}}
	files, _ := filepath.Glob(filepath.Join(temp, "report", "*"))
	for _, file := range files {
		data, _ := os.ReadFile(file)
		report.Files[filepath.Base(file)] = string(data)
	}
	return fakegithub.Outcome{Takes: time.Minute, Failed: err != nil, Log: string(log), Artifacts: []fakegithub.Artifact{report}}
}

func TestExampleWorkflowMeasuresBothArmsInOneRun(t *testing.T) {
	t.Parallel()
	workflow, err := os.ReadFile(exampleWorkflow)
	noError(t, err)
	files := batchRecipe(100)
	files[".github/workflows/nightjar.yml"] = string(workflow)
	hub, script := fakegithub.New(t, files), regexp.MustCompile(`(?m)^ +run: (.*)`).FindSubmatch(workflow)[1]
	hub.Workflows["nightjar.yml"] = func(trigger fakegithub.Trigger) fakegithub.Plan {
		return fakegithub.Plan{Stages: [][]fakegithub.Job{{{Name: "measure", Run: func(int, []fakegithub.Artifact) fakegithub.Outcome {
			return runStep(t, hub.Dir, string(script), trigger.Inputs["nightjar-job"])
		}}}}}
	}

	clone, err := git.Open(t.Context(), t.TempDir(), hub.Dir, nil)
	noError(t, err)
	control, err := clone.Fetch(t.Context(), "refs/heads/main")
	noError(t, err)
	candidate, err := clone.Commit(t.Context(), git.Draft{
		From: control, Parents: []tuner.Commit{control}, Message: "Raise the batch size", At: time.Now(), Owner: "test",
		Files: map[string][]byte{"recipes/chat.yaml": []byte(batchRecipe(150)["recipes/chat.yaml"])},
	})
	noError(t, err)
	tree, err := clone.Tree(t.Context(), control)
	noError(t, err)
	repository, err := recipes.Detect(tree).Read(tree)
	noError(t, err)
	recipe := repository.Recipes[0]
	job := tuner.Job{Key: "a1-test-1", Purpose: tuner.ForProof, Recipe: recipe, Launches: []tuner.Launch{
		{Arm: tuner.Control, Commit: control, Points: recipe.Points}, {Arm: tuner.Candidate, Commit: candidate, Points: recipe.Points},
	}}

	api, err := githubapi.New(hub.Config(), hub.Dir, hub.Clock, http.DefaultTransport)
	noError(t, err)
	runner := actions.New(policies.Actions{Workflow: "nightjar.yml"}, t.TempDir(), api, clone)
	noError(t, runner.Start(t.Context(), job))
	hub.Clock.Advance(time.Hour)
	status, err := runner.Poll(t.Context(), job.Key)
	noError(t, err)
	for i, want := range []int{100, 150} {
		l := status.Launches[i]
		log, _ := os.ReadFile(l.Log)
		if len(l.Measurements) != 1 || int(l.Measurements[0].Metrics[policies.Throughput]) != want || !strings.Contains(string(log), fmt.Sprint("--batch ", want)) {
			result, _ := json.Marshal(l)
			t.Errorf("launch %d gave %s, with the log %q", i+1, result, log)
		}
	}
	if len(hub.Runs()) != 1 || len(hub.Branches()) != 1 {
		t.Errorf("there are %d runs, and the branches %q", len(hub.Runs()), hub.Branches())
	}
}

func TestGitHubManualsSettingsLoad(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "github.md"))
	noError(t, err)
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(examples) == 0 {
		t.Error("the manual has no example")
	}
	for _, example := range examples {
		file := filepath.Join(t.TempDir(), "nightjar.yaml")
		noError(t, os.WriteFile(file, example[1], 0o600))
		if _, err := policies.Load(file); err != nil {
			t.Errorf("%v in:\n%s", err, example[1])
		}
	}
}
