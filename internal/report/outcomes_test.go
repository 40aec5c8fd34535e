package report_test

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/report"
	"nightjar/internal/test/storetest"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// alteration changes one arm's figures at one point.
type alteration func(p tuner.Point, arm tuner.Arm, m tuner.Metrics)

// judged is a gain of 10% over so many rounds, altered, as the real judge sees it.
func judged(rounds int, policy policies.Verdict, alter alteration) store.Evidence {
	e := tell(storetest.Story{Gain: 0.1})
	trial := &e.Attempt.Latest().Trials[0]
	input := judge.Input{Points: trial.Control.Points, Goal: tuner.MustGain, Policy: policy}
	for n := range rounds {
		measure := func(arm tuner.Arm, speed float64) map[tuner.PointID]tuner.Metrics {
			all := map[tuner.PointID]tuner.Metrics{}
			for i, p := range input.Points {
				s, requests := speed*(1+0.003*math.Sin(float64(3*n+5*len(arm)+i))), 10*float64(p.Conc)
				all[p.ID()] = tuner.Metrics{
					policies.Throughput: 100 * s, policies.Goodput: 0.05 * s, "median_tpot": 0.02 / s, "p99_itl": 0.04 / s,
					"median_ttft": 0.2 / s, "p99_ttft": 0.4 / s, policies.ErrorRate: 0,
					policies.RequestsSent: requests, policies.RequestsCompleted: requests,
				}
				alter(p, arm, all[p.ID()])
			}
			return all
		}
		round := tuner.Round{Control: measure(tuner.Control, 1), Candidate: measure(tuner.Candidate, 1.1)}
		input.Rounds = append(input.Rounds, round)
	}
	trial.Judgement = new(judge.Decide(input))
	return e
}

// scaled multiplies some of the candidate's figures at one load, or at all if that is 0.
func scaled(conc int, by tuner.Metrics) alteration {
	return func(p tuner.Point, arm tuner.Arm, m tuner.Metrics) {
		for name, factor := range by {
			if arm == tuner.Candidate && (conc == 0 || p.Conc == conc) {
				m[name] *= factor
			}
		}
	}
}

func altered(alter alteration) store.Evidence { return judged(3, policies.Default().Verdict, alter) }

// after puts another attempt's candidate before an attempt's own.
func after(first, e store.Evidence) store.Evidence {
	e.Attempt.Candidates = slices.Concat(first.Attempt.Candidates, e.Attempt.Candidates)
	return e
}

func failingRequests() store.Evidence {
	return altered(func(p tuner.Point, arm tuner.Arm, m tuner.Metrics) {
		if arm == tuner.Candidate && p.Conc == 64 {
			m[policies.ErrorRate] = 3.0 / 640
			m[policies.RequestsCompleted] -= 3
		}
	})
}

func TestNoOutcomeIsMisreported(t *testing.T) {
	under := func(objective policies.Metric) policies.Verdict {
		v := policies.Default().Verdict
		v.Objective = objective
		v.Limits = map[policies.Metric]time.Duration{"p99_ttft": time.Second}
		return v
	}
	tuned := after(altered(scaled(0, tuner.Metrics{"median_ttft": 1.3})), altered(scaled(0, nil)))
	tuned.Attempt.Latest().Over = 1

	narrowed := after(altered(scaled(4, tuner.Metrics{policies.Throughput: 0.8})), altered(scaled(0, nil)))
	side := &narrowed.Attempt.Latest().Trials[0].Control
	side.Points = side.Points[1:]

	inaccurate := judged(1, policies.Default().Verdict, scaled(0, nil))
	inaccurate.Attempt.Latest().Trials[0].Accuracy = &judge.Accuracy{State: judge.AccuracyRegressed, Why: "It fell."}

	twin := altered(scaled(0, nil))
	twin.Attempt.Latest().Change.New = &tuner.Addition{Key: "fast"}

	chinese := trade(func(*policies.Verdict) {})
	chinese.Attempt.Pull.Style.Chinese = true

	capacity := judged(3, under(policies.Capacity), func(_ tuner.Point, _ tuner.Arm, m tuner.Metrics) {
		maps.Copy(m, tuner.Metrics{
			policies.Capacity: 6 * m[policies.Throughput], policies.PassingLoad: 48, policies.FailingLoad: 56,
		})
	})
	for name, c := range map[string]struct {
		e           store.Evidence
		want, never []string
	}{
		"a waived margin has not held": {
			trade(func(*policies.Verdict) {}),
			[]string{"| waived: median TPOT", "holds but that on TPOT"}, nil,
		},
		"an unguarded tail is a trade": {
			altered(scaled(0, tuner.Metrics{"p99_itl": 3})),
			[]string{"**Trades:** p99 ITL: 40.", "No margin guards it."}, nil,
		},
		"each margin of a tail is shown": {
			altered(scaled(4, tuner.Metrics{"p99_ttft": 2})),
			[]string{"Its margin is 200% (widened for a tail of under 100 requests).", "| a margin of 50% |"}, nil,
		},
		"a large loss is past its margin": {
			judged(2, policies.Default().Verdict, scaled(0, tuner.Metrics{policies.Throughput: 0.7})),
			[]string{"That is past its margin of 5%"}, []string{"Whether it keeps"},
		},
		"failed requests are a trade": {
			failingRequests(),
			[]string{"**Trades:** At 1k1k/tp8/c64 a further 0.47%", "| work done |", "covers 1k1k/tp8/c4, 1k1k/tp8/c16."},
			[]string{"| no result |"},
		},
		"small figures differ": {
			judged(3, under(policies.Goodput), scaled(0, nil)), []string{"→ 0.055"}, []string{"0.05 → "},
		},
		"flags over a bump are not all of the change": {
			tuned, []string{"those of the flags alone", "By the image alone, median TTFT: 200."}, nil,
		},
		"a narrowed change says where it lost": {
			narrowed, []string{"reaches 2 of the recipe's 3 points", "at 1k1k/tp8/c4 throughput is 1"}, nil,
		},
		"a fall in accuracy asks for no more rounds": {inaccurate, []string{"none on speed"}, []string{"should settle it"}},
		"a twin leaves its sibling alone":            {twin, []string{"add fast as a copy, and there set"}, nil},
		"the Chinese summary has the trade":          {chinese, []string{"代价：median TPOT"}, nil},
		"capacity is not that of the lightest load": {
			capacity, []string{"%) on 1k1k", "keeps p99 TTFT under 1.00 s", "covers 1k1k."},
			[]string{"p99 TTFT reaches", `y-axis "tok/s/user"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			body := report.Body(c.e, "")
			for _, text := range slices.Concat(c.want, c.never) {
				if has := strings.Contains(body, text); has != slices.Contains(c.want, text) {
					t.Errorf("has %q: %t", text, has)
				}
			}
			if t.Failed() {
				t.Log(body)
			}
		})
	}
}

func TestAListSaysWhyAGainWasClosedAsRegressed(t *testing.T) {
	a := failingRequests().Attempt
	a.State = store.Closed
	a.Ending = &store.Ending{Reason: store.ReasonRegressed, Detail: a.Latest().Trials[0].Judgement.Why}
	if list := report.Attempts([]store.Summary{a.Summary()}); !strings.Contains(list, "requests fail") {
		t.Error(list)
	}
}
