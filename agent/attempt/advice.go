package attempt

import (
	"fmt"

	"nightjar/agent/seam"
	"nightjar/internal/list"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// Advised takes the answer to a Consult, which is empty where no advisor could be asked.
// Of its changes only those count that Nightjar could have proposed itself.
func (a *Attempt) Advised(q seam.Question, advice seam.Advice) {
	changes := list.Filter(advice.Changes, func(c tuner.Change) bool {
		err := knobs.Admit(q.Recipe, c, a.World.Knowledge)
		if err != nil {
			a.Log("Left out the advisor's %s: %v", c, err)
		}
		return err == nil && !c.Empty() && c.Image == ""
	})
	if len(changes) > 0 {
		a.Models = list.AppendNew(a.Models, advice.Model)
	}
	if q.Failure != nil {
		a.lastRepairs(changes)
	} else {
		searching{}.advised(a, changes)
	}
}

// history tells the advisor what has been tried on a recipe.
func history(m store.Memory) []string {
	var lines []string
	if m.Win != nil {
		lines = append(lines, fmt.Sprintf("%s: gained %.1f%%", m.Win.Change, 100*m.Win.Gain))
	}
	for _, loss := range m.Losses {
		if !loss.Change.Empty() && !loss.Reason.Transient() {
			lines = append(lines, fmt.Sprintf("%s: %s", loss.Change, loss.Reason))
		}
	}
	return lines
}
