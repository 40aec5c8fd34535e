package searchsim

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"nightjar/internal/test/noisemodel"
	"nightjar/policies"
	"nightjar/tuner"
)

// engine is a server with continuous batching, in its steady state under a closed loop.
// Times are in seconds, and memory is a share of the GPUs'.
type engine struct {
	weights, perToken float64 // the memory of the model, and of one token's KV cache
	readAll           float64 // the time to read all memory once
	decode, prefill   float64 // the compute of one token
	host, eager       float64 // what the host adds to a step, and adds without a CUDA graph
	acceptance, draft float64 // the chance that a drafted token stands, and a draft's share of a step
	workspace         float64 // the activations of a chunk of 8,192 tokens
	// By kernel: the factors on attention's time in decode and in prefill, and on the experts' when memory or compute binds.
	attention, experts [3][2]float64
	fusion             float64 // the share of a step that a fused all-reduce saves while the batch is small
}

// The engine's knobs, in the order of the recipe's Tune.
const (
	batchCap = iota
	prefillChunk
	memoryFraction
	graphSize
	draftTokens
	attentionKernel
	expertKernel
	fusedAllReduce
	idleKnob
)

// server is an engine with its flags.
type server struct {
	*engine
	cap, chunk, fraction, graph, drafts float64
	attention, experts                  [2]float64
	fused                               bool
}

// fits reports whether the activations and graphs fit beside the KV cache.
func (s server) fits(p tuner.Point) bool {
	chunk := min(s.chunk, float64(p.ISL*p.Conc))
	return s.workspace*chunk/8192+0.0002*s.graph*(1+s.drafts/2) < 1-s.fraction
}

func (s server) metrics(p tuner.Point) tuner.Metrics {
	users, isl, osl := float64(p.Conc), float64(p.ISL), float64(p.OSL)
	admitted := min(users, s.cap)
	held := (s.fraction - s.weights) / (s.perToken * (isl + osl/2))
	batch := min(admitted, held)

	// A decode step is bound by memory or by compute.
	memory := s.readAll * (s.weights*s.experts[0] + batch*(isl+osl/2)*s.perToken*s.attention[0])
	compute := batch * (1 + s.drafts) * s.decode * s.experts[1]
	step := math.Hypot(memory, compute)*(1+s.drafts*s.draft) + s.host
	if batch > s.graph {
		step += s.eager
	}
	if s.fused {
		step *= 1 - s.fusion*(1-batch/96)
	}
	tokens := (1 - math.Pow(s.acceptance, s.drafts+1)) / (1 - s.acceptance)

	// Each chunk of a prompt pays for a step's overhead, and stalls those who decode. Pre-empted prompts are computed again.
	chunks := max(isl/s.chunk, 1/math.Sqrt(max(min(batch, s.chunk/isl), 1)))
	prefill := isl*s.prefill*(s.experts[1]+s.attention[1]*isl/16384) + chunks*(s.readAll*s.weights+s.eager)
	again := 1 + 1.5*(admitted-batch)/admitted
	each := prefill*again + osl/tokens*step/batch
	served := batch * each
	first := prefill*(1+0.4*math.Log1p(batch*prefill/served*4)) + math.Ceil(chunks)*step
	tpot := (served - prefill) / osl
	ttft := first + (users-batch)*each
	return tuner.Metrics{
		policies.Throughput:               osl / each / float64(p.GPUs()),
		policies.Median.Of(policies.TPOT): tpot * (1 + 0.03*prefill/each*math.Log2(s.chunk/2048)),
		policies.Median.Of(policies.TTFT): ttft,
		policies.P99.Of(policies.TPOT):    tpot * (1.08 + 0.5*(again-1)),
		policies.P99.Of(policies.TTFT):    ttft + batch*prefill, // the opening burst
	}
}

// Engine draws a recipe of six points on eight GPUs, whose figures follow from how a server
// works: a batch cap that queues, a KV cache that pre-empts, a cliff past the largest CUDA
// graph, memory that runs out, speculation that gains only at light load, and a knob that
// nothing reads. Its script keeps its server. The guards allow a gain of at least 3%.
func Engine(seed uint64, startUp time.Duration, noise noisemodel.Model) *Problem {
	rng := rand.New(rand.NewPCG(seed, 6))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, rng.Float64()) }
	top := 64 << rng.IntN(2)
	e := &engine{
		weights: between(0.3, 0.65), readAll: between(0.015, 0.03), decode: between(4e-5, 2e-4), prefill: between(1.5e-5, 5e-5),
		host: between(0.001, 0.003), eager: between(0.001, 0.008), acceptance: between(0.3, 0.7), draft: between(0.1, 0.35),
		workspace: between(0.03, 0.08), fusion: 0.04*rng.Float64() - 0.005,
	}
	e.perToken = (0.88 - e.weights) / (between(0.6, 2.5) * float64(top) * 8704)
	for i := range e.attention {
		e.attention[i] = [2]float64{math.Exp(0.1 * rng.NormFloat64()), math.Exp(0.1 * rng.NormFloat64())}
		e.experts[i] = [2]float64{math.Exp(0.035 * rng.NormFloat64()), math.Exp(0.05 * rng.NormFloat64())}
	}
	sizes := func(name string, first int) tuner.Choice {
		c := tuner.Choice{Name: name}
		for i := range 4 {
			c.Values = append(c.Values, strconv.Itoa(first<<i))
		}
		return c
	}
	tune := []tuner.Choice{
		batchCap:        sizes("batch-cap", top/4),
		prefillChunk:    sizes("prefill-chunk", 2048),
		memoryFraction:  {Name: "memory-fraction", Values: []string{"0.8", "0.85", "0.9", "0.94"}},
		graphSize:       sizes("graph-size", top/4),
		draftTokens:     {Name: "draft-tokens", Values: []string{"0", "1", "2", "3"}},
		attentionKernel: {Name: "attention", Values: []string{"alpha", "beta", "gamma"}},
		expertKernel:    {Name: "experts", Values: []string{"alpha", "beta", "gamma"}},
		fusedAllReduce:  {Name: "fused-all-reduce", Values: []string{tuner.Off, tuner.On}},
		idleKnob:        {Name: "idle-steps", Values: []string{"1", "2", "4"}},
	}
	start := []int{1 + rng.IntN(3), rng.IntN(3), rng.IntN(3), 1 + rng.IntN(3), rng.IntN(3), 0, 0, 0, 0}
	p := New(0, start, tune...)
	p.Idle = idleKnob
	p.StartUp = startUp
	p.Recipe.LaunchPerPoint = true
	for _, isl := range []int{1024, 8192} {
		for _, conc := range []int{top / 16, top / 4, top} {
			p.Recipe.Points = append(p.Recipe.Points, tuner.Point{ISL: isl, OSL: 1024, Conc: conc, Workers: tuner.Workers{TP: 8}})
		}
	}
	var numbers [attentionKernel][]float64
	for k := range numbers {
		for _, value := range tune[k].Values {
			v, _ := strconv.ParseFloat(value, 64) // written above
			numbers[k] = append(numbers[k], v)
		}
	}
	serve := func(l []int) server {
		at := func(k int) float64 { return numbers[k][l[k]] }
		return server{
			e, at(batchCap), at(prefillChunk), at(memoryFraction), at(graphSize), at(draftTokens),
			e.attention[l[attentionKernel]], e.experts[l[expertKernel]], l[fusedAllReduce] == 1,
		}
	}
	p.Truth = func(l []int, point int) tuner.Metrics { return serve(l).metrics(p.Recipe.Points[point]) }
	p.Speed = func(l []int, point int) float64 { return math.Log(p.Truth(l, point)[policies.Throughput]) }
	p.Fails = func(l []int, point int) bool { return !serve(l).fits(p.Recipe.Points[point]) }
	if slices.ContainsFunc([]int{2, 5}, func(point int) bool { return p.Fails(start, point) }) || p.BestGain() < 0.03 {
		return Engine(seed+1<<32, startUp, noise)
	}
	p.sample(noise.Cluster(rng, len(p.Recipe.Points), 0), 0.005)
	return p
}

// sample draws readings around the truth. All of a point's own noise grows as it gets
// shorter, which is the worst case, and a short run reads slower.
func (p *Problem) sample(cluster noisemodel.Cluster, shared float64) {
	p.Launch = func(rng *rand.Rand, levels []int) func(int, tuner.Length) tuner.Metrics {
		offsets, tails, common := cluster.Launch(rng), cluster.Launch(rng), shared*rng.NormFloat64()
		return func(i int, length tuner.Length) tuner.Metrics {
			ms, wide, burst := p.Truth(levels, i), 1/math.Sqrt(length.Share()), 1/length.Share()-1
			o, tail := offsets[i], tails[i]
			ms[policies.Throughput] *= math.Exp(wide*o.Throughput + common - 0.02*burst)
			ms[policies.Median.Of(policies.TPOT)] *= math.Exp(wide*o.TPOT - common)
			ms[policies.Median.Of(policies.TTFT)] *= math.Exp(wide*o.TTFT - common + 0.1*burst)
			ms[policies.P99.Of(policies.TPOT)] *= math.Exp(wide*(o.TPOT+2*tail.TPOT) - common)
			ms[policies.P99.Of(policies.TTFT)] *= math.Exp(wide*tail.TTFT/2 - common)
			return ms
		}
	}
}
