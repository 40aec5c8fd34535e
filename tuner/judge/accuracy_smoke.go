package judge

import (
	"fmt"
	"strings"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

const (
	// Greedy answers part for good at the first differing token, so healthy ones
	// often differ. They still share their start, words and script. An answer is
	// lost below this share of the likeness among the control's own answers.
	smokeShare = 1.0 / 3
	// A prompt on which the control is less like itself than this shows nothing.
	leastSelfLikeness = 0.25
)

// smokeCheck is the check for garbage. It says nothing about accuracy beyond that.
type smokeCheck struct {
	Answers int `json:"answers"` // the candidate's, over all launches, that could be judged
	Lost    int `json:"lost"`    // those of them that are nothing like the control's
	// The mean likeness, from 0 to 1, of the control's answers to each other,
	// and of the candidate's to them.
	Control   policies.Fraction `json:"control"`
	Candidate policies.Fraction `json:"candidate"`
}

// CheckSmoke compares the arms' answers to the smoke prompts. It is the whole
// check where the recipe has no eval, or the change needs none.
func CheckSmoke(r tuner.Recipe, control, candidate []tuner.LaunchResult) Accuracy {
	unchecked := "Accuracy is unchecked: the recipe has no eval"
	if r.Eval {
		unchecked = "Accuracy is unchecked: every changed setting is known to leave answers alone, " +
			"so the eval was not run"
	}
	before, after := answersByPrompt(control), answersByPrompt(candidate)
	if len(before) == 0 || len(after) == 0 {
		return Accuracy{State: AccuracyUnchecked, Why: unchecked + "."}
	}
	var s smokeCheck
	var own, cross []float64
	repeated := false
	for prompt, references := range before {
		self := selfLikeness(references)
		if self < leastSelfLikeness || prompt >= len(after) {
			continue
		}
		own = append(own, self)
		repeated = repeated || len(references) > 1
		for _, answer := range after[prompt] {
			best := 0.0
			for _, reference := range references {
				best = max(best, answer.likeness(reference))
			}
			if cross = append(cross, best); best < smokeShare*self {
				s.Lost++
			}
		}
	}
	if s.Answers = len(cross); s.Answers == 0 {
		return Accuracy{
			State: AccuracyUnchecked,
			Why: unchecked +
				", and the control's answers are empty or differ too much from each other for a smoke check.",
		}
	}
	s.Control = policies.Fraction(stat.Mean(own))
	s.Candidate = policies.Fraction(stat.Mean(cross))
	switch {
	case 2*s.Lost < s.Answers:
		return Accuracy{State: AccuracyUnchecked, Smoke: &s, Why: fmt.Sprintf(
			"%s. A smoke check, which catches only garbage, found %d of %d greedy answers like the control's.",
			unchecked, s.Answers-s.Lost, s.Answers)}
	case !repeated:
		return Accuracy{State: AccuracyDoubtful, Again: true, Why: fmt.Sprintf(
			"In a smoke check %d of %d greedy answers were nothing like the control's, "+
				"but it takes a second launch to see whether the control repeats itself.",
			s.Lost, s.Answers)}
	default:
		return Accuracy{State: AccuracyRegressed, Smoke: &s, Why: fmt.Sprintf(
			"The smoke check failed: %d of %d greedy answers are nothing like the control's (likeness %.0f%%, "+
				"against %.0f%% between launches of the control).",
			s.Lost, s.Answers, 100*s.Candidate, 100*s.Control)}
	}
}

func answersByPrompt(launches []tuner.LaunchResult) [][]trigrams {
	var answers [][]trigrams
	for _, l := range launches {
		for prompt, text := range l.Outputs {
			if prompt == len(answers) {
				answers = append(answers, nil)
			}
			answers[prompt] = append(answers[prompt], trigramsOf(text))
		}
	}
	return answers
}

// selfLikeness is the mean likeness of successive answers to one prompt.
func selfLikeness(answers []trigrams) float64 {
	if len(answers) == 1 {
		return answers[0].likeness(answers[0])
	}
	sum := 0.0
	for i := 1; i < len(answers); i++ {
		sum += answers[i].likeness(answers[i-1])
	}
	return sum / float64(len(answers)-1)
}

// trigrams counts each run of three characters in a text, which needs no
// tokenizer and works in any script.
type trigrams map[[3]rune]int

func trigramsOf(text string) trigrams {
	counts := trigrams{}
	var window [3]rune
	for _, r := range strings.TrimSpace(text) {
		window = [3]rune{window[1], window[2], r}
		counts[window]++
	}
	return counts
}

// likeness is the Dice coefficient. An empty text is like nothing.
func (a trigrams) likeness(b trigrams) float64 {
	shared, total := 0, 0
	for gram, n := range a {
		shared += min(n, b[gram])
		total += n
	}
	for _, n := range b {
		total += n
	}
	return 2 * float64(shared) / float64(max(total, 1))
}
