package policies_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"nightjar/internal/input"
	"nightjar/policies"
)

// loadIn reads text as the settings of the repository in dir.
func loadIn(t testing.TB, dir, text string) (policies.Config, error) {
	t.Helper()
	file := filepath.Join(dir, policies.FileName)
	if err := os.MkdirAll(filepath.Join(dir, ".git"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return policies.Load(file)
}

func mustLoadIn(t *testing.T, dir, text string) policies.Config {
	t.Helper()
	cfg, err := loadIn(t, dir, text)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestLoad_WhatIsLeftOutKeepsItsDefault(t *testing.T) {
	dir := t.TempDir()
	want := policies.Default()
	want.Repo, want.Runner.Hooks.Dir = dir, dir
	for _, text := range []string{"", "# nothing yet\n", "---\n", "budget:\nverdict: {}\nschedule: ~\n", "x-shared: &a {anything: 1}\n"} {
		if got := mustLoadIn(t, dir, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%q reads as\n%+v", text, got)
		}
	}
	want.Budget.Wall = time.Hour
	if got := mustLoadIn(t, dir, "budget: {wall: 1h}"); !reflect.DeepEqual(got, want) {
		t.Errorf("one key changed others:\n%+v", got)
	}
}

const cleanSettings = `schedule: "CRON_TZ=UTC 0 2 * * *"
recipes:
  include: ["qwen-*"]
forge: {kind: github}
images: {bump: false}
budget:
  gpu_hours: 12.5
  wall: 90m
  measurements: 8192
verdict:
  objective: total-throughput
  min_gain: 2.5%
  limits: {p99_ttft: 2s}
pull_request:
  flags: draft-first
  max_open: 3
`

func TestLoad_OtherSpellingsReadTheSame(t *testing.T) {
	dir := t.TempDir()
	want := mustLoadIn(t, dir, cleanSettings)
	if want.Budget.GPUHours != 12.5 || want.Budget.Wall != 90*time.Minute || want.Verdict.MinGain != 0.025 || want.Verdict.Limits["p99_ttft"] != 2*time.Second ||
		want.Images.Bump || want.PullRequest.Flags != policies.DraftFirst || want.Forge.Kind != policies.GitHubForge {
		t.Fatalf("read %+v", want)
	}
	respelt := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanSettings) }
	saved := func(mark string) string {
		return string(input.Encoding(mark).Encode([]byte(cleanSettings)))
	}
	for name, text := range map[string]string{
		"BOM":            saved("\xef\xbb\xbf"),
		"UTF-16":         saved("\xff\xfe"),
		"big UTF-16":     saved("\xfe\xff"),
		"CRLF":           respelt("\n", "\r\n"),
		"CR":             respelt("\n", "\r"),
		"a Latin-1 note": "# f\xfcr die Nacht\n" + cleanSettings,
		"markers":        "\n# Settings\n---\n" + respelt("\nbudget", "\n\n\nbudget") + "...\n",
		"letter case":    respelt("budget", "Budget", "gpu_hours", "GPU_HOURS", "github", "GitHub", "draft-first", "Draft-First", "p99_ttft", "P99_TTFT", "false", "FALSE"),
		"separators":     respelt("pull_request", "pull-request", "max_open", "maxOpen", "draft-first", "draft_first", "total-throughput", "total_throughput"),
		"quoted":         respelt("12.5", `"12.5"`, "8192", "'8192'", "false", `"no"`, "2.5%", `"2.5%"`),
		"decimal commas": respelt("12.5", "12,5", "2.5%", "2,5 %", "90m", "1,5 h"),
		"units":          respelt("8192", "8k", "2.5%", "0.025", "90m", "1 hour 30 min", "2s", "2000ms"),
		"grouped digits": respelt("8192", "8,192"),
		"a list of one":  respelt(`["qwen-*"]`, "qwen-*"),
		"spaces":         respelt(" 0 2 ", "  0   2 "),
	} {
		if got, err := loadIn(t, dir, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v\n%+v", name, err, got)
		}
	}
}

var mistakes = map[string]string{
	"budgte: {}":                         ":1: budgte: unknown key; did you mean budget?",
	"budget:\n  gpu_hour: 1":             ":2: budget.gpu_hour: unknown key; did you mean gpu_hours?",
	"budget:\ngpu_hours: 1":              "Or indent it under budget.",
	"budget: {}\nBudget: {}":             ":2: Budget: it is given twice, here and on line 1",
	"budget:\n\twall: 1h":                ":2: this is not valid YAML",
	"budget:\n\u00a0\u00a0wall: 1h":      "replace the no-break space",
	"budget:\n  wall:\u00a01h":           "replace the no-break space",
	"recipes: {include: [“a”]}":          "typographic quotes",
	"budget: 5":                          "a single value where a map belongs",
	"- budget":                           "a list where a map belongs",
	"branch: [a]":                        "a list where a single value belongs",
	"branch: a\n---\nbranch: b":          ":3: a second document starts here",
	"recipes: {prefer: [*-mtp]}":         "put quotes around text that starts with *",
	"branch: --force":                    `branch: "--force" is not a branch's name`,
	"branch: refs/heads/main":            "is not a branch's name",
	"\nschedule: at night":               `:2: schedule: "at night" is not a schedule`,
	"recipes: {include: 'a['}":           `recipes.include: "a[" is not a pattern`,
	"recipes: {exclude: 'a, b'}":         "recipes.exclude: \"a, b\" holds a comma",
	"forge: {kind: githbu}":              "is not one of local, github; did you mean github?",
	"forge: {repository: recipes}":       `forge.repository: "recipes" is not owner/name`,
	"forge: {api_url: example.com}":      "forge.api_url: this is not a plain web address",
	"forge: {token_env: $GITHUB_TOKEN}":  "write the name alone, without $",
	"forge: {app: {installation_id: 1}}": "forge.app.id: an App needs its ID",
	"runner:\n  kind: actions":           ":2: runner.kind: the actions runner needs GitHub",

	"runner: {ready_path: health}":                        `runner.ready_path: "health" is not a path`,
	"runner: {timeouts: {start: 0}}":                      "runner.timeouts.start: 0s leaves no time",
	"runner: {kind: slurm, hooks: {drain: x}}":            "the slurm runner runs no hooks",
	"runner: {gpus: {devices: [0, 0]}}":                   "0 is listed twice",
	"runner: {containers: {env: [A=1]}}":                  "is not just a variable's name",
	"runner: {containers: {mounts: [models]}}":            `"models" is not a mount`,
	"runner: {slurm: {gres: 'gpu:8'}}":                    "ends in a count",
	"runner: {actions: {workflow: sweep}}":                "is no workflow file",
	"runner: {actions: {reruns: 99}}":                     "99 is out of range",
	"runner: {actions: {inputs: {ref: $COMIT}}}":          "did you mean $COMMIT?",
	"official: {url: example.com}":                        "is not an HTTP address",
	"official: {date: 9 May}":                             "is not a day",
	"official: {kind: file}":                              "needs a file of results",
	"official: {file: a.csv}":                             "reads no file",
	"official: {tolerance: 100%}":                         "is not between 0 and 100%",
	"images: {bump: perhaps}":                             `"perhaps" is neither true nor false`,
	"images: {timeout: 0}":                                "images.timeout: it must be above zero",
	"images: {rules: [{hold: true}]}":                     "a rule must name its images",
	"images: {rules: [{image: a}]}":                       "exactly one of tags, follow and hold",
	"images: {rules: [{image: a, tags: '('}]}":            "is not a regular expression",
	"images: {rules: [{image: a, tags: 'v1'}]}":           "gives no order",
	"images: {rules: [{image: a, follow: 'a b'}]}":        "is not a tag",
	"budget: {gpu_hours: 0}":                              "budget.gpu_hours: 0 would let nothing run",
	"budget: {wall: 0}":                                   "budget.wall: 0 would let nothing run",
	"budget: {measurements: 0}":                           "budget.measurements: 0 would let nothing run",
	"budget: {attempt_gpu_hours: 0}":                      "budget.attempt_gpu_hours: 0 would let nothing run",
	"budget: {gpu_hours: -1}":                             `"-1" is negative`,
	"budget: {gpu_hours: .inf}":                           "is not a number",
	"budget: {gpu_hours: '1,500'}":                        "is ambiguous; write 1500 or 1.500",
	"budget: {measurements: 1.5}":                         "is not a whole number",
	"budget: {wall: 8}":                                   "write a number with its unit",
	"budget: {wall: 999999d}":                             "longer than 290 years",
	"verdict: {min_gain: 5}":                              `"5" is ambiguous; write 5% or 500%`,
	"verdict: {max_loss: -2%}":                            "is negative; write its size alone, such as 2%",
	"verdict: {min_gain: a lot}":                          "is not a share",
	"verdict: {min_gain: 1,5%}":                           "put quotes around",
	"verdict: {objective: thruput}":                       "did you mean throughput?",
	"verdict: {objective: goodput}":                       "there are none; add one",
	"verdict: {limits: {p99_ttft: 1s, ttft_p99: 2s}}":     "given twice, in two spellings",
	"tuning: {max_repairs: -1}":                           "is negative",
	"pull_request: {flags: always}":                       "is not one of on-proof, draft-first",
	"pull_request: {max_open: 0}":                         "would let no pull request open",
	"pull_request: {draft_expiry: 0}":                     "would close a draft before anyone saw it",
	"advisor: {base_url: 'http://127.0.0.1:8000/v1'}":     "name the model to ask",
	"dashboard: {listen: everywhere}":                     "is not an address",
	"retention: {clone: 1m}":                              "too short to be safe",
	"log: {level: loud}":                                  "is not one of debug, info, warn, error",
	"budget: {wall: x}\nverdict: {min_gain: y}\nzzzz: 1 ": "nightjar.yaml:3: zzzz", // each mistake is reported at once
}

func TestLoad_MistakesNameTheirLineAndRemedy(t *testing.T) {
	dir := t.TempDir()
	for text, want := range mistakes {
		_, err := loadIn(t, dir, text)
		if !input.IsError(err) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "nightjar.yaml:") {
			t.Errorf("%q: error %v, want %q", text, err, want)
		}
	}
	for path, want := range map[string]string{dir: "this is a folder", filepath.Join(dir, "none.yaml"): "there is no such file"} {
		if _, err := policies.Load(path); !input.IsError(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want %q", path, err, want)
		}
	}
}

func TestLoad_SecretsAreRefusedAndNotRepeated(t *testing.T) {
	secret := strings.Repeat("Zx9", 12)
	for _, text := range []string{
		"forge: {token: SECRET}",
		"advisor: {api_key: SECRET}",
		"forge: {token_env: ghp_SECRET}",
		"advisor: {api_key_env: sk-SECRET}",
		"repo: https://me:SECRET@example.com/a.git",
		"repo: https://ghp_SECRET@example.com/a.git",
		"digest: {webhook_env: 'https://example.com/SECRET'}",
		"runner: {containers: {env: [HF_TOKEN=hf_SECRET]}}",
		"budget: {wall: ghp_SECRET}",
		"ghp_SECRET: 1",
		"forge: {token: 'SECRET}",
	} {
		if _, err := loadIn(t, t.TempDir(), strings.ReplaceAll(text, "SECRET", secret)); !input.IsError(err) || strings.Contains(err.Error(), secret) {
			t.Errorf("%q: error %v", text, err)
		}
	}
}

func TestLoad_PathsStartAtTheFile(t *testing.T) {
	dir, home := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	cfg := mustLoadIn(t, dir, "repo: ../serving\nforge: {token_file: ~/token}\nofficial: {kind: file, file: 'runs/{key}.csv'}\ntuning: {knowledge: /etc/knobs}")
	got := []string{cfg.Repo, cfg.Forge.TokenFile, cfg.Official.File, cfg.Tuning.Knowledge}
	if want := []string{filepath.Join(dir, "../serving"), home + "/token", dir + "/runs/{key}.csv", "/etc/knobs"}; !reflect.DeepEqual(got, want) {
		t.Errorf("paths %q, want %q", got, want)
	}
	for _, url := range []string{"https://example.com/a/b.git", "git@example.com:a/b.git", "file:///srv/b.git"} {
		if got := mustLoadIn(t, dir, "repo: "+url).Repo; got != url {
			t.Errorf("%s became %s", url, got)
		}
	}
	// A file that is kept apart from any repository serves the current folder.
	apart := filepath.Join(home, "team.yaml")
	if err := os.WriteFile(apart, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	here, _ := os.Getwd()
	if cfg, err := policies.Load(apart); err != nil || cfg.Repo != here {
		t.Errorf("repo %q, %v", cfg.Repo, err)
	}
}

func TestSelection(t *testing.T) {
	s := policies.Selection{Include: []string{"dsr1-*", "QWEN3.[0-9]"}, Exclude: []string{"*-h100-*"}, Prefer: []string{"*-mtp"}}
	for key, want := range map[string][2]bool{
		"dsr1-b200-mtp": {true, true},
		"dsr1-h100-mtp": {false, true},
		"dsr1-a/b":      {true, false},
		"qwen3.5":       {true, false},
		"qwen3.5-fp8":   {false, false},
	} {
		if got := [2]bool{s.Includes(key), s.Prefers(key)}; got != want {
			t.Errorf("%s: included and preferred are %v, want %v", key, got, want)
		}
	}
}

// FuzzLoad checks that any file gives settings that can be used, or a message.
func FuzzLoad(f *testing.F) {
	f.Add(cleanSettings)
	for text := range mistakes {
		f.Add(text)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		if cfg, err := loadIn(t, dir, text); err != nil && !input.IsError(err) || err == nil && (cfg.Budget.Validate() != nil || cfg.Schedule.Next(time.Now()).IsZero()) {
			t.Errorf("error %v, settings %+v", err, cfg)
		}
	})
}
