package actions

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/google/go-github/v62/github"

	"nightjar/internal/input"
	"nightjar/internal/results"
	"nightjar/tuner"
)

// harvest is what a run's artifacts hold.
type harvest struct {
	rows     []results.Row
	evals    []results.EvalRow
	scores   []tuner.Score // of no stated point
	problems []string
}

// collect adds the results of a run's latest attempt to those of earlier ones.
func (r *Runner) collect(ctx context.Context, rec *record, run *run, v view) error {
	if rec.Whole {
		return r.collectReport(ctx, rec, v)
	}
	h, err := r.harvest(ctx, v)
	if err != nil {
		return err
	}
	i := run.Launches[0]
	h.fill(&rec.Results[i], v, rec.Job.RecipeOf(rec.Job.Launches[i]), rec.Job.Launches[i], false)
	return nil
}

func (r *Runner) harvest(ctx context.Context, v view) (*harvest, error) {
	artifacts, err := r.artifacts(ctx, v)
	if err != nil {
		return nil, err
	}
	h := &harvest{}
	// take reads the artifacts of the first pattern that gives anything.
	take := func(patterns []string, read func([]byte) error, enough func() bool) error {
		for _, pattern := range patterns {
			if err := r.readEach(ctx, matching(artifacts, pattern), read, &h.problems); err != nil || enough() {
				return err
			}
		}
		return nil
	}
	if err := take(r.cfg.Results, h.readRows, func() bool { return len(h.rows) > 0 }); err != nil {
		return nil, err
	}
	return h, take(r.cfg.Evals, h.readScores, func() bool { return len(h.evals)+len(h.scores) > 0 })
}

// readEach notes an artifact that is unusable, and fails only where asking again could help.
func (r *Runner) readEach(ctx context.Context, artifacts []*github.Artifact, read func([]byte) error, problems *[]string) error {
	for _, a := range artifacts {
		data, err := r.download(ctx, a)
		if err == nil {
			err = read(data)
		}
		if input.IsError(err) {
			*problems = append(*problems, fmt.Sprintf("Artifact %s was left out: %v.", a.GetName(), err))
		} else if err != nil {
			return fmt.Errorf("artifact %s: %w", a.GetName(), err)
		}
	}
	return nil
}

func (h *harvest) readRows(archive []byte) error {
	rows, err := results.ReadFrom("", bytes.NewReader(archive))
	h.rows = append(h.rows, rows...)
	return err
}

func (h *harvest) readScores(archive []byte) error {
	files, err := map[string][]byte{"scores.json": archive}, error(nil)
	// A single file can be uploaded as it is.
	if bytes.HasPrefix(archive, []byte("PK")) {
		files, err = unzip(archive)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if path.Ext(name) != ".json" {
			continue
		}
		if scores, err := results.Scores(files[name]); err == nil {
			h.scores = append(h.scores, scores...)
		} else if rows, err := results.EvalRows(files[name]); err == nil {
			h.evals = append(h.evals, rows...)
		} else {
			h.problems = append(h.problems, fmt.Sprintf("The scores in %s were left out: %v.", name, err))
		}
	}
	return err
}

// fill takes what belongs to one launch. Rows carry no recipe key, so in a run
// that others share they are told apart by their names.
func (h *harvest) fill(result *tuner.LaunchResult, v view, recipe tuner.Recipe, launch tuner.Launch, shared bool) {
	warn := func(format string, args ...any) {
		if text := fmt.Sprintf(format, args...); !slices.Contains(result.Warnings, text) {
			result.Warnings = append(result.Warnings, text)
		}
	}
	for _, problem := range h.problems {
		warn("%s", problem)
	}
	possible, names := union(launch.Points, recipe.Points), results.NamesOf(recipe).Canonical(nil)
	ours := func(row results.Row) bool { return !shared || row.Names.Canonical(nil).Agree(names) }
	byPoint := map[tuner.PointID][]results.Row{}
	for _, row := range h.rows {
		switch placed, ok := row.Place(possible); {
		case !ok || !ours(row) || row.Failed():
		case row.Image != "" && launch.Image != "" && !tuner.SameImage(row.Image, launch.Image):
			warn("Results for image %s were left out, since the commit has %s.", row.Image, launch.Image)
		default:
			byPoint[placed.Point.ID()] = append(byPoint[placed.Point.ID()], placed)
		}
	}
	for _, p := range launch.Points {
		// What an earlier attempt measured is kept, so that no rerun picks the better of two.
		if rows := byPoint[p.ID()]; len(rows) > 0 && !measured(*result, p.ID()) {
			if row, _, err := results.Collapse(rows); err != nil {
				warn("The results of %s were left out: %v.", p.ID(), err)
			} else {
				if row = row.Checked(); row.Contradiction != "" {
					warn("The result of %s counts as failed: its %s.", p.ID(), row.Contradiction)
				}
				result.Measurements = append(result.Measurements, tuner.Measurement{Point: p, Metrics: row.Metrics, Took: v.took(p.ID())})
			}
		}
	}
	scores := slices.Clone(h.scores)
	for _, e := range h.evals {
		if fits := e.Fits(possible); len(fits) > 0 && ours(e.Row) {
			e.Score.Point = fits[0].ID()
			scores = append(scores, e.Score)
		}
	}
	// Every score counts, even two of one point, unless an earlier attempt gave it.
	earlier := result.Scores
	for _, s := range scores {
		if !slices.Contains(earlier, s) {
			result.Scores = append(result.Scores, s)
		}
	}
}

func measured(result tuner.LaunchResult, id tuner.PointID) bool {
	return slices.ContainsFunc(result.Measurements, func(m tuner.Measurement) bool { return m.Point.ID() == id })
}
