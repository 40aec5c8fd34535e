package search

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"nightjar/tuner/search/bayes"
)

const (
	// mostFarRivals bounds the rivals that differ from the leader in two knobs.
	// They overlap those that differ in one, and count for farWeight as much.
	mostFarRivals = 16
	farWeight     = 0.15
	// sdInflation multiplies every posterior standard deviation, since the model is never quite right.
	sdInflation = 1.25
	// idlePenaltyZ is how many standard deviations are taken off the gain of a part
	// whose knob may be idle, so that it is measured until that is clear.
	idlePenaltyZ = 1.5
	// costExponent is the power of a point's cost by which its worth is divided.
	costExponent = 0.3
)

// rival is a choice that may yet prove better than the leader.
type rival struct {
	choice
	terms  bayes.Vector // its gain over the leader
	gap    float64      // how far it seems to be behind
	weight float64
	far    bool
	knob   int // in which it differs, or -1
	// improvement is its expected improvement over the leader (Jones et al., 1998).
	improvement float64
	sd          float64
}

func (b *posterior) rival(c, leader choice, weight float64) (rival, bool) {
	merit := b.merit(c, hopeful, math.Inf(-1))
	if math.IsInf(merit, -1) {
		return rival{}, false
	}
	r := rival{
		choice: choice{slices.Clone(c.x), c.scope}, terms: b.over(c, leader), knob: -1,
		weight: weight * b.hazards.successChance(c.x, b.exposed(c)...),
	}
	r.gap = b.gain(leader) - merit
	r.sd = sdInflation * b.gains.StdDev(r.terms)
	z := r.gap / r.sd
	r.improvement = r.weight * (r.sd*distuv.UnitNormal.Prob(z) - r.gap*distuv.UnitNormal.Survival(z))
	return r, len(r.terms) > 0 && r.weight > 0
}

// rivals returns the leader's neighbours, and the best choice of another scope.
func (b *posterior) rivals(leader, otherwise choice) []rival {
	var near, far []rival
	widest := 0.0
	for y := range b.neighbours(leader.x, false) {
		if r, ok := b.rival(choice{y, leader.scope}, leader, 1); ok {
			for r.knob = 0; y[r.knob] == leader.x[r.knob]; {
				r.knob++
			}
			near = append(near, r)
			widest = max(widest, r.sd)
		}
	}
	lead := b.gain(leader)
	for y, distance := range b.neighbours(leader.x, true) {
		if c := (choice{y, leader.scope}); distance == 2 && lead-b.gain(c) < 3*widest {
			if r, ok := b.rival(c, leader, farWeight); ok {
				r.far = true
				far = append(far, r)
			}
		}
	}
	slices.SortStableFunc(far, func(a, b rival) int { return cmp.Compare(b.improvement, a.improvement) })
	if r, ok := b.rival(otherwise, leader, 1); ok && !otherwise.x.control() {
		near = append(near, r)
	}
	return append(near, far[:min(len(far), mostFarRivals)]...)
}

// regret returns the gain that further measurements could be expected to add.
func regret(rivals []rival) float64 {
	byKnob := make([]float64, mostKnobs+1)
	for _, r := range rivals {
		byKnob[r.knob+1] = max(byKnob[r.knob+1], r.improvement)
	}
	sum := 0.0
	for _, improvement := range byKnob {
		sum += improvement
	}
	return sum
}

// designer picks the measurements that best tell the leader from its rivals.
// One measurement can vary many knobs, and so bear on many rivals at once.
type designer struct {
	*posterior
	rng         *rand.Rand
	leader      choice
	rivals      []rival
	covariances [][]float64 // of each rival's gap with each weight
	stakes      []float64   // what a unit less variance in each gap is worth
	costs       []float64   // by point
}

func (b *posterior) designer(leader choice, rivals []rival, costs []float64, rng *rand.Rand) *designer {
	d := &designer{
		posterior: b, rng: rng, leader: leader, rivals: rivals, costs: costs, stakes: make([]float64, len(rivals)),
	}
	for _, r := range rivals {
		d.covariances = append(d.covariances, b.gains.Covariances(r.terms))
	}
	d.weigh()
	return d
}

// weigh sets each stake to the slope of the rival's improvement in its variance.
func (d *designer) weigh() {
	for i, r := range d.rivals {
		// The gaps are not known any better until the wave has run.
		z := r.gap / r.sd
		if r.knob >= 0 && r.x[r.knob] == 0 && d.evidence[r.knob] < beyondDoubt {
			z = max(z-idlePenaltyZ, 0)
		}
		sd := math.Sqrt(max(r.terms.Dot(d.covariances[i]), 1e-14))
		d.stakes[i] = r.weight * (math.Exp(-z*z/2) + 1e-6) / sd
	}
}

// worth returns how much a measurement is expected to teach, for its cost.
func (d *designer) worth(s site) float64 {
	if !d.allows(s.x, s.point) {
		return -1
	}
	v := d.gains.terms(s.x, s.point, d.gains.nextAt)
	sum := 0.0
	for i, covariances := range d.covariances {
		c := v.Dot(covariances)
		sum += d.stakes[i] * c * c
	}
	works := 1 - d.hazards.risk(s.x, s.point)
	return works * works * sum / (d.gains.Variance(v) + d.gains.Noise[s.point]) / math.Pow(d.costs[s.point],
		costExponent)
}

// next climbs to a good measurement, one coordinate at a time, from the best
// of a few random ones near the leader.
func (d *designer) next(points []int) site {
	best, most := site{d.control, points[0]}, -1.0
	try := func(s site) {
		if worth := d.worth(s); worth > most {
			best, most = s, worth
		}
	}
	for i := range 6 {
		x := slices.Clone(d.leader.x)
		for k := range x {
			if d.rng.IntN(6) < i {
				x[k] = uint8(d.rng.IntN(int(d.knobs[k].levels())))
			}
		}
		try(site{x, points[d.rng.IntN(len(points))]})
	}
	for range 2 {
		before := most
		for _, k := range d.rng.Perm(len(d.knobs)) {
			for level := range d.knobs[k].levels() {
				if level != best.x[k] {
					try(site{best.x.with(k, level), best.point})
				}
			}
		}
		for _, p := range points {
			try(site{best.x, p})
		}
		if most < 1.2*before {
			break
		}
	}
	return best
}

// alongside returns the point that adds most to a launch, if any is left.
func (d *designer) alongside(x combo, points []int) (int, bool) {
	best, most := 0, -1.0
	for _, p := range points {
		if worth := d.worth(site{x, p}); worth > most {
			best, most = p, worth
		}
	}
	return best, most >= 0
}

// commit takes a measurement as made, so that the next one teaches something else.
func (d *designer) commit(s site) {
	d.gains.Expect(d.gains.terms(s.x, s.point, d.gains.nextAt), s.point, d.covariances)
	d.weigh()
}
