package policies

import "time"

// Verdict says what counts as a gain and what counts as harm.
type Verdict struct {
	Objective    Metric                   `yaml:"objective"`
	MinGain      Fraction                 `yaml:"min_gain"`
	MaxLoss      Fraction                 `yaml:"max_loss"`
	MaxPointLoss Fraction                 `yaml:"max_point_loss"`
	MaxTTFTLoss  Fraction                 `yaml:"max_ttft_loss"`
	MaxRounds    int                      `yaml:"max_rounds"`
	Limits       map[Metric]time.Duration `yaml:"limits"`
}

func defaultVerdict() Verdict {
	return Verdict{Objective: Throughput, MinGain: 0.01, MaxLoss: 0.02, MaxPointLoss: 0.05, MaxTTFTLoss: 0.25, MaxRounds: 8}
}
