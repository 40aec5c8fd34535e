// Package storetest makes up attempts for the tests of whatever shows them.
// Their words and figures are fixed here, and depend on no judge.
package storetest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// Story outlines an attempt. A zero field has an ordinary value.
type Story struct {
	Key    tuner.Key
	Change tuner.Change
	State  store.State  // default: closed with a reason, else in review
	Reason store.Reason // one that no verdict leads to makes the first launch fail
	Gain   float64
	Mixed  bool    // the heaviest point loses
	Level  float64 // scales the control's throughput
	Points []tuner.Point
	At     time.Time
}

// Start is when a story begins, unless it says otherwise.
var Start = time.Date(2026, time.March, 3, 2, 0, 0, 0, time.UTC)

const (
	rounds    = 3
	roundTime = 40 * time.Minute
	base      = "5d41402abc4b2a76b9719d911017c592ae2f7c1b"
	candidate = "7d793037a0760186574b0282f2f435e7b1c9e0aa"
)

// Evidence fills a story in.
func (s Story) Evidence() store.Evidence {
	s.Key, s.Level = cmp.Or(s.Key, "dsr1-fp8-h200-sglang"), cmp.Or(s.Level, 1)
	if s.Reason != "" {
		s.State = cmp.Or(s.State, store.Closed)
	}
	s.State = cmp.Or(s.State, store.InReview)
	if s.At.IsZero() {
		s.At = Start
	}
	if s.Change.Empty() {
		s.Change.Set = map[string]string{"max-running-requests": "256"}
	}
	if s.Points == nil {
		for i := range 10 {
			s.Points = append(s.Points, tuner.Point{ISL: 1024 << (i / 5 * 3), OSL: 1024, Conc: 4 << (i % 5), Workers: tuner.Workers{TP: 8}})
		}
	}
	recipe := tuner.Recipe{Key: s.Key, Engine: "sglang", Image: "lmsysorg/sglang:v0.5.8", Hardware: "h200", Points: s.Points}
	a := &store.Attempt{
		Token: "k3x9", Kind: store.KindChange, Keys: []tuner.Key{s.Key}, Asked: s.Change, State: s.State,
		Created: s.At, Moved: s.At, BaseBranch: "main", Base: base, Subjects: []store.Subject{s.subject(recipe)},
		Candidates: []store.Candidate{{
			Pending: store.Pending{Change: s.Change, Origin: store.FromRequest}, Base: base, Commit: candidate, Diff: s.diff(),
			Trials: []store.Trial{{
				Key: s.Key, Goal: tuner.MustGain,
				Control: tuner.Side{Commit: base, Points: s.Points}, Candidate: tuner.Side{Commit: candidate, Points: s.Points},
			}},
		}},
	}
	e := store.Evidence{Attempt: a}
	log(&e, store.Proposed, "Proposed: last attempted 9 days ago")
	log(&e, store.Preflight, "Preflight passed")
	if s.Change.Image != "" {
		a.Latest().Trials[0].Goal = tuner.MustNotHarm
	}
	switch s.Reason {
	case "", store.ReasonRegressed, store.ReasonNoGain, store.ReasonInconclusive:
		s.measure(&e, recipe)
	default:
		s.fail(&e, recipe)
	}
	return e
}

func log(e *store.Evidence, state store.State, text string) {
	e.Events = append(e.Events, store.Event{At: e.Attempt.Moved, State: state, Text: text})
	e.Attempt.Activity = text
}

func (s Story) diff() string {
	file := "recipes/" + string(s.Key) + ".yaml"
	text := fmt.Sprintf("--- a/%s\n+++ b/%s\n@@ -2,4 +2,5 @@\n engine: sglang\n", file, file)
	if s.Change.Image != "" {
		text += "-image: lmsysorg/sglang:v0.5.8\n+image: " + s.Change.Image + "\n"
	}
	text += " args:\n   mem-fraction-static: 0.82\n"
	for _, name := range slices.Sorted(maps.Keys(s.Change.Set)) {
		text += "+  " + name + ": " + s.Change.Set[name] + "\n"
	}
	return text
}

func (s Story) metrics(p tuner.Point, gain float64) tuner.Metrics {
	prompt := float64(p.ISL) / 1024
	perUser := s.Level * (1 + gain) * 110 / (1 + float64(p.Conc)*(0.022+0.004*prompt))
	output := perUser * float64(p.Conc) / 8
	return tuner.Metrics{
		policies.Throughput: output, policies.TotalThroughput: output * (1 + prompt), policies.Interactivity: perUser,
		policies.Median.Of(policies.TPOT): 1 / perUser, policies.Median.Of(policies.TTFT): 9 * prompt / perUser,
	}
}

func (s Story) subject(recipe tuner.Recipe) store.Subject {
	b := judge.Baseline{State: judge.BaselineHeld, Why: "The control is within 0.6% of Nightjar's own ledger."}
	for _, p := range s.Points[:min(len(s.Points), 3)] {
		measured := s.metrics(p, 0)[policies.Throughput]
		b.Rows = append(b.Rows, judge.BaselineRow{Point: p, Metric: policies.Throughput, Official: measured / 0.994, Measured: measured, Gap: new(policies.Fraction(-0.006))})
	}
	return store.Subject{Recipe: recipe, Official: tuner.Official{Source: "the ledger"}, Baseline: b}
}

func estimate(gain, margin float64) *tuner.Estimate {
	return &tuner.Estimate{Value: policies.Fraction(gain), Low: new(policies.Fraction(gain - margin)), High: new(policies.Fraction(gain + margin))}
}

func (s Story) judge() *tuner.Judgement {
	verdict := cmp.Or(map[store.Reason]tuner.Verdict{
		store.ReasonRegressed: tuner.Regressed, store.ReasonNoGain: tuner.Equivalent, store.ReasonInconclusive: tuner.Inconclusive,
	}[s.Reason], tuner.Improved)
	margin := 0.009
	if verdict == tuner.Inconclusive {
		margin = 0.03
	}
	j := &tuner.Judgement{Verdict: verdict, Objective: policies.Throughput, Gain: estimate(s.Gain, margin), Rounds: rounds}
	j.Why = fmt.Sprintf("Throughput changes by %+.1f%% (95%% interval %+.1f%% to %+.1f%%) after %d rounds.", 100*s.Gain, 100**j.Gain.Low, 100**j.Gain.High, rounds)
	for i, p := range s.Points {
		gain, guard := s.Gain*(1+0.4*math.Sin(float64(2*i))), tuner.GuardHeld
		if s.Mixed && i == len(s.Points)-1 {
			gain, j.Verdict = -0.09, tuner.Mixed
			j.Why += " The heaviest load loses 9.0%."
		}
		if gain < -0.05 {
			guard = tuner.GuardBroken
		}
		j.Points = append(j.Points, tuner.PointResult{
			Point: p, Rounds: rounds, Control: s.metrics(p, 0), Candidate: s.metrics(p, gain), Gain: estimate(gain, 2*margin),
			Guards: []tuner.Guard{{Metric: policies.Throughput, State: guard, Change: estimate(gain, 2*margin)}},
		})
	}
	return j
}

// run adds a round that has ended.
func (s Story) run(e *store.Evidence, recipe tuner.Recipe, cost policies.GPUHours) *store.Job {
	a, seq := e.Attempt, len(e.Jobs)+1
	log(e, store.Measuring, fmt.Sprintf("Round %d of %s on %d points", seq, s.Key, len(s.Points)))
	j := &store.Job{
		Job: tuner.Job{Key: tuner.JobKey(fmt.Sprint("k3x9-", seq)), Purpose: tuner.ForProof, Recipe: recipe},
		Seq: seq, Candidate: 1, Created: a.Moved, Ended: a.Moved.Add(roundTime), Status: tuner.JobStatus{State: tuner.Ended, Cost: cost},
	}
	for i, arm := range []tuner.Arm{tuner.Control, tuner.Candidate} {
		result := tuner.LaunchResult{Node: "gpu-07", Log: filepath.Join("/state/jobs", string(j.Key), string(arm)+".log")}
		gain := float64(i)*s.Gain + 0.004*math.Sin(float64(2*seq+i))
		for _, p := range s.Points {
			result.Measurements = append(result.Measurements, tuner.Measurement{Point: p, Metrics: s.metrics(p, gain)})
		}
		j.Launches, j.Status.Launches = append(j.Launches, tuner.Launch{Arm: arm, Points: s.Points}), append(j.Status.Launches, result)
	}
	e.Jobs, a.Moved, a.Cost, a.Measurements = append(e.Jobs, j), j.Ended, a.Cost+cost, a.Measurements+j.Measured()
	return j
}

func (s Story) measure(e *store.Evidence, recipe tuner.Recipe) {
	a, j := e.Attempt, s.judge()
	for range rounds {
		s.run(e, recipe, 5.3)
	}
	a.Latest().Trials[0].Judgement = j
	if s.State.Working() {
		j.Next = []tuner.PointID{s.Points[0].ID()}
		open := s.run(e, recipe, 1.2)
		open.Ended, open.Status.State, open.Status.Launches = time.Time{}, tuner.Running, open.Status.Launches[:1]
		a.Moved, a.Left = open.Created, store.Progress{Measurements: 30, Until: open.Created.Add(2 * roundTime)}
		return
	}
	log(e, store.Judged, j.Why)
	state := map[store.State]tuner.PullState{store.InReview: tuner.PullOpen, store.Judged: tuner.PullDraft, store.Merged: tuner.PullMerged}[s.State]
	if state != "" {
		a.Pull = &store.Pull{Number: 412, State: state, Branch: "nightjar/k3x9", URL: "https://github.example.com/lab/recipes/pull/412"}
		log(e, s.State, "Opened pull request #412")
	}
	if s.State.Finished() {
		a.Ending = &store.Ending{State: s.State, Reason: s.Reason, Detail: j.Why, Stage: store.StageDone}
		log(e, s.State, j.Why)
	}
}

func (s Story) fail(e *store.Evidence, recipe tuner.Recipe) {
	failure := &tuner.Failure{
		Kind: tuner.NoStart, Detail: "The server exited with status 1 before it was ready.",
		Excerpt: "Loading weights: 163/163 shards\nCapturing CUDA graphs for batch sizes up to 512\ntorch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.19 GiB",
	}
	launch := &s.run(e, recipe, 1.4).Status.Launches[1]
	launch.Measurements, launch.Failure = nil, failure
	e.Attempt.Ending = &store.Ending{
		State: s.State, Reason: s.Reason, Stage: store.StageDone, Log: launch.Log, Excerpt: failure.Excerpt,
		Detail: "The candidate did not start: it ran out of GPU memory, and no repair is known.",
	}
	log(e, s.State, "Closed as "+string(s.Reason)+": "+e.Attempt.Ending.Detail)
}

// Nth returns one of an endless run of finished stories, over 200 recipes.
func Nth(n int, at time.Time) Story {
	models, gpus := []string{"dsr1", "gptoss", "qwen3", "llama70b", "kimik2"}, []string{"h100", "h200", "b200", "mi300x", "mi355x"}
	r := n * 37 % 200
	key := fmt.Sprintf("%s-%s-%s-%s%s", models[r%5], []string{"fp8", "fp4"}[r/5%2], gpus[r/10%5], []string{"sglang", "vllm"}[r/50%2], []string{"", "-mtp"}[r/100])
	s := []Story{
		{Reason: store.ReasonNoGain, Gain: 0.001}, {Reason: store.ReasonRegressed, Gain: -0.064}, {State: store.Merged, Gain: 0.047},
		{Reason: store.ReasonNoGain, Gain: -0.004}, {Reason: store.ReasonInconclusive, Gain: 0.012}, {Reason: store.ReasonIncompatible}, {Reason: store.ReasonRegressed, Gain: -0.041},
	}[n%7]
	s.Key, s.At, s.Gain = tuner.Key(key), at, s.Gain*(1+0.3*math.Sin(float64(n)))
	s.Change = []tuner.Change{
		{Set: map[string]string{"chunked-prefill-size": "16384"}}, {Image: "lmsysorg/sglang:v0.5.9"},
		{Set: map[string]string{"cuda-graph-max-bs": "512", "enable-torch-compile": tuner.On}}, {Set: map[string]string{"scheduler-recv-interval": "30"}},
	}[n%4]
	return s
}

// Open returns an empty store in a folder, which is closed with the test.
func Open(t testing.TB, dir string) *store.Store {
	t.Helper()
	s, err := store.Open(filepath.Join(dir, "nightjar.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

// Night saves a scheduled night with its attempts. It has ended unless one of them is at work.
func Night(t testing.TB, s *store.Store, started time.Time, attempts ...store.Evidence) *store.Night {
	t.Helper()
	night := &store.Night{
		Trigger: store.BySchedule, Proposes: true, Started: started, Deadline: started.Add(8 * time.Hour), Ended: started.Add(5*time.Hour + 42*time.Minute),
		Budget: store.Spend{GPUHours: policies.GPUHours(max(200, 20*len(attempts))), Measurements: max(2000, 100*len(attempts))},
	}
	err := s.Update(func(tx *store.Tx) error {
		tx.PutNight(night)
		for _, e := range attempts {
			a := e.Attempt
			a.Night = night.ID
			tx.PutAttempt(a)
			for _, j := range e.Jobs {
				tx.PutJob(a.ID, j)
			}
			for _, event := range e.Events {
				event.Attempt = a.ID
				tx.AddEvent(event)
			}
			night.Attempts, night.Spent = append(night.Attempts, a.ID), night.Spent.Plus(store.Spend{GPUHours: a.Cost, Measurements: a.Measurements})
			if a.State.Working() {
				night.Ended, night.Reserved = time.Time{}, night.Reserved.Plus(store.Spend{GPUHours: 8, Measurements: 20})
			}
		}
		tx.PutNight(night)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return night
}
