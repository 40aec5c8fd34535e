package cost

import (
	"cmp"
	"maps"
	"time"

	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// Timing is how long a recipe's launches have taken.
type Timing struct {
	Points map[tuner.PointID]time.Duration `json:"points,omitempty"` // at full length
	Short  map[tuner.PointID]Run           `json:"short,omitempty"`
	// Opening holds a script's points as the first of a launch, when it may start a server that it keeps.
	Opening     map[tuner.PointID]Run `json:"opening,omitempty"`
	Startup     time.Duration         `json:"startup,omitempty"`      // all that is not a point
	EvalStartup time.Duration         `json:"eval_startup,omitempty"` // the same, with an evaluation
	Queue       time.Duration         `json:"queue,omitempty"`
}

// Run is how long a point took at some length.
type Run struct {
	Took   time.Duration `json:"took"`
	Length tuner.Length  `json:"length,omitempty"`
}

// Timed reports whether any point has run.
func (t Timing) Timed() bool { return len(t.Points)+len(t.Short)+len(t.Opening) > 0 }

// Learn returns the timing with one more launch, which gave all its results.
func (c Model) Learn(l tuner.Launch, r tuner.LaunchResult) Timing {
	t := c.Timing
	rest := max(r.Finished.Sub(r.Started), 0)
	for i, m := range r.Measurements {
		id := m.Point.ID()
		took := cmp.Or(m.Took, r.Finished.Sub(r.Started)/time.Duration(len(r.Measurements)))
		rest = max(rest-took, 0)
		run := Run{max(took, time.Millisecond), m.Length}
		switch {
		case i == 0 && c.scripted():
			t.Opening = with(t.Opening, id, t.Opening[id].blend(run))
		case m.Length.Short():
			t.Short = with(t.Short, id, t.Short[id].blend(run))
		default:
			t.Points = with(t.Points, id, Blend(t.Points[id], run.Took))
		}
	}
	if l.Eval {
		t.EvalStartup = Blend(t.EvalStartup, rest)
	} else {
		t.Startup = Blend(t.Startup, rest)
	}
	return t
}

func with[V any](m map[tuner.PointID]V, id tuner.PointID, v V) map[tuner.PointID]V {
	out := map[tuner.PointID]V{}
	maps.Copy(out, m)
	out[id] = v
	return out
}

func (r Run) blend(latest Run) Run {
	if r.Length == latest.Length {
		latest.Took = Blend(r.Took, latest.Took)
	}
	return latest
}

// Waited takes in how long a job stood in a queue.
func (t Timing) Waited(d time.Duration) Timing {
	t.Queue = Blend(t.Queue, max(d, 0))
	return t
}

// Blend is an exponential moving average that gives the latest time half the weight.
func Blend(old, latest time.Duration) time.Duration {
	if old == 0 {
		return latest
	}
	return (old + latest) / 2
}

// scripted reports a recipe whose own script runs each point. It may start a
// server for each, or keep the first point's for the rest of the launch.
func (c Model) scripted() bool { return c.Recipe.LaunchPerPoint && !c.Recipe.Benchmark }

// scriptStartup is how much longer a script's point takes as the first of a launch than later on.
func (c Model) scriptStartup() time.Duration {
	var extras []float64
	for _, p := range c.Recipe.Points {
		opening, opened := c.Timing.Opening[p.ID()]
		if later, ok := c.later(p, opening.Length); ok && opened {
			extras = append(extras, float64(max(opening.Took-later, 0)))
		}
	}
	if len(extras) == 0 {
		return 0
	}
	return time.Duration(stat.Median(extras))
}

// later is a point's time at a length, from its runs that held no script's start-up.
func (c Model) later(p tuner.Point, length tuner.Length) (time.Duration, bool) {
	full, hasFull := c.Timing.Points[p.ID()]
	short, hasShort := c.Timing.Short[p.ID()]
	switch {
	case hasFull && hasShort:
		part := (1 - length.Share()) / (1 - short.Length.Share())
		return max(full-time.Duration(part*float64(max(full-short.Took, 0))), short.Took/4), true
	case hasShort:
		return c.stretch(p, short, length), true
	default:
		return c.stretch(p, Run{Took: full}, length), hasFull
	}
}

// stretch scales a run to another length, as its prior would be.
func (c Model) stretch(p tuner.Point, r Run, length tuner.Length) time.Duration {
	return time.Duration(float64(r.Took) * (float64(c.prior(p, length)) / float64(max(c.prior(p, r.Length), 1))))
}

// timed is a point's time at a length, if it has run at all.
func (c Model) timed(p tuner.Point, length tuner.Length, scriptStartup time.Duration) (time.Duration, bool) {
	if took, ok := c.later(p, length); ok {
		return took, true
	}
	opening, ok := c.Timing.Opening[p.ID()]
	opening.Took = max(opening.Took-scriptStartup, time.Millisecond)
	return c.stretch(p, opening, length), ok
}
