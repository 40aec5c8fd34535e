package actions_test

import (
	"math"
	"slices"
	"testing"

	"nightjar/internal/test/fakegithub/cluster"
	"nightjar/policies"
	"nightjar/tuner"
)

func TestAControlWaitsForItsCanary(t *testing.T) {
	for name, tt := range map[string]struct {
		remembered float64 // the control's throughput, as a multiple of the present one
		runs       int
	}{"it keeps up": {1, 2}, "it has lost": {1.5, 1}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			job := s.job(tuner.Candidate, tuner.Control)
			job.InTurn = true
			job.Cutoff = &tuner.Cutoff{Metric: policies.Throughput, Marks: map[tuner.PointID]tuner.Mark{}}
			for _, p := range s.recipe.Points {
				job.Cutoff.Marks[p.ID()] = tuner.Mark{Level: math.Log(tt.remembered * cluster.Throughput(p)), Lost: -0.1}
			}
			s.must(s.runner().Start(t.Context(), job))
			s.wrote("dispatch", 1)
			status := s.finish()
			s.whole(status.Launches[0])
			if s.wrote("dispatch", tt.runs); tt.runs == 1 {
				s.failed(status.Launches[1], tuner.Interrupted, "remembered control")
			}
		})
	}
}

func TestOnlyABriefLaunchOfAgenticPointsAsksForAFastRun(t *testing.T) {
	s := newSite(t)
	job := s.job(tuner.Candidate, tuner.Candidate, tuner.Control)
	agentic := slices.Clone(s.recipe.Points[:1])
	agentic[0].ISL, agentic[0].OSL, agentic[0].Dataset = 0, 0, tuner.Agentic
	job.Recipe.Points = slices.Concat(agentic, s.recipe.Points)
	job.Launches[0].Brief, job.Launches[0].Points = true, agentic
	job.Launches[1].Brief = true
	job.Launches[2].Points = agentic
	s.must(s.runner().Start(t.Context(), job))
	var got []string
	for _, run := range s.hub.Runs() {
		got = append(got, run.Inputs["agentx-fast"])
	}
	if slices.Sort(got); len(got) != 3 || got[1] == "true" || got[2] != "true" {
		t.Errorf("agentx-fast is %q; want it for one run of three", got)
	}
}
