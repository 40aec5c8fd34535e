package judge_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"nightjar/internal/test/noisemodel"
	"nightjar/internal/test/tunertest"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/stat"
)

// world is a truth to simulate: an effect, the noise around it and how it is judged.
type world struct {
	goal    tuner.Goal
	gain    float64 // at every point
	lowLoad float64 // if set, the gain at the lower half of the points instead
	shared  float64 // the noise common to a launch
	desktop float64 // further noise, as much common to a launch as at each point
	wild    float64 // the share of launches that are a fifth slower
	warmth  float64 // what the second launch of a round gains from the first
	history int     // earlier launches of the control, at a shared noise of 0.5%
	alike   bool    // those launches had the present shared noise instead
	recent  bool    // the last four of them ran within the last few hours
	shift   float64 // how far the cluster has moved since them all
	rivals  int     // a trial without a pass is followed by this many other candidates
	peers   bool    // other rules judge the same draws
	// odd changes the effect at one point.
	odd    func(noisemodel.Offset) noisemodel.Offset
	policy func(*policies.Verdict)
	cheats []tunertest.Cheat // what the candidate does to its work
	tail   float64           // if set, the factor on the candidate's p99 TTFT and TPOT at the last point
	costly bool              // only three points can be repeated
	tries  int               // a trial without a pass is run again this many times
}

// draws are the launches of one trial, made as they are asked for so that
// every rule sees the same ones.
type draws struct {
	world
	rng      *rand.Rand
	detail   *rand.Rand // for lengths and tails, so that the rest is drawn alike without them
	cluster  noisemodel.Cluster
	points   []tuner.Point
	oddPoint int
	rounds   []drawnRound
}

type drawnRound struct {
	control, candidate []noisemodel.Offset
	recheck            []noisemodel.Offset // the candidate once more, without a restart
	shared             [2]float64          // the offsets of the control's launch and the candidate's
}

func (w world) draw(m noisemodel.Model, points int, seed, trial uint64) *draws {
	rng := rand.New(rand.NewPCG(seed, trial))
	d := &draws{world: w, rng: rng, cluster: m.Cluster(rng, points, 0), points: tunertest.Ladder(points), oddPoint: rng.IntN(points)}
	d.detail = rand.New(rand.NewPCG(^seed, trial))
	d.cluster.Extra = w.desktop / math.Sqrt2
	return d
}

func (d *draws) effect(i int) noisemodel.Offset {
	o := noisemodel.Offset{}.Faster(math.Log1p(d.gain))
	if d.lowLoad != 0 && i < len(d.points)/2 {
		return noisemodel.Offset{}.Faster(math.Log1p(d.lowLoad))
	}
	if d.odd != nil && i == d.oddPoint {
		return d.odd(o)
	}
	return o
}

func (d *draws) launch(shared float64, arm tuner.Arm) []noisemodel.Offset {
	offsets := d.cluster.Launch(d.rng)
	for i, o := range offsets {
		if e := d.effect(i); arm == tuner.Candidate {
			o = noisemodel.Offset{Throughput: o.Throughput + e.Throughput, TPOT: o.TPOT + e.TPOT, TTFT: o.TTFT + e.TTFT}
		}
		offsets[i] = o.Faster(shared)
	}
	return offsets
}

func (d *draws) round(i int) drawnRound {
	for len(d.rounds) <= i {
		sd := math.Hypot(d.shared, d.desktop/math.Sqrt2)
		var shared [2]float64
		for arm := range shared {
			if shared[arm] = sd * d.rng.NormFloat64(); d.wild > 0 && d.rng.Float64() < d.wild {
				shared[arm] += math.Log(0.8)
			}
		}
		shared[len(d.rounds)%2] += d.warmth
		a, b := shared[0]+d.shift, shared[1]+d.shift
		d.rounds = append(d.rounds, drawnRound{d.launch(a, tuner.Control), d.launch(b, tuner.Candidate), d.launch(b, tuner.Candidate), [2]float64{a, b}})
	}
	return d.rounds[i]
}

var tonight = time.Unix(1e9, 0)

func (d *draws) memory() stat.Noise {
	var n stat.Noise
	shared := 0.005
	if d.alike {
		shared = d.shared
	}
	for night := range d.history {
		var launch []tuner.Measurement
		for i, o := range d.launch(shared*d.rng.NormFloat64(), tuner.Control) {
			launch = append(launch, tuner.Measurement{Point: d.points[i], Metrics: o.Metrics(1000)})
		}
		ago := time.Duration(d.history-night) * 24 * time.Hour
		if d.recent && night >= d.history-4 {
			ago /= 24
		}
		n = n.Learn("recipe", tonight.Add(-ago), launch)
	}
	return n
}

// The noise that a p99 has beyond its median's. It is assumed: the published
// nights have medians only.
const (
	tailTTFTNoise = 0.10
	tailTPOTNoise = 0.03
)

// measure gives a point's figures in a round, with its tails and its work, whose lengths each launch draws
// anew from 80% to 100%. A short point reads lower, and all of its own noise grows as the root of its length falls.
func (d *draws) measure(r drawnRound, i int, arm tuner.Arm, length tuner.Length) tuner.Metrics {
	o, truth := r.control[i], noisemodel.Offset{}.Faster(r.shared[0])
	if arm == tuner.Candidate {
		o, truth = r.candidate[i], d.effect(i).Faster(r.shared[1])
	}
	wider := 1/math.Sqrt(length.Share()) - 1
	o.Throughput += wider * (o.Throughput - truth.Throughput)
	o.TPOT += wider * (o.TPOT - truth.TPOT)
	o.TTFT += wider*(o.TTFT-truth.TTFT) + 0.3*wider
	p, ms := d.points[i], tuner.Metrics(o.Faster(-0.04*wider).Metrics(1000))
	heavy := func(sd float64) float64 {
		if d.detail.IntN(10) == 0 {
			sd *= 3
		}
		return math.Exp(sd * (1 + wider) * d.detail.NormFloat64())
	}
	ms[tunertest.P99TTFT] = 4 * ms[tunertest.MedianTTFT] * heavy(tailTTFTNoise)
	ms[tunertest.P99TPOT] = 1.3 * ms[tunertest.MedianTPOT] * heavy(tailTPOTNoise)
	requests := math.Round(length.Share() * float64(p.FullRequests()))
	tokens := func(length int) float64 {
		return math.Round(float64(length) * (0.9*requests + 0.2*math.Sqrt(requests/12)*d.detail.NormFloat64()))
	}
	ms[policies.RequestsSent], ms[policies.RequestsCompleted] = requests, requests
	ms[policies.InputTokens], ms[policies.OutputTokens] = tokens(p.ISL), tokens(p.OSL)
	if arm == tuner.Control {
		return ms
	}
	if d.tail > 0 && i == len(d.points)-1 {
		ms[tunertest.P99TTFT] *= d.tail
		ms[tunertest.P99TPOT] *= d.tail
	}
	for _, c := range d.cheats {
		c(i, ms)
	}
	return ms
}

// outcome is how one simulated change ended.
type outcome struct {
	tuner.Judgement
	played int // rounds, whole or not
	sweeps float64
	truth  float64 // the true gain over the points that Gain is about
}

// startUp is the share of a sweep that starting its server takes: 10 minutes of 27.
const startUp = 10.0 / 27

// sweeps prices one launch. A request takes longer under load, and a point begins with one wave to warm up.
func (d *draws) sweeps(l tuner.Launch) float64 {
	seconds := func(l tuner.Launch) (sum float64) {
		for _, p := range l.Points {
			sum += math.Pow(float64(p.Conc), 0.4) * (1 + tuner.RequestsPerSlot*l.Length(p).Share())
		}
		return sum
	}
	return startUp + (1-startUp)*seconds(l)/seconds(tuner.Launch{Points: d.points})
}

// play runs the next round, the candidate first. It returns a stop in its place if the cutoff calls for one.
func (d *draws) play(l tuner.Launch, cutoff *tuner.Cutoff, out *outcome) (tuner.Round, *judge.Stop) {
	drawn := d.round(out.played)
	out.played++
	round := tuner.Round{
		Control: map[tuner.PointID]tuner.Metrics{}, Candidate: map[tuner.PointID]tuner.Metrics{},
		Lengths: map[tuner.PointID]tuner.Length{},
	}
	var seen []tuner.Measurement
	for n, p := range l.Points {
		i, id := slices.Index(d.points, p), p.ID()
		round.Lengths[id] = l.Length(p)
		round.Control[id] = d.measure(drawn, i, tuner.Control, l.Length(p))
		round.Candidate[id] = d.measure(drawn, i, tuner.Candidate, l.Length(p))
		seen = append(seen, tuner.Measurement{Point: p, Metrics: round.Candidate[id]})
		if stop, ok := judge.Cut(cutoff, seen); ok {
			out.sweeps += d.sweeps(tuner.Launch{Points: l.Points[:n+1]})
			return round, &stop
		}
	}
	out.sweeps += 2 * d.sweeps(l)
	return round, nil
}

// prove drives the real judge as the agent does, until it asks for no more.
func (d *draws) prove(t judge.Input, cutoff *tuner.Cutoff, out *outcome) {
	for out.Judgement = judge.Decide(t); len(out.Next) > 0; out.Judgement = judge.Decide(t) {
		l := tuner.Launch{Points: judge.EndsFirst(tuner.Pick(t.Points, out.Next))}
		if len(t.Rounds) > 0 {
			l.Requests, cutoff = judge.Requests(t, tuner.Recipe{}), nil
		}
		round, stop := d.play(l, cutoff, out)
		switch {
		case stop == nil:
			t.Rounds = append(t.Rounds, round)
		case d.goal == tuner.MustGain:
			out.Judgement = stop.Judgement(cutoff.Metric)
			return
		default:
			if cutoff = nil; d.confirm(t, stop.Suspects(), out) {
				return
			}
		}
	}
}

// confirm reports whether rounds on the points that lost show a regression.
func (d *draws) confirm(t judge.Input, suspects []tuner.PointID, out *outcome) (holds bool) {
	t.Points = tuner.Pick(t.Points, suspects)
	for holds = true; holds && (len(t.Rounds) == 0 || len(out.Next) > 0); {
		round, _ := d.play(tuner.Launch{Points: t.Points}, nil, out)
		t.Rounds = append(t.Rounds, round)
		out.Judgement, holds = judge.Confirm(t, len(d.points))
	}
	return holds
}

// judge proves the change, with its retries and its rivals.
func (d *draws) judge() (out outcome) {
	t := judge.Input{Points: d.points, Goal: d.goal, Policy: policies.Default().Verdict, Noise: d.memory()}
	if d.policy != nil {
		d.policy(&t.Policy)
	}
	if d.costly {
		t.Recheck = true
		t.Proof = []tuner.PointID{d.points[0].ID(), d.points[len(d.points)/2].ID(), d.points[len(d.points)-1].ID()}
	}
	for n := 0; n <= d.tries+d.rivals && !d.goal.Passes(out.Verdict); n++ {
		t.Tries, t.Rivals = min(n, d.tries), min(n, d.rivals)
		d.prove(t, judge.Cutoff(t, "recipe", tonight, false), &out)
	}
	sum, count := 0.0, 0.0
	for i, p := range d.points {
		if !d.costly || slices.Contains(t.Proof, p.ID()) {
			sum, count = sum+d.effect(i).Throughput, count+1
		}
	}
	out.truth = math.Expm1(sum / count)
	return out
}

// tally counts how the trials of one world ended.
type tally struct {
	trials, passed, stated, missed int
	verdicts                       map[tuner.Verdict]int
	peers                          []int
	sweeps                         float64
}

func (w world) simulate(m noisemodel.Model, points, trials int, seed uint64) tally {
	t := tally{trials: trials, verdicts: map[tuner.Verdict]int{}, peers: make([]int, len(peerRules))}
	for trial := range trials {
		d := w.draw(m, points, seed, uint64(trial))
		out := d.judge()
		t.verdicts[out.Verdict]++
		t.sweeps += out.sweeps
		if w.goal.Passes(out.Verdict) {
			t.passed++
		}
		if g := out.Gain; g != nil && g.Low != nil {
			t.stated++
			if out.truth < float64(*g.Low) || out.truth > float64(*g.High) {
				t.missed++
			}
		}
		for i, peer := range peerRules {
			if w.peers && peer.passes(d) {
				t.peers[i]++
			}
		}
	}
	return t
}

// percent gives a count as a share of the trials.
func (t tally) percent(count int) float64 { return 100 * float64(count) / float64(t.trials) }

// coverage is the share of final intervals that hold the truth. A trial that
// ends after one round states none, and is left out.
func (t tally) coverage() float64 { return 100 - 100*float64(t.missed)/float64(max(t.stated, 1)) }

func (t tally) cost() float64 { return t.sweeps / float64(t.trials) }
