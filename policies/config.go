// Package policies holds what a team decides and what Nightjar knows about
// engines: the settings of nightjar.yaml, and the embedded tables of knobs,
// renames and failure signatures.
package policies

// Config is nightjar.yaml with every default filled in.
type Config struct {
	Repo        string      `yaml:"repo"`   // a path or a clone URL
	Branch      string      `yaml:"branch"` // empty for the repository's own
	Schedule    Schedule    `yaml:"schedule"`
	Recipes     Selection   `yaml:"recipes"`
	Forge       Forge       `yaml:"forge"`
	Runner      Runner      `yaml:"runner"`
	Official    Official    `yaml:"official"`
	Images      Images      `yaml:"images"`
	Budget      Budget      `yaml:"budget"`
	Verdict     Verdict     `yaml:"verdict"`
	Tuning      Tuning      `yaml:"tuning"`
	PullRequest PullRequest `yaml:"pull_request"`
	Advisor     Advisor     `yaml:"advisor"`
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
	}
}

// SecretVariables names the environment variables that hold Nightjar's own
// credentials. No benchmark inherits them.
func (c Config) SecretVariables() []string {
	return []string{c.Forge.TokenEnv, c.Forge.App.KeyEnv, c.Advisor.APIKeyEnv}
}
