// Package report words attempts for people: pull requests, status comments,
// the terminal and JSON. Every percentage comes with its interval and every
// throughput with its divisor, and text from outside stays text.
package report

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
)

const unknown = "–"

// Percent writes a relative change with its sign.
func Percent(f policies.Fraction) string {
	if math.Abs(float64(f)) < 0.0005 {
		return "0.0%"
	}
	return fmt.Sprintf("%+.1f%%", 100*f)
}

// Estimate writes a change with its interval.
func Estimate(e *tuner.Estimate) string {
	if e == nil {
		return unknown
	}
	return fmt.Sprintf("%s (%s)", Percent(e.Value), Interval(e))
}

// Interval writes the bounds of a change, or why it has none.
func Interval(e *tuner.Estimate) string {
	switch {
	case e.Bounded():
		return Percent(*e.Low) + " to " + Percent(*e.High)
	case e.Low == nil || e.High == nil:
		return "no interval"
	default:
		return "too uncertain to bound"
	}
}

// GPUHours writes GPU time in a unit that suits its size.
func GPUHours(h policies.GPUHours) string {
	switch {
	case h == 0:
		return "0 GPU-hours"
	case h < 1.0/60:
		return Figure(float64(h)*3600) + " GPU-seconds"
	case h < 1:
		return Figure(float64(h)*60) + " GPU-minutes"
	case h == 1:
		return "1 GPU-hour"
	case math.Abs(math.Remainder(float64(h), 1)) < 1e-6: // a sum of whole hours is seldom exact
		return fmt.Sprintf("%.0f GPU-hours", h)
	default:
		return Figure(float64(h)) + " GPU-hours"
	}
}

// Figure writes a measured number to about three significant digits.
func Figure(v float64) string {
	decimals := 0
	switch size := math.Abs(v); {
	case size > 0 && size < 1:
		decimals = min(2-int(math.Floor(math.Log10(size))), 6)
	case size < 10:
		decimals = 2
	case size < 1000:
		decimals = 1
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

// Span writes a duration to two units at most.
func Span(d time.Duration) string {
	switch d = d.Round(time.Second); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", int(d.Seconds()))
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", int(d.Minutes()), int(d.Seconds())%60)
	default:
		return fmt.Sprintf("%dh%02dm", int(d.Hours()), int(d.Minutes())%60)
	}
}

// Count writes a number with its noun.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// typical returns the median of a latency, or its mean where only that is known.
func typical(m tuner.Metrics, l policies.Latency) float64 {
	return cmp.Or(m[policies.Median.Of(l)], m[policies.Mean.Of(l)])
}

func pair(control, candidate float64) string {
	if control == 0 && candidate == 0 {
		return unknown
	}
	side := func(v float64) string {
		if v == 0 {
			return unknown
		}
		return Figure(v)
	}
	return side(control) + " → " + side(candidate)
}

// MetricName words an objective, with its unit.
func MetricName(m policies.Metric) string {
	switch m {
	case policies.Throughput:
		return "output tok/s/GPU"
	case policies.TotalThroughput:
		return "total tok/s/GPU"
	case policies.Interactivity:
		return "tok/s/user"
	case policies.Capacity:
		return "capacity per GPU"
	case policies.Goodput:
		return "goodput in requests/s/GPU"
	default:
		return string(m)
	}
}

// Repository names the repository in a word, and never shows a URL's password.
func Repository(cfg policies.Config) string {
	if _, name, ok := strings.Cut(cfg.Forge.Repository, "/"); ok {
		return name
	}
	return strings.TrimSuffix(path.Base(cfg.Repo), ".git")
}
