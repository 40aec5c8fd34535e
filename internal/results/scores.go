package results

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/tuner"
)

// EvalRow is one accuracy score of one point. Its Row has no metrics.
type EvalRow struct {
	Row
	Score tuner.Score
}

// evalFilters are the scores that a row may hold, the main one first.
var evalFilters = []struct {
	metric        string
	value, stdErr column
}{{"", colScore, colScoreSE}, {"exact_match,flexible-extract", colFlexible, colFlexibleSE}}

// EvalRows reads InferenceX's agg_eval_all.json, or a response of the API's
// /evaluations. An evaluation that gave no score is left out. Like Aggregate,
// it returns the rows that it can read beside any error.
func EvalRows(data []byte) ([]EvalRow, error) {
	records, err := parseJSON("evaluations", data)
	if err != nil {
		return nil, err
	}
	var rows []EvalRow
	for _, rec := range records {
		var scores []tuner.Score
		for _, filter := range evalFilters {
			value, ok := rec.number(filter.value)
			if !ok || rec.text(colTask) == "" {
				continue
			}
			if value > 1 {
				rec.fail(filter.value, rec.text(filter.value)+" is above 1; scores run from 0 to 1")
			}
			stdErr, _ := rec.number(filter.stdErr)
			scores = append(scores, tuner.Score{Task: rec.text(colTask), Metric: filter.metric, Value: value, StdErr: stdErr})
		}
		if rec.err == nil && len(scores) == 0 {
			continue
		}
		row := rec.describe()
		if rec.err != nil {
			err = cmp.Or(err, rec.err)
			continue
		}
		for _, s := range scores {
			s.Point = row.Point.ID()
			rows = append(rows, EvalRow{row, s})
		}
	}
	return rows, err
}

// accuracies are the harness's usual metrics that are shares and rise with
// quality. Perplexity and BLEU are not among them.
var accuracies = []string{"exact_match", "acc", "acc_norm", "accuracy", "pass@1", "pass_at_1", "math_verify", "em", "f1",
	"prompt_level_strict_acc", "prompt_level_loose_acc", "inst_level_strict_acc", "inst_level_loose_acc",
	"resolved", "score"}

// ownAccuracy matches the names that tasks give to shares of their own:
// RULER's context lengths, LongBench's qa_f1_score, pass@10.
var ownAccuracy = regexp.MustCompile(`^(\d+|pass(@|_at_)\d+|exact|contains|.+_(acc|accuracy|f1|em|match|score))$`)

// harnessResult is a results file of lm-evaluation-harness.
type harnessResult struct {
	Results        map[string]map[string]json.RawMessage
	HigherIsBetter map[string]map[string]*bool            `json:"higher_is_better"`
	Samples        map[string]struct{ Effective float64 } `json:"n-samples"`
}

// Scores reads an lm-evaluation-harness result, and returns a score for each
// metric and filter of each task.
func Scores(data []byte) ([]tuner.Score, error) {
	at := origin{file: "evaluation"}
	const remedy = "write the results file of lm-evaluation-harness"
	text, err := plainText(at.file, data)
	if err != nil {
		return nil, err
	}
	var file harnessResult
	if err := json.Unmarshal(standardJSON(text), &file); err != nil {
		return nil, at.errorf(remedy, "it cannot be read: %v", err)
	}
	var scores []tuner.Score
	for _, task := range slices.Sorted(maps.Keys(file.Results)) {
		scores = append(scores, file.scores(task)...)
	}
	if len(scores) == 0 {
		return nil, at.errorf(remedy, "no task under \"results\" has an accuracy from 0 to 1 or 100 (%s)",
			strings.Join(accuracies, ", "))
	}
	return scores, nil
}

func (f harnessResult) scores(task string) []tuner.Score {
	figures := map[string]float64{}
	for key, raw := range f.Results[task] {
		// RULER writes -1 for a length that it did not try.
		if v, err := input.Number(strings.Trim(string(raw), `"`)); err == nil && v >= 0 && v <= 100 {
			figures[key] = v
		}
	}
	keys := f.accuracyKeys(task, slices.Sorted(maps.Keys(figures)))
	// The file states no scale. SQuAD's metric, known by its best_f1, always gives percentages.
	_, squad := figures["best_f1,none"]
	percent := squad || slices.ContainsFunc(keys, func(key string) bool { return figures[key] > 1+1e-9 })
	scale := 1.0
	if percent {
		scale = 100
	}
	var scores []tuner.Score
	for _, key := range keys {
		metric, _, _ := strings.Cut(key, ",")
		stdErr, stated := figures[metric+"_stderr"+key[len(metric):]]
		s := tuner.Score{Task: task, Metric: strings.TrimSuffix(key, ",none"), Percent: percent,
			Value: min(figures[key]/scale, 1), StdErr: stdErr / scale}
		// Where the harness says "N/A", the binomial error is the most that a mean of shares can have.
		if n := f.Samples[task].Effective; !stated && n >= 1 {
			s.StdErr = math.Sqrt(s.Value * (1 - s.Value) / n)
		}
		scores = append(scores, s)
	}
	return scores
}

// accuracyKeys picks among keys of the form METRIC or METRIC,FILTER: for each
// filter all the usual metrics or, without one, all the task's own. One may collapse while another holds.
func (f harnessResult) accuracyKeys(task string, keys []string) []string {
	metrics := map[string][]string{} // by filter, with its comma
	for _, key := range keys {
		metric, _, _ := strings.Cut(key, ",")
		if higher := f.HigherIsBetter[task][metric]; higher == nil || *higher {
			filter := key[len(metric):]
			metrics[filter] = append(metrics[filter], metric)
		}
	}
	var picked []string
	for filter, names := range metrics {
		usual := list.Overlap(names, accuracies)
		for _, name := range names {
			if slices.Contains(accuracies, name) || !usual && ownAccuracy.MatchString(name) {
				picked = append(picked, name+filter)
			}
		}
	}
	slices.Sort(picked)
	return picked
}
