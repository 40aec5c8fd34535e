package knobs

import (
	"cmp"
	"fmt"
	"strings"

	"nightjar/internal/input"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Comparable returns an input error if a candidate could beat its control by something other than
// serving better: by more or faster GPUs, by a lesser model, by a forbidden setting or by an easier eval.
// Otherwise it returns what a reviewer should know.
func Comparable(m tuner.Match, k engines.Knowledge) (cautions []string, err error) {
	before, after := m.Control, m.Candidate
	if len(m.Pairs) == 0 {
		return nil, nil
	}
	// A native recipe's hardware may be only a label, but a benchmark's picks its runners.
	if differ(before.Hardware, after.Hardware) &&
		(after.Benchmark || tuner.Hardware{Model: after.Hardware}.Contradicts(before.Hardware)) {
		return nil, input.Errorf("this moves from %s to %s, so a gain would be the GPUs' own; "+
			"write a recipe for %[2]s with nightjar new, and measure its branch with nightjar check",
			before.Hardware, after.Hardware)
	}
	if err := newSetup(after, tuner.Change{}, k).permits(tuner.Difference(before, after, m.Pairs)); err != nil {
		return nil, err
	}
	if differ(before.Grader, after.Grader) && !m.New() {
		return nil, input.Errorf("this alters the eval, so the arms' scores would not compare; merge that part first")
	}
	if before.Harness != after.Harness && before.Harness != "" && !m.New() {
		cautions = append(cautions, "It alters the script or the eval that measures it, and each arm ran its own. "+
			"The figures hold only if both measure alike.")
	}
	if other := otherWeights(m); other != "" {
		if !before.Eval || !after.Eval {
			return nil, input.Errorf("this serves %s, and speed alone proves nothing of that; "+
				"give the recipe an eval first", other)
		}
		cautions = append(cautions, "It serves "+other+", which only the eval compares.")
	}
	return cautions, countedGPUs(m, k)
}

// otherWeights says what the candidate serves in place of the control's model, if anything.
func otherWeights(m tuner.Match) string {
	before, after := m.Control, m.Candidate
	for _, names := range [][2]string{
		{cmp.Or(before.Family, before.Model), cmp.Or(after.Family, after.Model)},
		{before.Weights, after.Weights},
		{before.Precision, after.Precision},
	} {
		if differ(names[0], names[1]) {
			return fmt.Sprintf("%s in place of %s", names[1], names[0])
		}
	}
	return ""
}

// differ reports whether two names are both stated, and are not the same.
func differ(a, b string) bool { return a != "" && b != "" && !strings.EqualFold(a, b) }
