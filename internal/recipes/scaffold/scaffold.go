// Package scaffold writes a repository's first files: its settings, and a
// recipe for a deployment that it finds or a command line that it is given.
// It never overwrites.
package scaffold

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/inferencex"
	"nightjar/internal/recipes/native"
	"nightjar/internal/yamlfile"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// draft is a recipe that is ready to be written.
type draft struct {
	key   tuner.Key
	place string // tells it from others with that key
	text  string
	notes []string // what its author should know or check
}

// Without its cache of models, a container downloads them at every launch.
const mountsNote = "mounts volumes; list those that the server needs, such as its cache of models, in runner.containers.mounts"

func (d draft) path() string { return path.Join(native.Folder, string(d.key)+".yaml") }

const (
	localSettings = `forge: {kind: local}      # pushes branches and keeps reports as files; or github
runner: {kind: local}     # this machine's GPUs; or slurm, actions
official: {kind: ledger}  # what each merged recipe last measured; or inferencex, file
`
	inferenceXSettings = `forge: {kind: github, token_env: GITHUB_TOKEN}
runner: {kind: actions}   # launches run in the repository's own workflow
official: {kind: inferencex}
`
	settings = `# Nightjar's settings. Every key is optional; "nightjar schema" lists them all.
%sschedule: %q
recipes:
  include: ["*"]          # the keys that nights may work on
%sbudget:
  gpu_hours: %-12g # per night
  attempt_gpu_hours: %-4g # per attempt, over all its nights
verdict:
  objective: throughput   # or interactivity, goodput, a latency such as p99_ttft
  min_gain: %g%%
  max_point_loss: %-6s  # how far throughput or TPOT may worsen at any one load
  # limits: {p99_ttft: 2s}
`
	workloads = `
# Replace these with the traffic that you serve, or with a sample of it:
#   - {dataset: traffic.jsonl, request_rate: [2, 8]}
workloads:
  - {isl: 1024, osl: 1024, concurrency: [4, 16, 64]}
`
)

// settingsFor returns a nightjar.yaml that suits the tree. repo is the path to
// the tree from that file.
func settingsFor(tree fs.FS, repo string) string {
	places := localSettings
	if inferencex.Is(tree) {
		places = inferenceXSettings
	}
	d := policies.Default()
	where := yamlfile.Map(text("repo", repo)).Document()
	return fmt.Sprintf(settings, where, d.Schedule, places, d.Budget.GPUHours, d.Budget.AttemptGPUHours, 100*d.Verdict.MinGain, fmt.Sprintf("%g%%", 100*d.Verdict.MaxPointLoss))
}

func text(key, value string) yamlfile.Pair {
	return yamlfile.Pair{Key: key, Value: yamlfile.String(value)}
}

// server is what a draft says of the server that it starts.
type server struct {
	engine   engines.Engine
	image    string
	launcher []string // the words that start it, if they are known
	model    string
	flags    []deploy.Flag
	env      map[string]string // the variables that it is started with, if they are known
}

// gpuCount returns the GPUs that the flags ask for.
func (s server) gpuCount() int {
	known := deploy.Server{Engine: s.engine}
	args := map[string]string{}
	for _, f := range s.flags {
		args[known.Canonical(f.Name)] = f.Value()
	}
	return knobs.FootprintOf(s.engine, tuner.Settings{Args: args, Env: s.env}, 0, engines.Builtin()).GPUs
}

// recipe spells a recipe: the engine, the first pairs, how it starts, the rest.
func (s server) recipe(first []yamlfile.Pair, rest ...yamlfile.Pair) string {
	return yamlfile.Map(slices.Concat(
		[]yamlfile.Pair{text("engine", string(s.engine))}, first,
		[]yamlfile.Pair{{Key: "gpus", Value: yamlfile.Auto(strconv.Itoa(s.gpuCount()))}, text("serve", deploy.ServeLine(s.engine, s.image, s.launcher, s.model, s.flags))}, rest,
	)...).Document() + workloads
}

var notInKey = regexp.MustCompile(`[^a-z0-9.]+|\.{2,}`)

// key names a recipe for the first of the names that leaves anything.
func key(names ...string) tuner.Key {
	for _, name := range names {
		name = strings.TrimSuffix(strings.ToLower(path.Base(name)), ".gguf")
		if k := tuner.Key(strings.Trim(notInKey.ReplaceAllString(name, "-"), "-.")); native.ValidKey(k) {
			return k
		}
	}
	return "server"
}
