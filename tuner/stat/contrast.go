package stat

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"nightjar/policies"
	"nightjar/tuner"
)

const (
	// AssumedDF is the degrees of freedom that assumed noise counts for,
	// and maxPriorDF the most that remembered noise does.
	AssumedDF  = 3
	maxPriorDF = 10
	// rejectLevel is the level of the F test that rejects an assumed
	// variance. It is high because a prior that is too small narrows the interval
	// and gives false claims, while rejecting a true one only costs a round.
	rejectLevel = 0.2
	// forgetLevel is the same for a remembered variance, which is the better founded.
	forgetLevel = 0.09
	// refuteLevel is that of a second test of it, on other readings.
	refuteLevel = 0.03
	// StrictLevel is the level of the F tests for an outlier, for a shift, and for
	// arms that drift together.
	StrictLevel = 0.002
	// capLevel is the risk of the chi-squared upper bound that caps an assumed variance.
	capLevel = 0.01
	// TrimRounds is the fewest rounds of which one can be an outlier.
	TrimRounds = 5
	// minVariance keeps identical readings from proving more than 0.05% could.
	minVariance = 0.0005 * 0.0005
)

// Series is one figure of both arms, on its axis, round by round.
type Series struct {
	Control, Candidate []float64
	lengths            []float64 // each round's, as a share of the full length
}

// NewSeries returns an empty series with room for some rounds.
func NewSeries(rounds int) Series {
	room := make([]float64, 3*rounds)
	return Series{room[:0:rounds], room[rounds : rounds : 2*rounds], room[2*rounds : 2*rounds]}
}

// Add appends one round of full length.
func (s *Series) Add(control, candidate float64) { s.AddShort(control, candidate, 1) }

// AddShort appends a round that ran for a share of the full length. Rounds of each length have a level of their own.
func (s *Series) AddShort(control, candidate, length float64) {
	s.lengths = append(s.lengths, length)
	s.Control = append(s.Control, control)
	s.Candidate = append(s.Candidate, candidate)
}

// Differences returns the candidate's figure less the control's, round by round.
func (s Series) Differences() []float64 {
	d := make([]float64, len(s.Control))
	for i := range d {
		d[i] = s.Candidate[i] - s.Control[i]
	}
	return d
}

// Variance estimates the variance from each arm separately, which has twice the
// degrees of freedom of the differences. Where the arms clearly move together,
// as when each round gets another node, only the differences say what is left.
func (s Series) Variance() Variance {
	apart := VarianceOf(s.Differences())
	apart.Value /= 2
	sums := make([]float64, len(s.Control))
	for i := range sums {
		sums[i] = (s.Control[i] + s.Candidate[i]) / math.Sqrt2
	}
	var together Variance
	for i, length := range s.lengths {
		if slices.Index(s.lengths, length) == i {
			together = together.Pool(VarianceOf(s.atLength(length, sums)))
		}
	}
	if together.Exceeds(apart, StrictLevel) {
		return apart
	}
	return apart.Pool(together)
}

// atLength picks from a figure of each round those of one length.
func (s Series) atLength(length float64, figures []float64) []float64 {
	picked := make([]float64, 0, len(figures))
	for i, x := range figures {
		if s.lengths[i] == length {
			picked = append(picked, x)
		}
	}
	return picked
}

// TrimOutliers drops the rounds that fail an outlier test (the externally studentised
// residual, with Bonferroni's correction): one from five rounds on, and one more in
// every further ten. The rest count as having a variance of at least floor.
func (s Series) TrimOutliers(floor float64) Series {
	for range (len(s.Control) + TrimRounds) / (2 * TrimRounds) {
		d := s.Differences()
		mean, worst := Mean(d), 0
		for i := range d {
			if math.Abs(d[i]-mean) > math.Abs(d[worst]-mean) {
				worst = i
			}
		}
		rest := Series{
			slices.Delete(slices.Clone(s.Control), worst, worst+1),
			slices.Delete(slices.Clone(s.Candidate), worst, worst+1),
			slices.Delete(slices.Clone(s.lengths), worst, worst+1),
		}
		others := rest.Variance()
		others.Value = max(others.Value, floor)
		n, gap := float64(len(d)), d[worst]-mean
		if !(Variance{gap * gap * n / (n - 1) / 2, 1}).Exceeds(others, StrictLevel/n) {
			break
		}
		s = rest
	}
	return s
}

// Contrast is the mean step from control to candidate, with its uncertainty.
type Contrast struct {
	Mean       float64
	Rounds     int
	Variance   Variance
	Outliers   int        // rounds dropped
	Prior      PriorState // what became of the remembered noise
	remembered float64    // its variance, used or not
}

// Wary returns the contrast with no less noise than is remembered. Rounds that
// happen to agree must not make a noisy cluster look calm.
func (c Contrast) Wary() Contrast {
	c.Variance.Value = max(c.Variance.Value, c.remembered)
	return c
}

// Contrast compares the arms by a moderated t statistic (Smyth, 2004): the rounds' variance is
// pooled with the remembered one if they agree, or else with the assumed one, unless they exceed it.
func (s Series) Contrast(assumed Variance, past Prior) Contrast {
	kept := s.TrimOutliers(assumed.Value)
	c := Contrast{
		Mean: Mean(kept.Differences()), Rounds: len(kept.Control), Variance: kept.Variance(), Prior: past.check(kept),
	}
	if c.Prior != PriorAbsent {
		c.remembered = past.Variance.Value
	}
	c.Outliers = len(s.Control) - c.Rounds
	switch {
	case c.Prior == PriorUsed:
		c.Variance = c.Variance.Pool(past.Variance)
	case c.Prior == PriorRejected && c.Rounds == 2: // too few to show that a cluster which changed is calm
	case !c.Variance.Exceeds(assumed, rejectLevel):
		c.Variance = c.Variance.WithAssumed(assumed)
	}
	return c
}

// StdErr returns the standard error of the mean.
func (c Contrast) StdErr() float64 {
	return math.Sqrt(2 * max(c.Variance.Value, minVariance) / float64(c.Rounds))
}

// RoundError returns the standard error of a single round.
func (c Contrast) RoundError() float64 { return c.StdErr() * math.Sqrt(float64(c.Rounds)) }

// At returns the mean moved by some standard errors.
func (c Contrast) At(stdErrs float64) float64 { return c.Mean + stdErrs*c.StdErr() }

// CriticalValue is the one-sided quantile of Student's t at a risk of being wrong.
func (c Contrast) CriticalValue(risk float64) float64 {
	return memoised(&criticalValues, [2]float64{c.Variance.DF, risk}, func() float64 {
		return -distuv.StudentsT{Sigma: 1, Nu: c.Variance.DF}.Quantile(risk)
	})
}

// Above reports whether the true step is shown to exceed x, at a risk of
// being wrong. One round shows nothing.
func (c Contrast) Above(x, risk float64) bool {
	return c.Rounds > 1 && c.At(-c.CriticalValue(risk)) > x
}

// Below is Above's mirror image.
func (c Contrast) Below(x, risk float64) bool {
	c.Mean = -c.Mean
	return c.Above(-x, risk)
}

// After returns the contrast as it would be if more rounds bore it out.
func (c Contrast) After(more int) Contrast {
	c.Rounds += more
	c.Variance.DF += 2 * float64(more)
	return c
}

// Estimate states the contrast with the bounds that Above and Below test.
func (c Contrast) Estimate(a Axis, risk float64) *tuner.Estimate {
	e := &tuner.Estimate{Value: a.Gain(c.Mean)}
	if c.Rounds > 1 {
		t := c.CriticalValue(risk)
		e.Low = new(a.Gain(c.At(-t)))
		e.High = new(a.Gain(c.At(t)))
	}
	return e
}

// Replicated reports whether a contrast has the rounds that a pass needs.
func (c Contrast) Replicated() bool {
	return c.Rounds >= policies.MinRounds || c.Rounds == policies.MinRounds-1 && c.Prior == PriorUsed
}
