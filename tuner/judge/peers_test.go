package judge_test

import (
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"nightjar/internal/test/noisemodel"
)

// peerRules are other tools' ways to pass a change, as their sources state them.
var peerRules = []struct {
	name   string
	passes func(*draws) bool
}{
	{"Hyperloom", hyperloomKeeps},
	{"Klaud", klaudPasses},
	{"t-test", pointsTTestWins},
	{"benchstat", benchstatWins},
}

// hyperloomKeeps wants 1% at one point, then half that again from the same server.
func hyperloomKeeps(d *draws) bool {
	r, i := d.round(0), len(d.points)/2
	return r.candidate[i].Throughput-r.control[i].Throughput >= math.Log(1.01) && r.recheck[i].Throughput-r.control[i].Throughput >= math.Log(1.005)
}

// klaudPasses blocks a fall of 30% in throughput or a rise of 10% in a latency,
// in one sweep against one earlier sweep.
func klaudPasses(d *draws) bool {
	r := d.round(0)
	for i, after := range r.candidate {
		before := r.control[i]
		if after.Throughput-before.Throughput < math.Log(0.7) || max(after.TPOT-before.TPOT, after.TTFT-before.TTFT) > math.Log(1.1) {
			return false
		}
	}
	return true
}

// pointsTTestWins takes the points of one round for replicates, at a two-sided 5%.
func pointsTTestWins(d *draws) bool {
	r := d.round(0)
	steps := make([]float64, len(d.points))
	for i := range steps {
		steps[i] = r.candidate[i].Throughput - r.control[i].Throughput
	}
	mean, sd := stat.MeanStdDev(steps, nil)
	n := float64(len(steps))
	return n > 1 && mean > 0 && distuv.StudentsT{Sigma: 1, Nu: n - 1}.Survival(mean/stat.StdErr(sd, n)) < 0.025
}

// benchstatWins is the Mann-Whitney test on the means of ten sweeps an arm,
// for which a U of 23 or less is significant at a two-sided 5%.
func benchstatWins(d *draws) bool {
	const sweeps, critical = 10, 23
	total := func(offsets []noisemodel.Offset) (sum float64) {
		for _, o := range offsets {
			sum += o.Throughput
		}
		return sum
	}
	losses := 0
	for i := range sweeps {
		for j := range sweeps {
			if total(d.round(i).candidate) <= total(d.round(j).control) {
				losses++
			}
		}
	}
	return losses <= critical
}
