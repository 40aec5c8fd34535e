package policies

import "nightjar/internal/input"

// Tuning configures the search for flags and the repair of failed launches.
type Tuning struct {
	Search     bool `yaml:"search"` // whether nights propose searches
	MaxRepairs int  `yaml:"max_repairs"`
	// Knowledge is a YAML file, or a folder of them, that extends the
	// embedded catalogues.
	Knowledge string `yaml:"knowledge" path:"true"`
}

func defaultTuning() Tuning { return Tuning{Search: true, MaxRepairs: 3} }

// Validate checks the repair limit.
func (t Tuning) Validate() error {
	if t.MaxRepairs < 0 {
		return input.FieldError{Key: "max_repairs", Problem: "is negative; write 0 to turn repairs off"}
	}
	return nil
}
