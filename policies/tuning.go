package policies

// Tuning configures the search for flags and the repair of failed launches.
type Tuning struct {
	Search     bool   `yaml:"search" doc:"Whether nights propose searches."`
	MaxRepairs int    `yaml:"max_repairs" doc:"The most repairs of failed launches in one attempt."`
	Knowledge  string `yaml:"knowledge" path:"true" doc:"A YAML file, or a folder of them, that extends the built-in knobs, renames, signatures and rules."`
}

func defaultTuning() Tuning { return Tuning{Search: true, MaxRepairs: 3} }
