package web

import (
	"math"
	"strconv"

	"nightjar/tuner"
)

// percent is a place in a drawing. Charts are laid out in shares of their box,
// so that they fit any window while their text keeps its size.
type percent float64

func (p percent) String() string { return strconv.FormatFloat(float64(p), 'f', 2, 64) + "%" }

func (p percent) bounded() percent { return min(max(p, 0), 100) }

// axis is a range that starts and ends on round numbers.
type axis struct{ low, high, step float64 }

// newAxis covers a range in about so many steps.
func newAxis(low, high float64, steps int) axis {
	if !(high > low) {
		high = low + 1
	}
	rough := (high - low) / float64(steps)
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 2.5, 5, 10} {
		if step*factor >= rough {
			step *= factor
			break
		}
	}
	return axis{math.Floor(low/step) * step, math.Ceil(high/step) * step, step}
}

func (a axis) at(v float64) percent { return percent(100 * (v - a.low) / (a.high - a.low)) }

type tick struct {
	At    percent
	Label string
}

func (a axis) ticks(label func(float64) string) (list []tick) {
	for i := math.Round(a.low / a.step); i <= math.Round(a.high/a.step) && len(list) < 12; i++ {
		v := i*a.step + 0 // never -0
		list = append(list, tick{a.at(v), label(v)})
	}
	return list
}

// short writes a tick's number.
func short(v float64) string {
	if math.Abs(v) >= 10_000 {
		return strconv.FormatFloat(v/1000, 'g', 5, 64) + "k"
	}
	return strconv.FormatFloat(v, 'g', 5, 64)
}

// bar draws a change with its interval against zero.
type bar struct {
	Zero, Value, Low, High percent
	Tone                   tone
}

// tone says on which side of zero an interval lies.
type tone string

const (
	better tone = "better"
	worse  tone = "worse"
	level  tone = "level" // it spans zero, or is unknown
)

func newBar(e *tuner.Estimate, scale func(float64) percent) *bar {
	if e == nil {
		return nil
	}
	at := scale(float64(e.Value)).bounded()
	b := &bar{scale(0), at, at, at, level}
	if e.Low != nil && e.High != nil {
		b.Low, b.High = scale(float64(*e.Low)).bounded(), scale(float64(*e.High)).bounded()
		if *e.Low > 0 {
			b.Tone = better
		} else if *e.High < 0 {
			b.Tone = worse
		}
	}
	return b
}

// chart is a plot of dots and lines. Y counts from the top, as SVG has it.
type chart struct {
	Title, XLabel, YLabel string
	Summary               string // for those who cannot see it
	XTicks, YTicks        []tick
	Lines                 []line
	Dots                  []dot
}

// series names what a dot or a line belongs to, and is its class in the style sheet.
type series string

const (
	controlSeries          = series(tuner.Control)
	candidateSeries        = series(tuner.Candidate)
	pairSeries      series = "pair" // joins the two arms at one point
	mergeSeries     series = "merge"
	addedSeries     series = "added"
	lostSeries      series = "lost"
)

type place struct{ X, Y percent }

type line struct {
	From, To place
	Series   series
}

type dot struct {
	place
	Series          series
	Label, Tip, URL string
	Below           bool // where its label goes
}

func (c *chart) setY(y axis) {
	for _, t := range y.ticks(short) {
		c.YTicks = append(c.YTicks, tick{100 - t.At, t.Label})
	}
}
