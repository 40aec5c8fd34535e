package report_test

import (
	"math"
	"regexp"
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

// trade is a change that takes TPOT from 19 ms to 81 for a shorter queue, as the real judge sees it under a policy.
func trade(adjust func(*policies.Verdict)) store.Evidence {
	e := tell(storetest.Story{Gain: 0.5})
	a := e.Attempt
	trial := &a.Latest().Trials[0]
	input := judge.Input{Points: trial.Control.Points, Goal: tuner.MustGain, Policy: policies.Default().Verdict, Final: true}
	input.Policy.Limits = map[policies.Metric]time.Duration{"p99_ttft": 20 * time.Second}
	adjust(&input.Policy)
	for n, j := range e.Jobs {
		round := tuner.Round{Control: map[tuner.PointID]tuner.Metrics{}, Candidate: map[tuner.PointID]tuner.Metrics{}}
		for arm, figures := range []map[tuner.PointID]tuner.Metrics{round.Control, round.Candidate} {
			launch := &j.Status.Launches[arm]
			launch.Hardware = tuner.Hardware{Model: "NVIDIA H200", Driver: "570.86"}
			for i, p := range input.Points {
				load, noise := float64(p.Conc), 1+0.004*math.Sin(float64(3*n+5*arm+i))
				rate, tpot, ttft := 40*load*noise, 0.019/noise, 0.28*load/noise
				if arm == 1 {
					rate, tpot, ttft = 1.5*rate, tpot*(1+3.26*load/64), ttft/4
				}
				figures[p.ID()] = tuner.Metrics{
					policies.Throughput: rate, policies.Goodput: rate / 1024, policies.ErrorRate: 0, "median_tpot": tpot,
					"p99_tpot": 1.2 * tpot, "median_ttft": ttft, "p99_ttft": 2.5 * ttft,
					policies.RequestsSent: 10 * load, policies.RequestsCompleted: 10 * load,
				}
				launch.Measurements[i].Metrics = figures[p.ID()]
			}
		}
		input.Rounds = append(input.Rounds, round)
	}
	trial.Judgement = new(judge.Decide(input))
	before := &a.Subjects[0].Recipe
	before.Serve = "python3 -m sglang.launch_server"
	before.Image += "@sha256:" + strings.Repeat("ab", 32)
	before.Settings = tuner.Settings{
		Args: map[string]string{"api-key": "hunter2hunter2"}, Env: map[string]string{"HF_TOKEN": "swordfish12345"},
	}
	after := *before
	after.Settings.Args = map[string]string{"api-key": "hunter2hunter2", "max-running-requests": "256"}
	trial.Control.Image = before.Image
	trial.Candidate.Image = before.Image
	a.NoteServers(a.Latest(), tuner.NewMatch(*before, after))
	return e
}

func TestTheLeadTellsWhatIsTradedAndWhatAllowedIt(t *testing.T) {
	for name, c := range map[string]struct {
		adjust func(*policies.Verdict)
		want   []string
	}{
		"a queue let go": {func(*policies.Verdict) {}, []string{"margin of 5% is waived", "limit of 20.0 s: held"}},
		"a loose margin": {
			func(v *policies.Verdict) { v.MaxTPOTLoss = 4 },
			[]string{"Its margin is 400% (looser than the default 5%)", "max_tpot_loss is 400% (default 5%)"},
		},
		"a tight margin": {func(v *policies.Verdict) { v.MaxTPOTLoss = 0.04 }, []string{"That breaks its margin of 4%."}},
		"goodput": {
			func(v *policies.Verdict) {
				v.Objective = policies.Goodput
				v.Limits["p99_tpot"] = 100 * time.Millisecond
			},
			[]string{"No margin guards it.", "limit of 100.0 ms: counted in goodput"},
		},
	} {
		lead, _, _ := strings.Cut(report.Body(trade(c.adjust), ""), "```")
		for _, want := range append(c.want, "median TPOT: 19.0 ms → 8", "p99 TTFT reaches 11.2 s") {
			if !strings.Contains(lead, want) {
				t.Errorf("%s: the lead lacks %q:\n%s", name, want, lead)
			}
		}
	}
}

func TestTheEvidenceNamesRequestsMachinesAndCommands(t *testing.T) {
	body := report.Body(trade(func(*policies.Verdict) {}), "")
	for _, want := range []string{"| 1920 → 1920 |", "NVIDIA H200", "570.86", "sha256:abab", "--max-running-requests 256"} {
		if !strings.Contains(body, want) {
			t.Errorf("the body lacks %q", want)
		}
	}
	if bad := regexp.MustCompile(`hunter2|swordfish|\de[+-]\d`).FindString(body); bad != "" {
		t.Errorf("the body has %q", bad)
	}
	if n := strings.Count(body, "sglang.launch_server"); n != 2 {
		t.Errorf("%d command lines in:\n%s", n, body)
	}
}

func TestAPointsFiguresAgreeWithItsGain(t *testing.T) {
	for _, r := range trade(func(*policies.Verdict) {}).Attempt.Latest().Trials[0].Judgement.Points {
		ratio := r.Candidate[policies.Throughput] / r.Control[policies.Throughput]
		if math.Abs(ratio-1-float64(r.Gain.Value)) > 1e-9 {
			t.Errorf("at %s the figures stand at %v, and the gain is %v", r.Point.ID(), ratio, r.Gain.Value)
		}
	}
}

func TestANameCannotSteerAChart(t *testing.T) {
	points := []tuner.Point{{Dataset: "a\"\n%%{init: {}}%% <b>", Conc: 1}}
	body := report.Body(tell(storetest.Story{Gain: 0.05, Points: points}), "")
	if !regexp.MustCompile(`(?m)^  title "a[ a-z:/]+/c1"$`).MatchString(body) {
		t.Error(body)
	}
}
