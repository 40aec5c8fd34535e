package official

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/list"
	"nightjar/internal/results"
	"nightjar/tuner"
)

// displayNames are what the API must be asked for, by the key that its rows
// carry. One name can return several keys.
var displayNames = map[string]string{
	"dsr1":       "DeepSeek-R1-0528",
	"dsv4":       "DeepSeek-V4-Pro",
	"dsv41flash": "DeepSeek-V4.1-Flash",
	"gptoss120b": "gpt-oss-120b",
	"llama70b":   "Llama-3.3-70B-Instruct-FP8",
	"qwen3.5":    "Qwen-3.5-397B-A17B",
	"kimik2.5":   "Kimi-K2.5", "kimik2.6": "Kimi-K2.5", "kimik2.7-code": "Kimi-K2.5",
	"kimik3":      "Kimi-K3",
	"minimaxm2.5": "MiniMax-M2.5", "minimaxm2.7": "MiniMax-M2.5",
	"minimaxm3": "MiniMax-M3",
	"glm5":      "GLM-5", "glm5.1": "GLM-5",
	"glm5.2": "GLM-5.2", "glm5.3": "GLM-5.2",
	"glm5.3flash":     "GLM-5.3-Flash",
	"kimik3.1":        "Kimi-K3.1-Pro",
	"minimaxm31flash": "MiniMax-M3.1-Flash",
	"musespark":       "Muse-Spark-Open",
	"qwen3.8next":     "Qwen3.8-Flash-Next",
	"qwen3.827b":      "Qwen3.8-27B",
	"qwen3.827beager": "Qwen3.8-27B-Eager",
}

// displayName also takes a model that the repository spells its own way.
func (a *api) displayName(family string) string {
	for key, name := range a.cfg.Models {
		if (results.Names{Family: key}).Canonical(a.cfg.Aliases).Family == family {
			return name
		}
	}
	return displayNames[family]
}

// Results fails only if the benchmarks cannot be had. History and evaluations
// add to them, so their failure is a note.
func (a *api) Results(ctx context.Context, r tuner.Recipe) (tuner.Official, error) {
	o := tuner.Official{Source: "InferenceX API"}
	names := results.NamesOf(r)
	key := names.Canonical(a.cfg.Aliases).Family
	if names.Family == "" {
		// A native recipe has only its model, which an alias can give a key.
		names.Family, r.Family = r.Model, r.Model
	}
	family := names.Canonical(a.cfg.Aliases).Family
	// Newer versions of the API also take a key, which serves for a model that
	// is newer than the table. The name of a team's own model is not sent.
	model := cmp.Or(a.displayName(family), key)
	if model == "" {
		o.Notes = []string{fmt.Sprintf("The API's name for the model %q is not known; add it to official.models, or its key to official.aliases.", family)}
		return o, nil
	}
	query := url.Values{"model": {model}}
	if a.cfg.Date != "" {
		query.Set("date", a.cfg.Date)
	}
	latest, err := a.get(ctx, "benchmarks", query, readRows)
	if refused, ok := errors.AsType[*refusal](err); ok && refused.status == http.StatusBadRequest {
		o.Notes = []string{fmt.Sprintf("The API does not know the model %s: %v. Give its name in official.models.", model, refused)}
		return o, nil
	} else if err != nil {
		return o, err
	}
	o.Evidence = latest.evidence
	c := curveOf(r, latest.rows, a.cfg.Aliases)
	notes := a.fillGaps(ctx, model, c)
	c.publish(&o)
	o.Notes = append(o.Notes, notes...)
	if latest.skipped != nil && len(c.gaps()) > 0 {
		o.Notes = append(o.Notes, fmt.Sprintf("Rows that cannot be read are left out, such as %v.", latest.skipped))
	}
	if len(o.Rows) == 0 {
		return o, nil
	}
	evals, err := a.get(ctx, "evaluations", nil, readEvals)
	if err != nil {
		o.Notes = append(o.Notes, fmt.Sprintf("There are no official accuracy scores: %v.", err))
	}
	o.Scores = c.scores(list.Filter(evals.evals, func(e results.EvalRow) bool { return !a.tooNew(e.Row) }), o.Rows)
	if evals.skipped != nil && len(o.Scores) == 0 {
		o.Notes = append(o.Notes, fmt.Sprintf("Scores that cannot be read are left out, such as %v.", evals.skipped))
	}
	return o, ctx.Err()
}

func (a *api) tooNew(row results.Row) bool {
	return a.cfg.Date != "" && row.Date.Format(time.DateOnly) > a.cfg.Date
}

// fillGaps looks in the history of each workload that lacks points. Where
// nothing is published for the recipe, no run can be hiding any.
func (a *api) fillGaps(ctx context.Context, model string, c *curve) (notes []string) {
	if len(c.placed)+len(c.unplaced) == 0 || c.recipe.Image == "" {
		return nil
	}
	asked := map[string]bool{}
	for _, p := range c.gaps() {
		query := url.Values{"model": {model}, "isl": {strconv.Itoa(p.ISL)}, "osl": {strconv.Itoa(p.OSL)}}
		if p.Dataset == tuner.Agentic {
			query = url.Values{"model": {model}, "benchmarkType": {"agentic_traces"}}
		}
		if asked[query.Encode()] || p.Dataset != "" && p.Dataset != tuner.Agentic {
			continue
		}
		asked[query.Encode()] = true
		history, err := a.get(ctx, "benchmarks/history", query, readRows)
		if err != nil {
			return append(notes, fmt.Sprintf("Earlier runs were not searched for the unpublished points: %v.", err))
		}
		before := c.recovered
		c.recover(slices.DeleteFunc(slices.Clone(history.rows), a.tooNew))
		if c.recovered > before && history.evidence != "" {
			notes = append(notes, fmt.Sprintf("The earlier runs are kept in %s.", filepath.Base(history.evidence)))
		}
	}
	return notes
}

// explain names the commit that the pinned run measured. Rows record neither
// flags nor cluster, so one image does not make one recipe. It costs a request
// for each day, which is why Results leaves it out.
func (a *api) explain(ctx context.Context, o tuner.Official) string {
	if len(o.Rows) == 0 || runID(o.Rows[0].Run) == "" || o.Rows[0].Date.IsZero() {
		return ""
	}
	row := o.Rows[0]
	const caveat = "Official rows record no flags, so the recipe may have changed since under the same image"
	info, err := a.get(ctx, "workflow-info", url.Values{"date": {row.Date.Format(time.DateOnly)}}, readCommits)
	if commit := info.commits[runID(row.Run)]; err == nil && commit != "" {
		return fmt.Sprintf("%s; run %s measured commit %s.", caveat, runID(row.Run), commit)
	}
	return fmt.Sprintf("%s; the commit is on the page of %s.", caveat, strings.TrimSpace(row.Run))
}
