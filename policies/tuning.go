package policies

import "nightjar/internal/input"

// Tuning configures the search for flags and the repair of failed launches.
type Tuning struct {
	Search          bool   `yaml:"search" doc:"Whether nights propose searches."`
	Layouts         bool   `yaml:"layouts" doc:"Whether nights that search also propose other layouts, and heavier loads for a benchmark."`
	Twins           bool   `yaml:"twins" doc:"Whether nights that search also propose a benchmark's missing -mtp twin."`
	MaxMeasurements int    `yaml:"max_measurements" doc:"The most measurements of one search, its proof aside."`
	MaxRepairs      int    `yaml:"max_repairs" doc:"The most repairs of failed launches in one attempt."`
	Knowledge       string `yaml:"knowledge" path:"true" doc:"A YAML file, or a folder of them, that extends the built-in knobs, renames, signatures and rules."`
}

func defaultTuning() Tuning {
	return Tuning{Search: true, Layouts: true, Twins: true, MaxMeasurements: 500, MaxRepairs: 3}
}

// Validate refuses a search that could not measure.
func (t Tuning) Validate() error {
	if t.MaxMeasurements < 1 {
		return input.FieldErrorf("max_measurements",
			"0 would let no search measure anything; write 1 or more, or set search to false")
	}
	return nil
}
