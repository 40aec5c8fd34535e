package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nightjar/store"
)

// Group is what an attempt means to someone who looks in the morning.
type Group string

// The groups.
const (
	ToReview   Group = "review"
	ToDecide   Group = "decide"
	Stuck      Group = "stuck"
	InProgress Group = "progress"
	Failed     Group = "failed"   // it ended without an answer
	Rejected   Group = "rejected" // the answer was no
	Merged     Group = "merged"
	Checked    Group = "checked"
	Dropped    Group = "dropped" // the question went away
)

// Groups lists the groups, the most pressing first.
var Groups = []Group{ToReview, ToDecide, Stuck, InProgress, Failed, Rejected, Merged, Checked, Dropped}

var groupWords = map[Group]struct{ title, tally string }{
	ToReview:   {"Ready for review", "to review"},
	ToDecide:   {"Needs a decision", "to decide"},
	Stuck:      {"Retrying after an error", "stuck"},
	InProgress: {"In progress", "in progress"},
	Failed:     {"Could not be judged", "failed"},
	Rejected:   {"Rejected", "rejected"},
	Merged:     {"Merged", "merged"},
	Checked:    {"Checked", "checked"},
	Dropped:    {"Dropped", "dropped"},
}

// Title heads a list of the group's attempts.
func (g Group) Title() string { return groupWords[g].title }

// GroupOf places an attempt.
func GroupOf(s store.Summary) Group {
	switch {
	case s.State == store.InReview:
		return ToReview
	case s.Awaits != "":
		return ToDecide
	case s.State == store.Merged:
		return Merged
	case s.State == store.Checked:
		return Checked
	case s.State != store.Closed && s.Trouble != "":
		return Stuck
	case s.State != store.Closed:
		return InProgress
	}
	switch s.Reason {
	case store.ReasonRegressed, store.ReasonNoGain, store.ReasonInconclusive, store.ReasonAccuracyRegressed, store.ReasonClosedByMaintainer:
		return Rejected
	case store.ReasonSuperseded, store.ReasonDuplicate, store.ReasonExpired, store.ReasonCancelled:
		return Dropped
	default:
		return Failed
	}
}

// Section is the attempts of one group.
type Section struct {
	Group    Group
	Attempts []store.Summary
}

// Tally counts the section in a few words, such as "3 rejected".
func (s Section) Tally() string {
	return fmt.Sprintf("%d %s", len(s.Attempts), groupWords[s.Group].tally)
}

// Reasons counts why its attempts closed, the commonest first.
func (s Section) Reasons() string {
	counts := map[store.Reason]int{}
	var reasons []store.Reason
	for _, a := range s.Attempts {
		if counts[a.Reason]++; counts[a.Reason] == 1 && a.Reason != "" {
			reasons = append(reasons, a.Reason)
		}
	}
	slices.SortStableFunc(reasons, func(a, b store.Reason) int { return counts[b] - counts[a] })
	words := make([]string, len(reasons))
	for i, r := range reasons {
		words[i] = fmt.Sprintf("%d %s", counts[r], r)
	}
	return strings.Join(words, ", ")
}

// Sections sorts attempts into the groups that have any. The greatest gain is the first to review.
func Sections(attempts []store.Summary) (sections []Section) {
	byGroup := map[Group][]store.Summary{}
	for _, s := range attempts {
		byGroup[GroupOf(s)] = append(byGroup[GroupOf(s)], s)
	}
	slices.SortStableFunc(byGroup[ToReview], func(a, b store.Summary) int {
		if a.Gain == nil || b.Gain == nil {
			return 0
		}
		return cmp.Compare(b.Gain.Value, a.Gain.Value)
	})
	for _, g := range Groups {
		if len(byGroup[g]) > 0 {
			sections = append(sections, Section{g, byGroup[g]})
		}
	}
	return sections
}

// Headline says in a sentence what matters most among some sections.
func Headline(sections []Section) string {
	if len(sections) == 0 {
		return "There was nothing to try"
	}
	n := len(sections[0].Attempts)
	say := func(noun, one, many string) string {
		if n == 1 {
			return Count(n, noun) + " " + one
		}
		return Count(n, noun) + " " + many
	}
	switch sections[0].Group {
	case ToReview:
		return say("change", "is", "are") + " ready for review"
	case ToDecide:
		return say("attempt", "needs", "need") + " a decision"
	case Stuck:
		return say("attempt", "is", "are") + " held up by an error"
	case InProgress:
		return say("attempt", "is", "are") + " in progress"
	case Failed:
		return Count(n, "attempt") + " could not be judged"
	default:
		return "Nothing needs a review"
	}
}
