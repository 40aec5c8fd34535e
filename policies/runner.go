package policies

// RunnerKind says where benchmarks run.
type RunnerKind string

// The runners.
const (
	LocalRunner   RunnerKind = "local"
	SlurmRunner   RunnerKind = "slurm"
	ActionsRunner RunnerKind = "actions"
)

// UnmarshalText accepts the constants' names.
func (k *RunnerKind) UnmarshalText(text []byte) error {
	return choose(k, text, LocalRunner, SlurmRunner, ActionsRunner)
}

// Runner configures where and how benchmarks run.
type Runner struct {
	Kind     RunnerKind `yaml:"kind"`
	Parallel int        `yaml:"parallel"` // attempts measured at once; 0 suits the kind
	PerPool  int        `yaml:"per_pool"` // jobs at once on one hardware pool; 0 for no limit
	Actions  Actions    `yaml:"actions"`
}

func defaultRunner() Runner { return Runner{Kind: LocalRunner, Actions: defaultActions()} }
