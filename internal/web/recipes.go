package web

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// catalogue says in a few words what each recipe of the base branch is.
type catalogue map[tuner.Key]string

func (s *Server) readCatalogue(ctx context.Context) (catalogue, error) {
	recipes, err := s.agent.BaseRecipes(ctx)
	c := catalogue{}
	for _, r := range recipes {
		words := []string{r.Model, string(r.Engine), r.Hardware, report.Count(len(r.Points), "point")}
		if !s.settings.Load().Config.Recipes.Includes(string(r.Key)) {
			words = append(words, "left out of nights by the settings")
		}
		c[r.Key] = strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " · ")
	}
	return c, err
}

// worthView is what the attempts on one recipe or many have cost and brought.
type worthView struct {
	Spent           policies.GPUHours
	Merged          int
	Recipes, Gained int
	// Gain is the geometric mean over the recipes, those that gained nothing among them.
	Gain policies.Fraction
	// PerPercent is the GPU time for which one recipe gained one per cent; 0 if none has.
	PerPercent policies.GPUHours
}

func newWorthView(all ...store.Worth) worthView {
	v, logGain, gain := worthView{Recipes: len(all)}, 0.0, 0.0
	for _, w := range all {
		v.Spent += w.Spent
		v.Merged += w.Merged
		logGain += w.LogGain
		gain += float64(w.Gain())
		if w.Gain() > 1e-6 {
			v.Gained++
		}
	}
	v.Gain = policies.Fraction(math.Expm1(logGain / float64(max(len(all), 1))))
	if gain > 1e-6 {
		v.PerPercent = v.Spent / policies.GPUHours(100*gain)
	}
	return v
}

type recipeRow struct {
	store.RecipeSummary
	store.Worth
	Key   tuner.Key
	About string // empty if the base branch is not known to have it
	Label string
}

// recipesPage lists the recipes of the base branch, and those that have had an attempt.
func (s *Server) recipesPage(r *http.Request, f *frame) error {
	_, limit, err := paging(r)
	if err != nil {
		return err
	}
	after, search := tuner.Key(r.URL.Query().Get("after")), r.URL.Query().Get("q")
	attempted, err := s.agent.Recipes(after, search, limit+1)
	if err != nil {
		return err
	}
	worth, err := s.agent.Worth()
	base, byKey := s.catalogue.get(s), map[tuner.Key]*recipeRow{}
	for _, recipe := range attempted {
		byKey[recipe.Key] = &recipeRow{RecipeSummary: recipe, Label: label(recipe.Latest)}
	}
	for key := range base.Value {
		if byKey[key] == nil && key > after && strings.Contains(strings.ToLower(string(key)), strings.ToLower(search)) {
			byKey[key] = &recipeRow{}
		}
	}
	for _, w := range worth {
		if row := byKey[w.Key]; row != nil {
			row.Worth = w
		}
	}
	var rows []*recipeRow
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		row := byKey[key]
		row.Key = key
		row.About = base.Value[key]
		rows = append(rows, row)
	}
	page := paginate(r, rows, limit, "after", func(r *recipeRow) string { return string(r.Key) })
	f.Title = "Recipes"
	f.Live = base.Pending
	f.Soon = base.Pending
	f.Page = struct {
		listing[*recipeRow]
		Search string
		Base   answer[catalogue]
		Worth  worthView
	}{page, search, base, newWorthView(worth...)}
	return err
}

// narrow returns what an attempt on several recipes came to on one of them.
func narrow(a store.Summary, key tuner.Key) store.Summary {
	a.Results = slices.DeleteFunc(a.Results, func(r store.Result) bool { return r.Key != key })
	if len(a.Recipes) > 1 {
		a.Gain, a.Verdict = nil, ""
		for _, r := range a.Results {
			a.Gain, a.Verdict = r.Gain, r.Verdict
		}
	}
	return a
}

func (s *Server) recipePage(r *http.Request, f *frame) error {
	key := tuner.Key(r.PathValue("key"))
	list, err := s.listAttempts(r, key)
	if err != nil {
		return err
	}
	base := s.catalogue.get(s)
	if len(list.Items) == 0 && base.Value[key] == "" && !base.At.IsZero() {
		return notFound("There is no recipe %q on the base branch, and it has no such attempts.", key)
	}
	worth, err := s.agent.Worth()
	worth = slices.DeleteFunc(worth, func(w store.Worth) bool { return w.Key != key })
	merged := 0
	for i, a := range list.Items {
		if list.Items[i] = narrow(a, key); a.State == store.Merged {
			merged++
		}
	}
	rows := newRows(list.Items, s.now())
	for i := range rows {
		rows[i].Lead = true
	}
	f.Title = string(key)
	f.Soon = base.At.IsZero()
	f.Page = struct {
		listing[row]
		Tally, About string
		History      *chart
		Worth        worthView
	}{
		listing[row]{rows, list.Next},
		fmt.Sprintf("%s shown, %d merged", report.Count(len(list.Items), "attempt"), merged), base.Value[key],
		history(list.Items), newWorthView(worth...),
	}
	return err
}
