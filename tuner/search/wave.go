package search

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"nightjar/internal/list"
	"nightjar/tuner"
	"nightjar/tuner/cost"
)

// wave gathers the probes of one step, within what is left of the budget.
type wave struct {
	Search
	space  *space
	rng    *rand.Rand
	number int
	before int // how many waves have run
	left   int
	taken  int
	probes []Probe
}

func (w *wave) add(x combo, points ...int) {
	if points = points[:max(min(len(points), w.left-w.taken), 0)]; len(points) == 0 {
		return
	}
	probe := Probe{Change: w.space.change(x), Wave: w.number}
	for _, p := range points {
		probe.Points = append(probe.Points, w.space.ids[p])
	}
	w.probes = append(w.probes, probe)
	w.taken += len(points)
}

func (w *wave) step(format string, args ...any) Step {
	if len(w.probes) == 0 {
		return Step{Why: "The budget allows no search."}
	}
	return Step{Probes: w.probes, Why: fmt.Sprintf(format, args...)}
}

// reserve is what is kept for running the winner before it is named.
func (w *wave) reserve() int { return min(len(w.space.points)+2, 8, 1+w.Budget/20) }

// size returns how many measurements the wave should take. Waves grow with
// what is known, since each measurement then changes less.
func (w *wave) size(room int) int {
	if w.Wide {
		return max(room/max(wideWaves-w.before, 1), 1)
	}
	return min(room, max(2, min((w.Budget-w.left)/7, 20)))
}

// costs returns what each point costs, from the time it has taken where known.
func (w *wave) costs() []float64 {
	timing := cost.Timing{Points: map[tuner.PointID]time.Duration{}}
	for _, probe := range w.Probes {
		for _, m := range probe.Measurements {
			// Differences below a second are not the benchmark's.
			id := m.Point.ID()
			timing.Points[id] = cost.Blend(timing.Points[id], m.Took+time.Second)
		}
	}
	var costs []float64
	for _, p := range w.space.points {
		costs = append(costs,
			max(float64(cost.Model{Recipe: w.Recipe, Timing: timing}.Launch([]tuner.Point{p}, false).GPUHours), 1e-9))
	}
	return costs
}

// screen is the first wave: the control, the hints, then combinations that
// take every value about equally often, and the control again to show noise.
func (w *wave) screen() {
	sp := w.space
	control := make(combo, len(sp.knobs))
	cheap, size := w.cheapPoints(), len(sp.knobs)+2
	known := spread(sp.heaviestFirst(sp.scopes[0].points), max(w.Budget/5, 1))
	if len(known) < len(sp.points) {
		cheap = cheap[:min(len(cheap), len(known))]
		known = append(slices.Clone(cheap), slices.DeleteFunc(known, func(p int) bool {
			return slices.Contains(cheap, p)
		})...)[:len(known)]
	}
	if w.Wide {
		cheap = known
		size = (w.Budget - len(known)) / wideWaves
	}
	w.add(control, known...)
	turn := 0
	launch := func(x combo) {
		points := slices.DeleteFunc(slices.Concat(cheap[turn%len(cheap):], cheap[:turn%len(cheap)]), func(p int) bool {
			return !sp.allows(x, p)
		})
		if len(points) == 0 {
			points = list.Filter(sp.scopes[0].points, func(p int) bool { return sp.allows(x, p) })
		}
		w.add(x, points[:min(len(points), perLaunch(w.StartUp))]...)
		turn++
	}
	for _, hint := range w.Hints {
		if x := sp.combo(hint); !x.control() && w.taken < w.Budget/2 {
			launch(x)
		}
	}
	size = min(w.taken+size, w.Budget-w.reserve()-1)
	decks := make([][]int, len(sp.knobs))
	for tries := 0; w.taken < size && tries < 10*size; tries++ {
		x := slices.Clone(control)
		for k, d := range sp.knobs {
			if len(decks[k]) == 0 {
				decks[k] = w.rng.Perm(int(d.levels()))
			}
			x[k] = uint8(decks[k][0])
			decks[k] = decks[k][1:]
		}
		if !x.control() {
			launch(x)
		}
	}
	w.add(control, cheap[0])
}

// cheapPoints returns up to three of the cheaper points that span their loads,
// the heaviest first.
func (w *wave) cheapPoints() []int {
	costs, all := w.costs(), w.space.scopes[0].points
	median := slices.SortedFunc(slices.Values(costs), cmp.Compare)[(len(costs)-1)/2]
	return spread(w.space.heaviestFirst(list.Filter(all, func(p int) bool { return costs[p] <= 1.5*median })), 3)
}

// explore fills the wave with the spots and the measurements that teach most, in
// random order, so that drift within it favours no knob.
func (w *wave) explore(d *designer, spots []combo, size int) {
	all := w.space.scopes[0].points
	points := list.Filter(all, func(p int) bool { return d.gains.measured(p) })
	for w.taken < size {
		var s site
		found := false
		for ; len(spots) > 0 && !found; spots = spots[1:] {
			s.x = spots[0]
			s.point, found = d.alongside(s.x, points)
		}
		if !found {
			s = d.next(points)
		}
		d.commit(s)
		chosen := []int{s.point}
		for len(chosen) < min(perLaunch(w.StartUp), size-w.taken) {
			p, ok := d.alongside(s.x, list.Filter(points, func(p int) bool { return !slices.Contains(chosen, p) }))
			if !ok {
				break
			}
			chosen = append(chosen, p)
			d.commit(site{s.x, p})
		}
		w.add(s.x, chosen...)
	}
	w.rng.Shuffle(len(w.probes), func(i, j int) { w.probes[i], w.probes[j] = w.probes[j], w.probes[i] })
}

// spread picks up to n items evenly, the first always among them.
func spread(items []int, n int) []int {
	if len(items) <= n {
		return slices.Clone(items)
	}
	chosen := make([]int, max(n, 0))
	for i := range chosen {
		chosen[i] = items[i*(len(items)-1)/max(n-1, 1)]
	}
	return chosen
}
