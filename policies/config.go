// Package policies holds what a team decides: the settings of nightjar.yaml.
package policies

// Config is nightjar.yaml with every default filled in.
type Config struct {
	Repo        string      `yaml:"repo" doc:"The repository: a path or a clone URL."`
	Branch      string      `yaml:"branch" doc:"The branch that pull requests go to. Default: the repository's own."`
	Schedule    Schedule    `yaml:"schedule" doc:"When a night starts, as a cron expression with an optional CRON_TZ= prefix."`
	Recipes     Selection   `yaml:"recipes" doc:"Which recipes nights work on."`
	Forge       Forge       `yaml:"forge" doc:"Where pull requests live."`
	Runner      Runner      `yaml:"runner" doc:"Where benchmarks run."`
	Official    Official    `yaml:"official" doc:"The results that a control is checked against."`
	Images      Images      `yaml:"images" doc:"Which image bumps are proposed."`
	Budget      Budget      `yaml:"budget" doc:"What a night and an attempt may spend."`
	Verdict     Verdict     `yaml:"verdict" doc:"What counts as a gain, and what as harm."`
	Tuning      Tuning      `yaml:"tuning" doc:"The search for flags, and the repair of failed launches."`
	PullRequest PullRequest `yaml:"pull_request" doc:"How reviews are asked for."`
	Advisor     Advisor     `yaml:"advisor" doc:"An optional LLM that suggests changes."`
	Dashboard   Dashboard   `yaml:"dashboard" doc:"The daemon's pages, JSON API, metrics and health checks."`
	Digest      Digest      `yaml:"digest" doc:"A message that sums up each night."`
	Retention   Retention   `yaml:"retention" doc:"How long logs, old attempts and unneeded commits are kept."`
	Log         Log         `yaml:"log" doc:"The daemon's log."`
}

// Default returns the settings that apply without a file. They need no
// account.
func Default() Config {
	return Config{
		Repo:        ".",
		Schedule:    defaultSchedule,
		Recipes:     defaultSelection(),
		Forge:       defaultForge(),
		Runner:      defaultRunner(),
		Official:    defaultOfficial(),
		Images:      defaultImages(),
		Budget:      defaultBudget(),
		Verdict:     defaultVerdict(),
		Tuning:      defaultTuning(),
		PullRequest: defaultPullRequest(),
		Advisor:     defaultAdvisor(),
		Dashboard:   defaultDashboard(),
		Digest:      defaultDigest(),
		Retention:   defaultRetention(),
		Log:         defaultLog(),
	}
}

// SecretVariables names the environment variables that hold Nightjar's own
// credentials. No benchmark inherits them.
func (c Config) SecretVariables() []string {
	return []string{
		c.Forge.TokenEnv, c.Forge.App.KeyEnv, c.Advisor.APIKeyEnv, c.Dashboard.TokenEnv, c.Digest.WebhookEnv,
	}
}
