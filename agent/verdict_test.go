package agent_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/report"
	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// doctored passes every result of the cluster through a function, which must
// give the same answer each time. Round counts the proof jobs from 1.
type doctored struct {
	*agenttest.Cluster
	edit func(round int, l tuner.Launch, r *tuner.LaunchResult)
}

func (d doctored) Poll(ctx context.Context, key tuner.JobKey) (tuner.JobStatus, error) {
	status, err := d.Cluster.Poll(ctx, key)
	proofs := jobsFor(d.Cluster, tuner.ForProof)
	if round := slices.IndexFunc(proofs, func(r *agenttest.Run) bool { return r.Key == key }); round >= 0 {
		for i, l := range status.Launches {
			if !l.Finished.IsZero() {
				slices.SortFunc(l.Measurements, func(a, b tuner.Measurement) int { return a.Point.Conc - b.Point.Conc })
				d.edit(round+1, proofs[round].Launches[i], &status.Launches[i])
			}
		}
	}
	return status, err
}

func doctorResults(r *agenttest.Rig, edit func(round int, l tuner.Launch, r *tuner.LaunchResult)) {
	r.Parts.Runner = doctored{r.Cluster, edit}
	r.Restart()
}

func jobsFor(c *agenttest.Cluster, purpose tuner.Purpose) []*agenttest.Run {
	return slices.DeleteFunc(slices.Clone(c.Runs), func(r *agenttest.Run) bool { return r.Purpose != purpose })
}

// roundLoads lists the concurrencies of each round.
func roundLoads(r *agenttest.Rig) (rounds [][]int) {
	for _, run := range jobsFor(r.Cluster, tuner.ForProof) {
		var loads []int
		for _, p := range run.Launches[0].Points {
			loads = append(loads, p.Conc)
		}
		slices.Sort(loads)
		rounds = append(rounds, loads)
	}
	return rounds
}

func wantRounds(t *testing.T, r *agenttest.Rig, want ...[]int) {
	t.Helper()
	if got := roundLoads(r); !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("the rounds measured %v, want %v", got, want)
	}
}

func wantReport(t *testing.T, e store.Evidence, phrases ...string) {
	t.Helper()
	text := report.Text(e, "")
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("the report lacks %q:\n%s", phrase, text)
		}
	}
}

// verdictRig is slotsRig with one recipe of its own.
func verdictRig(t *testing.T, settings, recipe string) *agenttest.Rig {
	t.Helper()
	r := slotsRig(t, settings, "a")
	testenv.Commit(t, r.Repo, map[string]string{"recipes/a.yaml": recipe, "eval.sh": "#!/bin/sh\n"})
	return r
}

func calibrate(r *agenttest.Rig) store.Evidence {
	id := r.Submit(store.Request{Action: store.ActionRun, Calibrate: true}).Attempt
	r.Finish()
	return r.Expect(id, store.Checked, "")
}

var (
	threeLoads  = []int{4, 16, 64}
	sevenLoads  = []int{1, 2, 4, 8, 16, 32, 64}
	sevenPoints = strings.Replace(agenttest.Recipe, "4, 16, 64", "1, 2, 4, 8, 16, 32, 64", 1)
	withImage   = agenttest.Recipe + "image: example/server:v1\n"
	withEval    = withImage + "eval: ./eval.sh\n"
	newImage    = tuner.Change{Image: "example/server:v2"}
)

func TestOnlyADoubtfulPointIsMeasuredAgain(t *testing.T) {
	r := slotsRig(t, "", "a")
	doctorResults(r, func(round int, l tuner.Launch, result *tuner.LaunchResult) {
		if round == 2 && l.Arm == tuner.Candidate {
			result.Measurements[1].Metrics[policies.Median.Of(policies.TTFT)] = 0.7
		}
	})
	r.Expect(r.Try(winning, "a").Attempt.ID, store.InReview, "")
	if rounds := roundLoads(r); len(rounds) < 4 || slices.ContainsFunc(rounds[3:], func(loads []int) bool { return !slices.Equal(loads, []int{16}) }) {
		t.Errorf("the rounds measured %v, want three whole ones and then 16 alone", rounds)
	}
}

func TestACostlyRecipeIsProvedOnRepresentativePoints(t *testing.T) {
	const settings = "budget: {attempt_gpu_hours: 3.9}" // 39 measurements; three whole rounds are 42
	spanning := []int{1, 8, 64}
	t.Run("a gain", func(t *testing.T) {
		r := verdictRig(t, settings, sevenPoints)
		e := r.Expect(r.Try(winning, "a").Attempt.ID, store.InReview, "")
		wantRounds(t, r, sevenLoads, spanning, spanning)
		wantReport(t, e, "those of 1k1k/tp1/c1, 1k1k/tp1/c8, 1k1k/tp1/c64", "4 other points")
	})
	t.Run("an unlucky reading elsewhere", func(t *testing.T) {
		r := verdictRig(t, settings, sevenPoints)
		doctorResults(r, func(round int, l tuner.Launch, result *tuner.LaunchResult) {
			if round == 1 && l.Arm == tuner.Candidate {
				result.Measurements[1].Metrics[policies.Median.Of(policies.TTFT)] = 0.19
			}
		})
		r.Expect(r.Try(winning, "a").Attempt.ID, store.InReview, "")
		if rounds := roundLoads(r); len(rounds) < 4 || !slices.Equal(rounds[3], []int{2}) || r.Cluster.Cost() > 3.9 {
			t.Errorf("the rounds measured %v for %v GPU-hours; want 2 measured again within the cap", rounds, r.Cluster.Cost())
		}
	})
}

// published gives official results with a latency, which is all that prices a first run.
type published struct{ request time.Duration }

func (published) Prune(time.Time, []string) error { return nil }

func (p published) Results(_ context.Context, r tuner.Recipe) (tuner.Official, error) {
	o := tuner.Official{Source: "the test"}
	for _, point := range r.Points {
		o.Rows = append(o.Rows, tuner.OfficialRow{Point: point, Metrics: tuner.Metrics{
			policies.Throughput: 100, policies.Mean.Of(policies.TPOT): 0.1, policies.Mean.Of(policies.E2EL): p.request.Seconds(),
		}})
	}
	return o, nil
}

func TestOfficialLatenciesRefuseAVerdictThatCannotFit(t *testing.T) {
	r := slotsRig(t, "budget: {attempt_gpu_hours: 10}", "a")
	r.Parts.Officials = published{6 * time.Minute}
	r.Restart()
	e := r.Expect(r.Try(winning, "a").Attempt.ID, store.Closed, store.ReasonBudgetExhausted)
	if wantReport(t, e, "at least 15.4"); len(r.Cluster.Runs) > 0 {
		t.Errorf("%d jobs ran", len(r.Cluster.Runs))
	}
}

func TestCalibrationSavesARoundForAsLongAsTheClusterStaysCalm(t *testing.T) {
	rounds := func(r *agenttest.Rig, change tuner.Change) (store.Evidence, int) {
		e := r.Try(change, "a")
		return e, e.Attempt.Latest().Trials[0].Judgement.Rounds
	}
	t.Run("calm", func(t *testing.T) {
		r := slotsRig(t, "", "a")
		r.Cluster.Noise = 0
		wantReport(t, calibrate(r), "remembered: 8")
		e, n := rounds(r, winning)
		if wantReport(t, e, "agree with the recipe's remembered noise"); n != 2 || e.Attempt.State != store.InReview {
			t.Fatalf("%s after %d rounds, want a win in two", e.Attempt.State, n)
		}

		testenv.Git(t, r.Repo, "merge", "--quiet", e.Attempt.Pull.Branch)
		r.Pass(2 * time.Minute)
		r.Cluster.Speed = func(s agenttest.Server) float64 { return map[string]float64{"16": 1.1, "32": 1.2}[s.Args["slots"]] }
		if e, n = rounds(r, agenttest.Set("slots", "32")); n != 2 || e.Attempt.State != store.InReview {
			t.Errorf("after the merge: %s after %d rounds, want a win in two", e.Attempt.State, n)
		}
	})
	t.Run("turned noisy", func(t *testing.T) {
		r := slotsRig(t, "", "a")
		calibrate(r)
		r.Cluster.Runs, r.Cluster.Noise = nil, 0
		// Two rounds favour the idle change by 4%, which a calm past would call proof.
		r.Cluster.Speed = func(s agenttest.Server) float64 {
			luck := map[tuner.Arm][]float64{tuner.Control: {0.97, 0.98, 1.03, 1.02}, tuner.Candidate: {1.015, 1.02, 0.97, 0.99}}
			return luck[s.Arm][len(jobsFor(r.Cluster, tuner.ForProof))%4]
		}
		e, n := rounds(r, idle)
		if wantReport(t, e, "that memory is not used"); n < 3 || e.Attempt.State != store.Closed {
			t.Errorf("%s after %d rounds", e.Attempt.State, n)
		}
	})
}

func TestEveryRetryRaisesTheBar(t *testing.T) {
	r := slotsRig(t, "", "a")
	retry := func(id store.ID, tries int) store.ID {
		t.Helper()
		started := len(jobsFor(r.Cluster, tuner.ForProof))
		id = r.Ask(store.ActionRetry, id).Attempt
		r.Until(func() bool { return len(jobsFor(r.Cluster, tuner.ForProof)) > started+1 })
		if got := r.Attempt(id).Attempt.Latest().Trials[0].Tries; got != tries {
			t.Errorf("attempt %s counts %d earlier tries, want %d", id, got, tries)
		}
		return id
	}
	speed := r.Cluster.Speed
	r.Cluster.Speed = nil
	id := r.Expect(r.Try(winning, "a").Attempt.ID, store.Closed, store.ReasonNoGain).Attempt.ID
	r.Cluster.Speed = speed

	id = retry(id, 1)
	r.Ask(store.ActionCancel, id)
	r.Until(func() bool { return !r.Attempt(id).Attempt.Live() })

	id = retry(id, 2)
	r.Until(func() bool { return r.Attempt(id).Attempt.State == store.InReview })
	wantReport(t, r.Attempt(id), "tried 2 times before")
}

func TestAccuracyOfABump(t *testing.T) {
	for _, tt := range []struct {
		name, settings     string
		control, candidate float64
		state              store.State
		reason             store.Reason
		rounds             int
		phrase             string
	}{
		{"within its errors", "", 0.95, 0.94, store.InReview, "", 3, "0.950 ± 0.008 → 0.940 ± 0.008, held"},
		{"fallen", "", 0.8, 0.7, store.Closed, store.ReasonAccuracyRegressed, 1, "a fall beyond"},
		{"below the model's floor", "verdict: {accuracy_floors: {toy: {gsm8k: 94.5%}}}", 0.95, 0.94, store.Closed, store.ReasonAccuracyRegressed, 1, "floor of 0.945"},
		{"never scored", "", 0.95, -1, store.Closed, store.ReasonInconclusive, 2, "the candidate has no score"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := verdictRig(t, tt.settings, withEval)
			r.Cluster.Accuracy = func(s agenttest.Server) float64 {
				return map[tuner.Arm]float64{tuner.Control: tt.control, tuner.Candidate: tt.candidate}[s.Arm]
			}
			wantReport(t, r.Expect(r.Try(newImage, "a").Attempt.ID, tt.state, tt.reason), tt.phrase)
			wantRounds(t, r, slices.Repeat([][]int{threeLoads}, tt.rounds)...)
			for i, run := range jobsFor(r.Cluster, tuner.ForProof) {
				if want := i == 0 || tt.candidate < 0; run.Launches[0].Eval != want || run.Launches[1].Eval != want {
					t.Errorf("round %d: %+v; want the eval on both arms: %t", i+1, run.Launches, want)
				}
			}
		})
	}
}

func TestTheSmokeCheckCatchesGarbageAndClaimsNoMore(t *testing.T) {
	t.Run("sound", func(t *testing.T) {
		r := verdictRig(t, "", withImage)
		wantReport(t, r.Expect(r.Try(newImage, "a").Attempt.ID, store.InReview, ""), "Accuracy is unchecked", "catches only garbage")
	})
	t.Run("garbage", func(t *testing.T) {
		// A flag that the catalogue holds harmless is checked too.
		r := verdictRig(t, "", strings.Replace(withImage, "engine: other", "engine: vllm", 1))
		r.Cluster.Speed = func(s agenttest.Server) float64 { return 1 + map[tuner.Arm]float64{tuner.Candidate: 0.1}[s.Arm] }
		doctorResults(r, func(_ int, l tuner.Launch, result *tuner.LaunchResult) {
			if l.Arm == tuner.Candidate {
				result.Outputs = slices.Repeat([]string{"!!!!!!!!"}, len(result.Outputs))
			}
		})
		wantReport(t, r.Expect(r.Try(agenttest.Set("max-num-seqs", "128"), "a").Attempt.ID, store.Closed, store.ReasonAccuracyRegressed), "smoke check failed")
		wantRounds(t, r, threeLoads, threeLoads)
	})
}

func TestDriftIsMeasuredOnceMore(t *testing.T) {
	shifted := func(t *testing.T, by func(agenttest.Server, *agenttest.Rig) float64) *agenttest.Rig {
		t.Helper()
		r := slotsRig(t, "", "a")
		r.Try(idle, "a")                        // fills the ledger
		r.Try(agenttest.Set("slots", "7"), "a") // bears it out
		speed := r.Cluster.Speed
		r.Cluster.Runs, r.Cluster.Speed = nil, func(s agenttest.Server) float64 { return speed(s) * by(s, r) }
		return r
	}
	t.Run("one unlucky job", func(t *testing.T) {
		r := shifted(t, func(_ agenttest.Server, r *agenttest.Rig) float64 {
			return map[bool]float64{true: 0.9, false: 1}[len(r.Cluster.Runs) == 0]
		})
		wantReport(t, r.Expect(r.Try(winning, "a").Attempt.ID, store.InReview, ""), "one launch was off")
	})
	t.Run("a cluster that moved, and is accepted", func(t *testing.T) {
		r := shifted(t, func(agenttest.Server, *agenttest.Rig) float64 { return 1.4 })
		id := r.Expect(r.Try(winning, "a").Attempt.ID, store.Closed, store.ReasonBaselineDrift).Attempt.ID
		if wantRounds(t, r, threeLoads); len(jobsFor(r.Cluster, tuner.ForBaseline)) != 1 {
			t.Errorf("%d jobs ran; want a round and one more control", len(r.Cluster.Runs))
		}
		id = r.Ask(store.ActionAccept, id).Attempt
		r.Until(func() bool { return r.Attempt(id).Attempt.State == store.InReview })
		e := r.Attempt(id)
		if wantReport(t, e, "maintainer accepted", "baseline-drift"); e.Attempt.Latest().Trials[0].Tries != 0 {
			t.Error("the drift counts against the change")
		}
		r.Ask(store.ActionCancel, id)
		r.Until(func() bool { return !r.Attempt(id).Attempt.Live() })
		r.Expect(r.Try(losing, "a").Attempt.ID, store.Closed, store.ReasonRegressed)
	})
}

func TestAPointWithoutAResultNeverPasses(t *testing.T) {
	for name, spoil := range map[string]func(*tuner.LaunchResult){
		"missing": func(r *tuner.LaunchResult) { r.Measurements = r.Measurements[:2] },
		"failed": func(r *tuner.LaunchResult) {
			r.Failure = &tuner.Failure{Kind: tuner.Crashed, Detail: "It died.", Point: r.Measurements[2].Point.ID()}
		},
		"zero":  func(r *tuner.LaunchResult) { r.Measurements[2].Metrics[policies.Throughput] = 0 },
		"empty": func(r *tuner.LaunchResult) { clear(r.Measurements[2].Metrics) },
	} {
		t.Run(name, func(t *testing.T) {
			r := slotsRig(t, "", "a")
			doctorResults(r, func(_ int, l tuner.Launch, result *tuner.LaunchResult) {
				if l.Arm == tuner.Candidate {
					spoil(result)
				}
			})
			e := r.Try(winning, "a")
			if wantReport(t, e, "1k1k/tp1/c"); e.Attempt.State != store.Closed || e.Attempt.Pull != nil || len(roundLoads(r)) > 2 {
				t.Errorf("%s after the rounds %v", e.Attempt.State, roundLoads(r))
			}
		})
	}
}

func TestAMixedBumpWaitsToBeAccepted(t *testing.T) {
	r := verdictRig(t, "", withImage)
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		if s.Image != newImage.Image {
			return 1
		}
		return map[int]float64{4: 0.85, 16: 1.2, 64: 1.2}[s.Point.Conc]
	}
	e := r.Expect(r.Try(newImage, "a").Attempt.ID, store.Judged, "")
	if s := e.Attempt.Summary(); s.Verdict != tuner.Mixed || s.Pull.State != tuner.PullDraft {
		t.Fatalf("verdict %s, pull request %+v", s.Verdict, s.Pull)
	}
	r.Ask(store.ActionAccept, e.Attempt.ID)
	r.Pass(time.Minute)
	wantReport(t, r.Expect(e.Attempt.ID, store.InReview, ""), "overriding: mixed")
}
