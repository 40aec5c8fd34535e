package judge_test

import (
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"

	"nightjar/internal/test/noisemodel"
	"nightjar/policies"
	"nightjar/tuner"
)

var (
	verdictTrials = flag.Int("verdict-trials", 2000, "trials in each row of BenchmarkVerdicts")
	verdictRows   = flag.String("verdict-rows", "", "run only the rows of BenchmarkVerdicts whose names match this expression")
	verdictPoints = flag.Int("verdict-points", 0, "run BenchmarkVerdicts on this many points alone, not on 6 and 9")
	verdictSeed   = flag.Uint64("verdict-seed", 1, "seed of BenchmarkVerdicts")
)

// target is a row of the table. A bound of zero is no bound.
type target struct {
	name string
	world
	least, leastAtSix, most float64 // per cent of trials that pass
	mostImproved            float64
	cost                    float64 // mean sweeps
}

func oneLoses(noisemodel.Offset) noisemodel.Offset { return noisemodel.Offset{}.Faster(math.Log(0.9)) }

func oneStartsLate(o noisemodel.Offset) noisemodel.Offset {
	o.TTFT = math.Log(1.5)
	return o
}

const (
	flagChange = tuner.MustGain
	imageBump  = tuner.MustNotHarm
)

var verdictTargets = []target{
	{name: "no effect, shared 0", world: world{goal: flagChange}, most: 1, cost: 4},
	{name: "no effect", world: world{goal: flagChange, shared: 0.005}, most: 1, cost: 4},
	{name: "no effect, shared 1%", world: world{goal: flagChange, shared: 0.01}, most: 1, cost: 4},
	{name: "no effect, shared 3%", world: world{goal: flagChange, shared: 0.03}, most: 3},
	{name: "no effect, desktop 15%", world: world{goal: flagChange, desktop: 0.15}, most: 3},
	{name: "no effect, shared 3%, calm history", world: world{goal: flagChange, shared: 0.03, history: 12}, most: 3},
	{name: "+3%", world: world{goal: flagChange, shared: 0.005, gain: 0.03}, least: 95, leastAtSix: 93, cost: 7},
	{name: "+3%, history", world: world{goal: flagChange, shared: 0.005, gain: 0.03, history: 12}, least: 95, cost: 4.8},
	{name: "+2%", world: world{goal: flagChange, shared: 0.005, gain: 0.02}, least: 75},
	{name: "-5%", world: world{goal: flagChange, shared: 0.005, gain: -0.05}, most: 0.5, cost: 4.5},
	{name: "+6%, one point -10%", world: world{goal: flagChange, shared: 0.005, gain: 0.06, odd: oneLoses}, most: 1},
	{name: "+6%, one TTFT +50%", world: world{goal: flagChange, shared: 0.005, gain: 0.06, odd: oneStartsLate}, most: 5},
	{name: "bump, no effect", world: world{goal: imageBump, shared: 0.005}, least: 90, mostImproved: 1, cost: 7},
	{name: "bump, -2%", world: world{goal: imageBump, shared: 0.005, gain: -0.02}, most: 5},
	{name: "bump, -5%", world: world{goal: imageBump, shared: 0.005, gain: -0.05}, most: 0.5, cost: 4.5},
	{name: "no effect, tonight's history", world: world{goal: flagChange, shared: 0.005, history: 12, recent: true}, most: 0.5, cost: 1.7},
	{name: "+3%, tonight's history", world: world{goal: flagChange, shared: 0.005, gain: 0.03, history: 12, recent: true}, least: 95, cost: 4.8},
	{name: "-15%, history", world: world{goal: flagChange, shared: 0.005, gain: -0.15, history: 12}, most: 0.5, cost: 1},
	{name: "+3%, shared 2%, history alike", world: world{goal: flagChange, shared: 0.02, gain: 0.03, history: 12, alike: true, recent: true}, least: 90},
	{name: "no effect, shared 2%, history alike", world: world{goal: flagChange, shared: 0.02, history: 12, alike: true, recent: true}, most: 1},
	{name: "no effect, shared 2%", world: world{goal: flagChange, shared: 0.02}, most: 1},
}

// verdictExtras show what noisier clusters, retries and costly recipes do.
var verdictExtras = []target{
	{name: "bump, no effect, shared 1%", world: world{goal: imageBump, shared: 0.01}, mostImproved: 1},
	{name: "bump, no effect, shared 2%", world: world{goal: imageBump, shared: 0.02}},
	{name: "bump, no effect, shared 3%", world: world{goal: imageBump, shared: 0.03}, mostImproved: 3},
	{name: "+3%, history of 6 launches", world: world{goal: flagChange, shared: 0.005, gain: 0.03, history: 6}},
	{name: "+6% at high load, -10% at low", world: world{goal: flagChange, shared: 0.005, gain: 0.06, lowLoad: -0.1}, most: 1},
	{name: "+3%, shared 2%", world: world{goal: flagChange, shared: 0.02, gain: 0.03}},
	{name: "+3%, shared 3%", world: world{goal: flagChange, shared: 0.03, gain: 0.03}},
	{name: "+6%, shared 2%", world: world{goal: flagChange, shared: 0.02, gain: 0.06}},
	{name: "+6%, shared 3%", world: world{goal: flagChange, shared: 0.03, gain: 0.06}},
	{name: "no effect, shared 3%, 5 retries", world: world{goal: flagChange, shared: 0.03, tries: 5}, most: 5},
	{name: "+6%, one TTFT +50%, 5 retries", world: world{goal: flagChange, shared: 0.005, gain: 0.06, odd: oneStartsLate, tries: 5}},
	{name: "no effect, 1 launch in 10 is -20%", world: world{goal: flagChange, shared: 0.005, wild: 0.1}, most: 3},
	{name: "+3%, 1 launch in 10 is -20%", world: world{goal: flagChange, shared: 0.005, gain: 0.03, wild: 0.1}},
	{name: "no effect, second launch +3%", world: world{goal: flagChange, shared: 0.005, warmth: 0.03}, most: 1},
	{name: "+1%", world: world{goal: flagChange, shared: 0.005, gain: 0.01}},
	{name: "no effect, history", world: world{goal: flagChange, shared: 0.005, history: 12}, most: 0.5},
	{name: "no effect, tonight's history, cluster +2%", world: world{goal: flagChange, shared: 0.005, history: 12, recent: true, shift: 0.02}, most: 1},
	{name: "+3%, tonight's history, cluster -2%", world: world{goal: flagChange, shared: 0.005, gain: 0.03, history: 12, recent: true, shift: -0.02}},
	{name: "no effect, shared 2%, 3 candidates", world: world{goal: flagChange, shared: 0.02, history: 12, alike: true, recent: true, rivals: 2}, most: 1},
	{name: "+6%, one TTFT +50%, history", world: world{goal: flagChange, shared: 0.005, gain: 0.06, odd: oneStartsLate, history: 12}, most: 5},
	{name: "bump, -15%, history", world: world{goal: imageBump, shared: 0.005, gain: -0.15, history: 12}, most: 0.5},
	{name: "bump, no effect, history, cluster -15%", world: world{goal: imageBump, shared: 0.005, history: 12, shift: -0.15}, least: 90},
	{name: "costly, no effect", world: world{goal: flagChange, shared: 0.005, costly: true}, most: 1},
	{name: "costly, +3%", world: world{goal: flagChange, shared: 0.005, gain: 0.03, costly: true}},
	{name: "costly, +6%, one point -10%", world: world{goal: flagChange, shared: 0.005, gain: 0.06, odd: oneLoses, costly: true}},
	{name: "costly bump, no effect", world: world{goal: imageBump, shared: 0.005, costly: true}},
	{name: "+6%, one point's tails doubled", world: world{goal: flagChange, shared: 0.005, gain: 0.06, tail: 2}, most: 1},
}

// misses lists the bounds that a tally breaks by more than some standard
// errors of the simulation.
func (g target) misses(t tally, points int, stdErrs float64) []string {
	var misses []string
	slack := func(bound float64) float64 {
		continuity := min(stdErrs, 1) * 50 / float64(t.trials) // half a trial, since a count is whole
		return stdErrs*math.Sqrt(bound*(100-bound)/float64(t.trials)) + continuity
	}
	check := func(what string, got, least, most float64) {
		if got < least-slack(least) || most > 0 && got > most+slack(most) {
			misses = append(misses, fmt.Sprintf("%s %.2f", what, got))
		}
	}
	least := g.least
	if points == 6 && g.leastAtSix > 0 {
		least = g.leastAtSix
	}
	check("passed", t.percent(t.passed), least, g.most)
	check("improved", t.percent(t.verdicts[tuner.Improved]), 0, g.mostImproved)
	if t.stated >= 30 && t.coverage() < 95-slack(95)*math.Sqrt(float64(t.trials)/float64(max(t.stated, 1))) {
		misses = append(misses, fmt.Sprintf("coverage %.2f", t.coverage()))
	}
	// The cost of one trial has a standard deviation of up to three sweeps.
	if g.cost > 0 && t.cost() > g.cost+stdErrs*3/math.Sqrt(float64(t.trials)) {
		misses = append(misses, fmt.Sprintf("cost %.2f", t.cost()))
	}
	return misses
}

// BenchmarkVerdicts drives the real judge, and other tools' rules on the same
// draws, through every row of the table in docs/statistics.md.
func BenchmarkVerdicts(b *testing.B) {
	model, err := noisemodel.Load()
	if err != nil {
		b.Fatal(err)
	}
	wanted, err := regexp.Compile(*verdictRows)
	if err != nil {
		b.Fatal(err)
	}
	fmt.Printf("\nSimulated verdicts: %s noise, %d trials a row. Figures are per cent of trials; cost is in sweeps.\n", model.Name, *verdictTrials)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "truth\tpoints\tpassed\timproved\tmixed\tregressed\tcost\tcoverage")
	for _, peer := range peerRules {
		fmt.Fprint(table, "\t", peer.name)
	}
	fmt.Fprintln(table, "\t")
	sizes := []int{6, 9}
	if *verdictPoints > 0 {
		sizes = []int{*verdictPoints}
	}
	for row, g := range append(verdictTargets, verdictExtras...) {
		if !wanted.MatchString(g.name) {
			continue
		}
		g.peers = true
		tallies := make([]tally, len(sizes))
		var wg sync.WaitGroup
		for i, points := range sizes {
			wg.Go(func() { tallies[i] = g.simulate(model, points, *verdictTrials, *verdictSeed<<16+uint64(row<<8+points)) })
		}
		wg.Wait()
		for i, t := range tallies {
			fmt.Fprintf(table, "%s\t%d\t%.1f\t%.1f\t%.1f\t%.1f\t%.2f\t%.1f", g.name, sizes[i], t.percent(t.passed), t.percent(t.verdicts[tuner.Improved]),
				t.percent(t.verdicts[tuner.Mixed]), t.percent(t.verdicts[tuner.Regressed]), t.cost(), t.coverage())
			for _, passed := range t.peers {
				fmt.Fprintf(table, "\t%.1f", t.percent(passed))
			}
			misses := strings.Join(g.misses(t, sizes[i], 0), ", ")
			if fmt.Fprintf(table, "\t%s\n", misses); misses != "" {
				b.Errorf("%s, %d points, misses its target: %s", g.name, sizes[i], misses)
			}
		}
	}
	table.Flush()
}

func TestJudge_MeetsItsTargetsInASmallSimulation(t *testing.T) {
	const points = 6
	model := noisemodel.Fitted()
	for row, g := range verdictTargets {
		trials := 100
		if g.shared > 0.01 || g.desktop > 0 { // these take many rounds
			trials = 15
		}
		if misses := g.misses(g.simulate(model, points, trials, uint64(row)), points, 2); len(misses) > 0 {
			t.Errorf("%s: %s", g.name, strings.Join(misses, ", "))
		}
	}
}

// On a busy desktop, with a policy to match, large effects must come out right
// every time and soon.
func TestJudge_OnANoisyDesktop(t *testing.T) {
	const trials = 100
	wide := func(p *policies.Verdict) { p.MinGain, p.MaxLoss, p.MaxPointLoss = 0.5, 0.3, 0.5 }
	model := noisemodel.Fitted()
	for _, points := range []int{1, 3} {
		run := func(gain float64) tally {
			return world{goal: flagChange, desktop: 0.15, gain: gain, policy: wide}.simulate(model, points, trials, 1)
		}
		if got := run(2); got.passed != trials || got.cost() > 6.5 {
			t.Errorf("3x on %d points: %v at a cost of %.1f", points, got.verdicts, got.cost())
		}
		if got := run(0); got.passed > 0 || got.verdicts[tuner.Regressed] > 0 || got.cost() > 5 {
			t.Errorf("1x on %d points: %v at a cost of %.1f", points, got.verdicts, got.cost())
		}
		if got := run(-0.65); got.verdicts[tuner.Regressed] != trials || got.cost() > 6.5 {
			t.Errorf("0.35x on %d points: %v at a cost of %.1f", points, got.verdicts, got.cost())
		}
	}
}
