package judge

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// DescribeNoise says in a few sentences how noisy the recipe is.
func DescribeNoise(n stat.Noise) string {
	if len(n.Launches) == 0 {
		return "No launch of the control is remembered."
	}
	recent := slices.Clone(n.Launches)
	slices.Reverse(recent)
	widest := slices.MaxFunc(recent, func(a, b stat.PastLaunch) int { return len(a.Points) - len(b.Points) })
	points := slices.Sorted(maps.Keys(widest.Points))
	var figures []string
	enough := false
	for _, family := range guardedFamilies {
		for _, m := range family {
			if past := n.Prior(m, points); past.Variance.DF > 0 {
				figures = append(figures, describeMetric(n, m, points, past))
				enough = enough || past.Variance.DF >= stat.MinPriorDF
				break
			}
		}
	}
	text := fmt.Sprintf("Launches of the control remembered: %d.", len(n.Launches))
	if len(figures) > 0 {
		text += " Standard deviation between launches: " + strings.Join(figures, "; ") + "."
	}
	if !enough {
		return text + fmt.Sprintf(" Verdicts use the memory once it has %d launches of the same recipe.",
			stat.MinPriorDF+1)
	}
	return text + " While new rounds agree with this, a clear change can pass in two rounds."
}

func describeMetric(n stat.Noise, m policies.Metric, points []tuner.PointID, past stat.Prior) string {
	text := fmt.Sprintf("%s %.2f%%", m, 100*math.Sqrt(past.Variance.Value))
	if len(points) == 1 {
		return text
	}
	worst, most := points[0], 0.0
	for _, id := range points {
		if sd, _ := n.StdDev(m, id); float64(sd) > most {
			worst = id
			most = float64(sd)
		}
	}
	return fmt.Sprintf("%s over %d points (at most %.2f%%, at %s)", text, len(points), 100*most, worst)
}
