package searchsim

import (
	"math/rand/v2"
	"slices"

	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/knobs"
	"nightjar/tuner/search"
)

// Night is what came of a search and its proof.
type Night struct {
	Winner       tuner.Change
	Proved       bool
	Measurements int
	Waves        int // jobs, one after another
	Probes       []search.Probe
	Why          string
}

// Night searches and proves as the agent does, within one budget of
// measurements. Unless adjust is nil, it may alter the search first.
func (p *Problem) Night(seed uint64, budget int, adjust func(*search.Search)) Night {
	rng := rand.New(rand.NewPCG(seed, 2))
	knobs := knobs.Of(p.Recipe, engines.Knowledge{})
	s := search.Search{Recipe: p.Recipe, Knobs: knobs, Policy: p.Policy, Seed: seed, Budget: search.Budget(p.Recipe, knobs, budget, budget)}
	if adjust != nil {
		adjust(&s)
	}
	var n Night
	for {
		step := s.Next()
		if n.Winner, n.Why = step.Winner, step.Why; len(step.Probes) == 0 {
			break
		}
		for _, probe := range step.Probes {
			probe.Measurements, probe.Failed = p.Measure(rng, probe.Change, probe.Points)
			s.Probes, n.Measurements = append(s.Probes, probe), n.Measurements+len(probe.Points)
		}
		n.Waves++
	}
	if n.Probes = s.Probes; !n.Winner.Empty() {
		if !s.Wide {
			n.Measurements, n.Waves = n.Measurements+1, n.Waves+1 // the canary
		}
		p.prove(rng, &n, budget)
	}
	return n
}

func (p *Problem) prove(rng *rand.Rand, n *Night, budget int) {
	trial := judge.Input{Goal: tuner.MustGain, Policy: p.Policy}
	trial.Points = slices.DeleteFunc(slices.Clone(p.Recipe.Points), func(point tuner.Point) bool { return !n.Winner.When.Holds(point) })
	j := judge.Decide(trial)
	for len(j.Next) > 0 && n.Measurements+2*len(j.Next) <= budget {
		n.Measurements, n.Waves = n.Measurements+2*len(j.Next), n.Waves+1
		round := tuner.Round{Control: map[tuner.PointID]tuner.Metrics{}, Candidate: map[tuner.PointID]tuner.Metrics{}}
		control, _ := p.Measure(rng, tuner.Change{}, j.Next)
		candidate, failed := p.Measure(rng, n.Winner, j.Next)
		if failed {
			n.Why = "The winner failed."
			return
		}
		for i, id := range j.Next {
			round.Control[id], round.Candidate[id] = control[i].Metrics, candidate[i].Metrics
		}
		trial.Rounds = append(trial.Rounds, round)
		j = judge.Decide(trial)
	}
	// An attempt that runs out of tonight's budget waits, and has no PR tonight.
	n.Proved, n.Why = j.Verdict == tuner.Improved && len(j.Next) == 0, j.Why
}

// Share returns how much of the best gain a night's pull request holds.
func (p *Problem) Share(n Night) float64 {
	if !n.Proved {
		return 0
	}
	return p.TrueGain(n.Winner) / p.BestGain()
}
