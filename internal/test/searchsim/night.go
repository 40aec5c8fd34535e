package searchsim

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/cost"
	"nightjar/tuner/judge"
	"nightjar/tuner/knobs"
	"nightjar/tuner/search"
	"nightjar/tuner/stat"
)

// Night is what came of a search and its proof.
type Night struct {
	Winner tuner.Change
	Proved bool
	Spent  search.Means
	Waves  int // jobs, one after another
	Probes []search.Probe
	Why    string
}

// Measurements is a budget of those alone.
func Measurements(n int) search.Means {
	return search.Means{Measurements: n, GPUHours: policies.GPUHours(math.Inf(1))}
}

// GPUHours is a budget of those, beside the default for measurements.
func GPUHours(hours policies.GPUHours) search.Means {
	return search.Means{Measurements: policies.Default().Budget.Measurements, GPUHours: hours}
}

// night is a Night under way.
type night struct {
	Night
	*Problem
	rng    *rand.Rand
	budget search.Means
	costs  cost.Model
	noise  stat.Noise
}

func (n *night) left() search.Means {
	return search.Means{Measurements: n.budget.Measurements - n.Spent.Measurements, GPUHours: n.budget.GPUHours - n.Spent.GPUHours}
}

// launch runs one, pays for it and learns from it.
func (n *night) launch(c tuner.Change, l tuner.Launch) ([]tuner.Measurement, bool) {
	done, took, failed := n.Measure(n.rng, c, l)
	n.Spent.Measurements += min(len(done)+1, len(l.Points))
	n.Spent.GPUHours += n.gpuHours(took)
	if !failed {
		n.costs.Timing = n.costs.Learn(l, tuner.LaunchResult{Measurements: done, Finished: time.Time{}.Add(took)})
	}
	if c.Empty() {
		n.noise = n.noise.Learn("", time.Unix(int64(n.Spent.Measurements), 0), done)
	}
	return done, failed
}

// Night searches and proves as the agent does, within one budget. Unless
// adjust is nil, it may alter the search before each wave.
func (p *Problem) Night(seed uint64, budget search.Means, adjust func(*search.Search)) Night {
	n := &night{Problem: p, rng: rand.New(rand.NewPCG(seed, 2)), budget: budget, costs: cost.Model{Recipe: p.Recipe}}
	s := search.Search{Recipe: p.Recipe, Knobs: knobs.Of(p.Recipe, engines.Knowledge{}), Policy: p.Policy, Seed: seed}
	sizing := search.Sizing{Knobs: s.Knobs, Limit: budget.GPUHours, Short: p.Truth != nil, Most: policies.Default().Tuning.MaxMeasurements}
	var step search.Step
	for {
		sizing.Costs, sizing.Probes = n.costs, s.Probes
		sizing.Tonight, sizing.Cap = n.left(), n.left()
		if s.Size = sizing.Size(); len(s.Probes) > 0 {
			sizing.Panel = s.Panel
		}
		if adjust != nil {
			adjust(&s)
		}
		if step = s.Next(); len(step.Probes) == 0 {
			break
		}
		for _, probe := range step.Probes {
			probe.Measurements, probe.Failed = n.launch(probe.Change, probe.Launch(p.Recipe, sizing.Short))
			s.Probes = append(s.Probes, probe)
		}
		n.Waves++
	}
	n.Probes, n.Why = s.Probes, step.Why
	if step.Winner.Empty() {
		return n.Night
	}
	for rivals, change := range append([]tuner.Change{step.Winner}, step.RunnersUp...) {
		if n.Winner = change; !n.prove(rivals) {
			break
		}
	}
	return n.Night
}

// prove takes the winner to the judge, and reports whether a runner-up is called for.
func (n *night) prove(rivals int) bool {
	trial := judge.Input{Goal: tuner.MustGain, Policy: n.Policy, Rivals: rivals, Noise: n.noise}
	trial.Points = list.Filter(n.Recipe.Points, n.Winner.When.Holds)
	j := judge.Decide(trial)
	for len(j.Next) > 0 {
		l := tuner.Launch{Points: tuner.Pick(trial.Points, j.Next)}
		if n.Truth != nil && len(trial.Rounds) > 0 {
			l.Requests = judge.Requests(trial, n.Recipe)
		}
		// The budget is the attempt's cap, so the trial ends with the rounds that it has.
		if price, left := n.costs.Of(l).Times(2), n.left(); price.Measurements > left.Measurements || price.GPUHours > left.GPUHours {
			trial.Final = true
			j = judge.Decide(trial)
			break
		}
		n.Waves++
		candidate, failed := n.launch(n.Winner, l)
		if failed {
			n.Why = "The winner failed."
			return true
		}
		control, _ := n.launch(tuner.Change{}, l)
		round := tuner.Round{Control: map[tuner.PointID]tuner.Metrics{}, Candidate: map[tuner.PointID]tuner.Metrics{}}
		round.Lengths = map[tuner.PointID]tuner.Length{}
		for i, p := range l.Points {
			round.Lengths[p.ID()] = l.Length(p)
			round.Control[p.ID()] = control[i].Metrics
			round.Candidate[p.ID()] = candidate[i].Metrics
		}
		trial.Rounds = append(trial.Rounds, round)
		j = judge.Decide(trial)
	}
	n.Proved, n.Why = j.Verdict == tuner.Improved, j.Why
	return !n.Proved && !trial.Final && search.FailedGuard(j)
}

// Share returns how much of the best gain a night's pull request holds.
func (p *Problem) Share(n Night) float64 {
	if !n.Proved {
		return 0
	}
	return p.shareOf(n.Winner)
}

// shareOf counts a change that truly breaks a guard as nothing.
func (p *Problem) shareOf(c tuner.Change) float64 {
	if p.BreaksGuard(c) {
		return 0
	}
	return p.TrueGain(c) / p.BestGain()
}

// BreaksGuard reports whether a change truly fails, or passes a margin, at any of its points.
func (p *Problem) BreaksGuard(c tuner.Change) bool {
	levels := p.Levels(c)
	return slices.ContainsFunc(p.Recipe.Points, func(point tuner.Point) bool {
		i := slices.Index(p.Recipe.Points, point)
		return p.Fails(levels, i) || c.When.Holds(point) && p.Truth != nil && p.breach(p.Truth(p.Start, i), p.Truth(levels, i), i, 1) > 0
	})
}

// breach is how far a candidate's figures at a point are past a share of their margins, in all.
func (p *Problem) breach(control, candidate tuner.Metrics, point int, share float64) float64 {
	step := func(m policies.Metric) float64 { return stat.Axis(m).Of(candidate[m]) - stat.Axis(m).Of(control[m]) }
	ttft := policies.Median.Of(policies.TTFT)
	if p.margins == nil {
		guards := judge.GuardsOf(p.Policy, policies.Throughput)
		for _, point := range p.Recipe.Points {
			var margins []margin
			for _, m := range []policies.Metric{policies.Throughput, policies.Median.Of(policies.TPOT), ttft} {
				margins = append(margins, margin{m, stat.Axis(m).Step(-p.Policy.Margin(m)), guards.Trades(m)})
			}
			for _, family := range guards.Tails {
				m := family[0]
				margins = append(margins, margin{m, stat.Axis(m).Step(-judge.TailMargin(p.Policy, m, float64(point.FullRequests()))), guards.Trades(m)})
			}
			p.margins = append(p.margins, margins)
		}
	}
	sum := 0.0
	for _, g := range p.margins[point] {
		if control[g.metric] == 0 {
			continue
		}
		if past := share*g.least - step(g.metric); past > 0 && !(g.traded && judge.QueueGoes(step(policies.Throughput), step(ttft))) {
			sum += past
		}
	}
	return sum
}

// margin is the least step that a metric may take.
type margin struct {
	metric policies.Metric
	least  float64
	traded bool
}
