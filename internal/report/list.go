package report

import (
	"cmp"
	"fmt"
	"strings"

	"nightjar/store"
	"nightjar/tuner"
)

// Evident reports whether an attempt's verdict and gain tell why it stands where it does.
func Evident(s store.Summary) bool {
	switch {
	case s.Verdict == "":
		return false
	case s.State == store.InReview || s.State == store.Merged || s.Reason == store.ReasonNoGain:
		return true
	case s.Reason == store.ReasonRegressed:
		return s.Gain != nil && s.Gain.High != nil && *s.Gain.High < 0
	default:
		return s.State == store.Checked && s.Verdict == tuner.Improved
	}
}

// Attempts lists attempts for a terminal, with a few lines each.
func Attempts(list []store.Summary) string {
	var b strings.Builder
	for _, s := range list {
		state := string(s.State)
		if s.Reason != "" {
			state += " (" + string(s.Reason) + ")"
		}
		fmt.Fprintf(&b, "%-4s %s: %s\n", s.ID, Line(Keys(s.Recipes)), Clip(Line(AimOf(s)), 200))
		if len(s.Losses) > 0 {
			fmt.Fprintf(&b, "     %s: %s\n", lossLabel, Clip(Line(strings.Join(s.Losses, " ")), 400))
		}
		facts := []string{state}
		if s.Gain != nil {
			facts = append(facts, fmt.Sprintf("%s %s in %s", cmp.Or(string(s.Verdict), "so far"), Estimate(s.Gain), Count(s.Rounds, "round")))
		} else if s.Verdict != "" {
			facts = append(facts, string(s.Verdict))
		}
		fmt.Fprintf(&b, "     %s\n", strings.Join(append(facts, GPUHours(s.Cost)), " · "))
		if !Evident(s) {
			fmt.Fprintf(&b, "     %s\n", Clip(Line(s.Activity), 400))
		}
		if s.Trouble != "" {
			fmt.Fprintf(&b, "     retrying after an error: %s\n", Clip(Line(s.Trouble), 400))
		}
		if p := s.Pull; p != nil {
			fmt.Fprintf(&b, "     pull request #%d (%s): %s\n", p.Number, p.State, Line(p.URL))
		}
	}
	return b.String()
}
