package knobs

import (
	"slices"
	"strings"

	"nightjar/policies/engines"
	"nightjar/tuner"
)

// validity reports whether a catalogue's entry suits the recipe and, if it
// suits only some points, the condition that picks them.
func (s setup) validity(entry engines.Knob) (tuner.Condition, bool) {
	if slices.ContainsFunc(entry.Conflicts, s.uses) {
		return nil, false
	}
	valid := make([]bool, len(s.Points))
	for i := range valid {
		valid[i] = len(entry.Needs) == 0 || slices.ContainsFunc(entry.Needs, func(n engines.Need) bool {
			return s.recipeMeets(n) && s.pointMeets(n, i)
		})
	}
	// Most entries hold at every point or at none, and conditions are dear to list.
	if all := !slices.Contains(valid, false); all || s.Uniform || !slices.Contains(valid, true) {
		return nil, all
	}
	for _, when := range tuner.Conditions(s.Points) {
		if slices.Equal(tuner.Picked(when, s.Points), valid) {
			return when, true
		}
	}
	return nil, false
}

// recipeMeets takes an image that does not state its release for a recent one.
func (s setup) recipeMeets(n engines.Need) bool {
	fits := func(patterns []string, words ...string) bool {
		var wanted, barred []string
		for _, pattern := range patterns {
			if rest, not := strings.CutPrefix(pattern, "!"); not {
				barred = append(barred, rest)
			} else {
				wanted = append(wanted, pattern)
			}
		}
		among := func(patterns []string) bool {
			return slices.ContainsFunc(words, func(w string) bool { return engines.MatchesWord(patterns, w) })
		}
		return (len(wanted) == 0 || among(wanted)) && !among(barred)
	}
	if reached, known := s.release.Reached(n.Since); known && !reached {
		return false
	}
	if reached, known := s.release.Reached(n.Until); n.Until != (engines.Release{}) && (reached || !known) {
		return false
	}
	filed := func(a Assignment) bool {
		return strings.Contains(string(a.Name), ".") || slices.Contains(s.Files, a.Value)
	}
	if n.ConfigFile != nil && *n.ConfigFile != slices.ContainsFunc(s.inForce(), filed) {
		return false
	}
	return fits(n.Hardware, s.Hardware, s.Image) && fits(n.Models, s.Model, s.Family) &&
		(!n.MoE || s.known.IsMoE(s.Model) || s.known.IsMoE(s.Family)) &&
		fits(n.Precision, s.Precision) && (n.Image == nil || *n.Image == (s.Image != "")) &&
		(n.Benchmark == nil || *n.Benchmark == s.Benchmark)
}

func (s setup) pointMeets(n engines.Need, i int) bool {
	p := s.Points[i]
	has := func(name engines.Setting, pattern string) bool {
		a, ok := s.held(i, name)
		return ok && a.Value != tuner.Off && engines.MatchesWord([]string{pattern}, a.Value)
	}
	for name, pattern := range n.Has {
		if !has(name, pattern) {
			return false
		}
	}
	for name, pattern := range n.Lacks {
		if has(name, pattern) {
			return false
		}
	}
	// A native recipe says these in its flags, not in its points.
	dpAttention := p.Workers.DPAttention || p.Decode.DPAttention || has("enable-dp-attention", "*") ||
		has("enable-attention-dp", "*") ||
		has("attn-dp-size", "*") && !has("attn-dp-size", "1")
	speculates := p.Speculation != "" || s.draftsAt(i)
	return p.GPUs() >= n.MinGPUs && (n.DPAttention == nil || *n.DPAttention == dpAttention) &&
		(n.Speculation == nil || *n.Speculation == speculates)
}
