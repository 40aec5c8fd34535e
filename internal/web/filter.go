package web

import (
	"net/url"
	"slices"

	"nightjar/internal/report"
	"nightjar/store"
)

// The labels that are neither a state nor a reason.
const (
	labelWaiting  = "waiting"
	labelRunning  = "running"
	labelStuck    = "stuck"
	labelToDecide = "to decide"
	labelDrifted  = "drifted"
)

// label is the one word that lists show for an attempt, and that they filter by.
func label(a store.Summary) string {
	switch {
	case a.Reason == store.ReasonBaselineDrift:
		return labelDrifted
	case a.Reason != "":
		return string(a.Reason)
	case a.Awaits != "":
		return labelToDecide
	case report.GroupOf(a) == report.Stuck:
		return labelStuck
	case a.State == store.Proposed:
		return labelWaiting
	case a.State == store.InReview || a.State.Finished():
		return string(a.State)
	default:
		return labelRunning
	}
}

// filter is a link to the attempts with one label.
type filter struct {
	Name, URL string
	Current   bool
}

// newFilters returns a filter for every label: the usual ones, and the rest.
func newFilters(query url.Values) (usual, rare []filter) {
	by := func(name, parameter, value string) filter {
		return filter{name, "/attempts?" + url.Values{parameter: {value}}.Encode(), query.Get(parameter) == value}
	}
	usual = []filter{{"All", "/attempts", query.Get("show")+query.Get("state")+query.Get("reason") == ""}}
	for _, name := range openLabels {
		usual = append(usual, by(name, "show", name))
	}
	for _, state := range []store.State{store.InReview, store.Merged, store.Checked} {
		usual = append(usual, by(string(state), "state", string(state)))
	}
	for i, reason := range slices.Concat(usualReasons, rareReasons) {
		if f := by(label(store.Summary{Reason: reason}), "reason", string(reason)); i < len(usualReasons) || f.Current {
			usual = append(usual, f)
		} else {
			rare = append(rare, f)
		}
	}
	return usual, rare
}

var (
	openLabels   = []string{labelWaiting, labelRunning, labelStuck, labelToDecide}
	usualReasons = []store.Reason{
		store.ReasonRegressed, store.ReasonNoGain, store.ReasonInconclusive, store.ReasonIncompatible,
		store.ReasonInfrastructure, store.ReasonBaselineDrift, store.ReasonCancelled,
	}
	rareReasons = []store.Reason{
		store.ReasonAccuracyRegressed, store.ReasonPointMismatch, store.ReasonBaselineUnavailable,
		store.ReasonImageUnavailable, store.ReasonEditRefused, store.ReasonBudgetExhausted, store.ReasonSuperseded,
		store.ReasonDuplicate, store.ReasonExpired, store.ReasonClosedByMaintainer,
	}
)

// openAttempts lists, oldest first, the unfinished attempts that have a label and pass a query.
func (s *Server) openAttempts(q store.Query, name string) ([]store.Summary, error) {
	if !slices.Contains(openLabels, name) {
		return nil, badRequest("show is %q; give one of %q", name, openLabels)
	}
	all, err := s.agent.Unfinished()
	return slices.DeleteFunc(all, func(a store.Summary) bool {
		return label(a) != name || q.Before != 0 && a.ID >= q.Before ||
			q.Recipe != "" && !slices.Contains(a.Recipes, q.Recipe) ||
			q.State != "" && a.State != q.State || q.Reason != ""
	}), err
}
