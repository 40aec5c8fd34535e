package agent

import (
	"context"
	"fmt"
	"slices"

	"nightjar/store"
	"nightjar/tuner"
)

// advise returns those of the advisor's changes that may be measured. With no
// advisor, no tokens left or no sense in its answer, it returns none.
func (a *Agent) advise(ctx context.Context, t *task, q Question) []tuner.Change {
	_, night, err := a.tonight()
	if a.p.Advisor == nil || err != nil || night == nil {
		return nil
	}
	if q.Tokens = a.p.Config.Advisor.Tokens - night.Tokens; q.Tokens <= 0 {
		t.log("The advisor has used tonight's tokens")
		return nil
	}
	advice, err := a.p.Advisor.Advise(ctx, q)
	t.also(func(tx *store.Tx) { changeNight(tx, night.ID, func(n *store.Night) { n.Tokens += advice.Tokens }) })
	for _, warning := range advice.Warnings {
		t.log("The advisor %s", warning)
	}
	if err != nil {
		t.log("Going on without the advisor: %v", err)
		return nil
	}
	changes := slices.DeleteFunc(advice.Changes, func(c tuner.Change) bool {
		err := tuner.Admit(q.Recipe, c, a.p.Knowledge)
		if err != nil {
			t.log("Left out the advisor's %s: %v", c, err)
		}
		return err != nil || c.Empty() || c.Image != ""
	})
	if len(changes) > 0 && !slices.Contains(t.Models, advice.Model) {
		t.Models = append(t.Models, advice.Model)
	}
	return changes
}

// history tells the advisor what has been tried on a recipe.
func history(m store.Memory) []string {
	var lines []string
	if m.Win != nil {
		lines = append(lines, fmt.Sprintf("%s: gained %.1f%%", m.Win.Change, 100*m.Win.Gain))
	}
	for _, loss := range m.Losses {
		if !loss.Change.Empty() && !loss.Reason.Passing() {
			lines = append(lines, fmt.Sprintf("%s: %s", loss.Change, loss.Reason))
		}
	}
	return lines
}
