package policies

// Tuning configures the search for flags and the repair of failed launches.
type Tuning struct {
	Search     bool `yaml:"search"` // whether nights propose searches
	MaxRepairs int  `yaml:"max_repairs"`
}

func defaultTuning() Tuning { return Tuning{Search: true, MaxRepairs: 3} }
