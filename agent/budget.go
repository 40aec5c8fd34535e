package agent

import (
	"fmt"
	"slices"

	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// headroom is reserved on top of an estimate, since a job that outgrows what
// the night has left is stopped and its round is lost.
const headroom = 1.1

// firstHeadroom takes its place until a recipe has run here, since official
// latencies say nothing of how long this cluster takes to load a model.
const firstHeadroom = 1.5

func (a *Agent) nightBudget() store.Spend {
	return store.Spend{GPUHours: a.p.Config.Budget.GPUHours, Measurements: a.p.Config.Budget.Measurements}
}

func costsOf(s *store.Subject) tuner.Costs {
	return tuner.Costs{Recipe: s.Recipe, Official: s.Official, Timing: s.Timing}
}

// allowance returns what the attempt's cap leaves for further jobs.
func (a *Agent) allowance(t *task) policies.GPUHours {
	left := a.p.Config.Budget.AttemptGPUHours - t.Cost
	for _, j := range t.jobs {
		if j.Open() {
			left -= j.Reserved
		}
	}
	if t.Kind.Proposes() && a.sweepLabel() != "" {
		left -= sweepCost(t).GPUHours
	}
	return max(left, 0)
}

// withinCap reports whether the allowance pays for a job.
func (a *Agent) withinCap(t *task, s *store.Subject, j *store.Job) bool {
	left := a.allowance(t)
	return left > 0 && price(t, s, j).GPUHours <= left
}

// share returns one recipe's part of the allowance, by the cost of its rounds.
func (a *Agent) share(t *task, key tuner.Key) policies.GPUHours {
	var own, all policies.GPUHours
	for _, o := range t.Latest().Outcomes {
		if o.Settled() {
			continue
		}
		cost := costsOf(t.Subject(o.Key)).Launch(o.Points, false).GPUHours
		all += cost
		if o.Key == key {
			own = cost
		}
	}
	if all == 0 {
		return a.allowance(t)
	}
	return a.allowance(t) * own / all
}

// price estimates a job. The GPU time is zero where it would be a guess.
func price(t *task, s *store.Subject, j *store.Job) tuner.Cost {
	costs := costsOf(s)
	var cost tuner.Cost
	for _, l := range j.Launches {
		cost = cost.Plus(costs.Launch(l.Points, l.Eval))
	}
	if !costs.Known() {
		cost.GPUHours, cost.Time = 0, 0
	}
	// A like job that was stopped short sets a floor that the history does not show.
	for _, earlier := range slices.Backward(t.jobs) {
		if earlier.Recipe.Key == s.Recipe.Key {
			if earlier.Stopping && earlier.Purpose == j.Purpose && earlier.Planned() == j.Planned() {
				cost.GPUHours = max(cost.GPUHours, earlier.Status.Cost*headroom)
			}
			break
		}
	}
	return cost
}

// reservation is a job's price with its headroom.
func reservation(s *store.Subject, price tuner.Cost) store.Spend {
	spend := spendOf(price)
	if len(s.Timing.Points) == 0 {
		spend.GPUHours *= firstHeadroom
	} else {
		spend.GPUHours *= headroom
	}
	return spend
}

func spendOf(c tuner.Cost) store.Spend {
	return store.Spend{GPUHours: c.GPUHours, Measurements: c.Measurements}
}

// starve has the attempt wait for a night that can pay.
func (t *task) starve(format string, args ...any) {
	t.wait("Waiting for budget: "+format, args...)
	t.Starved = true
}

// affordable reports whether the night can pay, and otherwise has the attempt wait.
func (a *Agent) affordable(t *task, night *store.Night, need store.Spend) bool {
	if night.Left().Covers(need) {
		return true
	}
	what := fmt.Sprintf("the next job needs %d measurements", need.Measurements)
	if need.Measurements <= night.Left().Measurements {
		what = "the next job needs about " + report.GPUHours(need.GPUHours)
	}
	switch {
	case night.Budget.Covers(need):
		t.starve("%s, so it goes on next night", what)
	case a.now().Sub(t.Moved) > a.p.Config.PullRequest.DraftExpiry:
		t.close(store.ReasonBudgetExhausted, "No night could pay: %s.", what)
	default:
		t.starve("%s, more than a whole night has; raise the budget or cancel", what)
	}
	return false
}

func reserve(t *task, night store.NightID, amount store.Spend) {
	t.also(func(tx *store.Tx) {
		changeNight(tx, night, func(n *store.Night) { n.Reserved = n.Reserved.Plus(amount) })
	})
}

// charge turns a reservation into spending, in the night that granted it.
func charge(t *task, night store.NightID, reserved, spent store.Spend) {
	t.Cost += spent.GPUHours
	t.Measurements += spent.Measurements
	t.also(func(tx *store.Tx) {
		changeNight(tx, night, func(n *store.Night) { n.Reserved, n.Spent = n.Reserved.Minus(reserved), n.Spent.Plus(spent) })
	})
}

// extend grows the reservation of a job that has used it up, or stops the job
// if neither the night nor the attempt has more.
func (a *Agent) extend(t *task, j *store.Job) error {
	over := j.Status.Cost - j.Reserved
	if over <= 0 || j.Stopping {
		return nil
	}
	spare := a.allowance(t)
	err := a.store.View(func(tx *store.Tx) error {
		if night := tx.Night(j.Night); night != nil {
			spare = min(spare, night.Left().GPUHours)
		}
		return nil
	})
	if err != nil {
		return err
	}
	t.changeJob(j)
	if spare <= over {
		j.Stopping = true
		t.log("Stopping job %d: it has used the %s that the budget could give it", j.Seq, report.GPUHours(j.Reserved+spare))
		return nil
	}
	more := min(over+j.Status.Cost/2, spare)
	j.Reserved += more
	reserve(t, j.Night, store.Spend{GPUHours: more})
	return nil
}
