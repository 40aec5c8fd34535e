package policies

// Actions configures sweeps through GitHub Actions.
type Actions struct {
	Workflow string `yaml:"workflow"`
}

func defaultActions() Actions { return Actions{Workflow: "e2e-tests.yml"} }
