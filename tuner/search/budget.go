package search

import (
	"time"

	"nightjar/policies"
	"nightjar/tuner/cost"
	"nightjar/tuner/knobs"
)

const (
	// mostLaunches bounds a search, and with it the time that choosing a wave takes.
	mostLaunches = 120
	// usefulLaunches are worth ending in one night, however many values there are to try.
	usefulLaunches = 22
	// fewestPoints span the loads, so a panel has fewer only if the budget is very short.
	fewestPoints = 3
)

// Size is how much a search measures.
type Size struct {
	Budget int // measurements, of all its probes together; 0 if no useful search fits
	Panel  int // the points that one launch reads
}

// Means is what may still be spent on a search and its proof.
type Means struct {
	Measurements int
	GPUHours     policies.GPUHours
}

// Sizing is all that decides a search's size.
type Sizing struct {
	Costs cost.Model
	Knobs []knobs.Knob
	Short bool // whether the runner can shorten points
	// Tonight is what the night has left, and Cap what the attempt has.
	Tonight, Cap Means
	// Limit is the attempt's whole cap. A proof that would take most of it repeats only a few points.
	Limit  policies.GPUHours
	Most   int     // measurements
	Probes []Probe // those run so far
	Panel  int     // 0 until it has been chosen
}

// Size returns the size of a search that leaves enough for its proof. One
// that is useful within tonight's means gets no more, so that it ends tonight.
func (z Sizing) Size() Size {
	options, needed := 0, 0
	for i, knob := range z.Knobs {
		options += min(len(knob.Options), mostOptions)
		if knob.Promise == 0 || i < fewestListedKnobs {
			needed = options // the rest of a catalogue's are left out of a small search
		}
	}
	if options == 0 || len(z.Costs.Recipe.Points) == 0 {
		return Size{}
	}
	// In launches. Below useful, much of the gain is missed; below least, nearly all.
	plenty := min(int(launchesPerValue*float64(options))+10, mostLaunches)
	least := min(options, len(z.Knobs), fewestListedKnobs) + 3
	useful := max(min(needed+5, usefulLaunches), least)
	tonight := Means{min(z.Tonight.Measurements, z.Cap.Measurements), min(z.Tonight.GPUHours, z.Cap.GPUHours)}
	size := z.within(tonight, useful, plenty)
	if size.Budget < useful*size.Panel || size.Panel < z.smallestPanel(2) {
		if size = z.within(z.Cap, useful, plenty); size.Budget < least*size.Panel {
			return Size{Panel: size.Panel}
		}
	}
	size.Budget = min(size.Budget, z.Most)
	return size
}

func (z Sizing) smallestPanel(points int) int {
	if z.Panel > 0 {
		return z.Panel
	}
	return min(points, len(z.Costs.Recipe.Points))
}

// within returns the widest panel whose points pay for themselves, and that leaves launches enough.
func (z Sizing) within(means Means, useful, plenty int) Size {
	order := spaceOf(z.Costs.Recipe.Points).order
	widest := len(order)
	if z.Panel > 0 {
		widest = min(z.Panel, widest)
	}
	whole := z.Probe(len(order))
	for panel := widest; ; panel-- {
		probe := z.Probe(panel)
		launches := z.launches(means, panel)
		// A point more must leave enough launches, and all of them may not cost far more than a few.
		wanted := 0
		switch narrower := z.launches(means, max(panel-1, 1)); {
		case narrower <= launches*narrowingGain:
		case panel > fewestPoints:
			wanted = int(widePanelShare * float64(plenty))
		case panel == fewestPoints && narrower > launches*1.4:
			wanted = int(smallPanelShare * float64(plenty))
		default:
			wanted = useful
		}
		dear := probe.Time > time.Minute && probe.Time > 2*z.Probe(fewestPoints).Time
		if panel == 1 || z.Panel > 0 || launches >= float64(wanted) && !dear {
			// Narrower launches may be more, for the same price.
			most := float64(plenty) * min(max(float64(whole.Time)/float64(max(probe.Time, 1)), 1), 2)
			return Size{int(min(launches, most, mostLaunches) * float64(panel)), panel}
		}
	}
}

// launches counts the probes, past and to come, that some means pay for beside the proof.
func (z Sizing) launches(means Means, panel int) float64 {
	proof := z.Proof()
	left := float64(means.Measurements-proof.Measurements-1) / float64(panel)
	if z.Costs.Known() {
		left = min(left, float64((means.GPUHours-proof.GPUHours)/max(z.Probe(panel).GPUHours, 1e-9)))
	}
	return max(float64(asked(z.Probes))/float64(panel)+left, 0)
}

// Proof estimates the winner's proof of a clear gain.
func (z Sizing) Proof() cost.Estimate {
	const mostOfCap = 0.7
	r := z.Costs.Recipe
	if plan := z.Costs.PlanProof(r.Points, r.Eval, mostOfCap*z.Limit); len(plan.Proof) > 0 || !plan.Fits {
		return plan.Cost
	}
	return z.Costs.Round(r.Points, r.Eval).Plus(z.Costs.Round(r.Points, false).Times(cost.FewestRounds - 1))
}

// Probe estimates one launch of a panel of that many points.
func (z Sizing) Probe(panel int) cost.Estimate {
	sp := spaceOf(z.Costs.Recipe.Points)
	var probe Probe
	for _, p := range sp.order[:min(panel, len(sp.order))] {
		probe.Points = append(probe.Points, sp.ids[p])
	}
	return z.Costs.Of(probe.Launch(z.Costs.Recipe, z.Short))
}

// asked counts the measurements of some probes.
func asked(probes []Probe) int {
	n := 0
	for _, p := range probes {
		n += len(p.Points)
	}
	return n
}
