package results

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/tuner"
)

// EvalRow is one accuracy score of one point. Its Row has no metrics.
type EvalRow struct {
	Row
	Score tuner.Score
}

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
		value, ok := rec.number(colScore)
		if rec.err == nil && (!ok || rec.text(colTask) == "") {
			continue
		}
		if value > 1 {
			rec.fail(colScore, rec.text(colScore)+" is above 1; scores run from 0 to 1")
		}
		stdErr, _ := rec.number(colScoreSE)
		row := rec.describe()
		if rec.err != nil {
			err = cmp.Or(err, rec.err)
			continue
		}
		rows = append(rows, EvalRow{row, tuner.Score{Task: rec.text(colTask), Value: value, StdErr: stdErr, Point: row.Point.ID()}})
	}
	return rows, err
}

// accuracies are the harness's metrics that run from 0 to 1 and rise with
// quality, the preferred first. Perplexity and BLEU are not among them.
var accuracies = []string{"exact_match", "acc", "acc_norm", "accuracy", "pass@1", "pass_at_1", "math_verify", "em", "f1",
	"prompt_level_strict_acc", "resolved", "score"}

// Scores reads an lm-evaluation-harness result, and returns a score for each
// task. Of a task's filters it takes the strict one, as InferenceX does.
func Scores(data []byte) ([]tuner.Score, error) {
	at := origin{file: "evaluation"}
	const remedy = "write the results file of lm-evaluation-harness"
	text, err := plainText(at.file, data)
	if err != nil {
		return nil, err
	}
	var file struct {
		Results map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal(standardJSON(text), &file); err != nil {
		return nil, at.errorf(remedy, "it cannot be read: %v", err)
	}
	var scores []tuner.Score
	for _, task := range slices.Sorted(maps.Keys(file.Results)) {
		figures := map[string]float64{}
		for key, raw := range file.Results[task] {
			if v, err := input.Number(strings.Trim(string(raw), `"`)); err == nil {
				figures[key] = v
			}
		}
		key, ok := mainFigure(slices.Sorted(maps.Keys(figures)))
		if !ok {
			continue
		}
		if figures[key] < 0 || figures[key] > 1 {
			return nil, at.errorf("write scores from 0 to 1", "%s of %s is %g", key, task, figures[key])
		}
		metric, _, _ := strings.Cut(key, ",")
		scores = append(scores, tuner.Score{Task: task, Value: figures[key], StdErr: max(figures[metric+"_stderr"+key[len(metric):]], 0)})
	}
	if len(scores) == 0 {
		return nil, at.errorf(remedy, "no task under \"results\" has an accuracy (%s)", strings.Join(accuracies, ", "))
	}
	return scores, nil
}

// mainFigure picks among keys of the form METRIC or METRIC,FILTER.
func mainFigure(keys []string) (string, bool) {
	for _, metric := range accuracies {
		var found []string
		for _, key := range keys {
			if name, _, _ := strings.Cut(key, ","); name == metric {
				found = append(found, key)
			}
		}
		if len(found) > 0 {
			strict := slices.IndexFunc(found, func(key string) bool { return strings.Contains(key, "strict") })
			return found[max(strict, 0)], true
		}
	}
	return "", false
}
