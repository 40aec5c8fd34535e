package attempt

import (
	"fmt"
	"slices"

	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/cost"
)

// Headroom is reserved on top of an estimate, since a job that outgrows what
// the night has left is stopped and its round is lost.
const Headroom = 1.1

// firstHeadroom takes its place until a recipe has run here, since official
// latencies say nothing of how long this cluster takes to load a model.
const firstHeadroom = 1.5

func costsOf(s *store.Subject) cost.Model {
	return cost.Model{Recipe: s.Recipe, Official: s.Official, Timing: s.Timing}
}

// Urgent reports whether a person asked for the attempt, and it need not wait for the schedule.
func (a *Attempt) Urgent() bool { return a.By != "" && a.Night == 0 || a.Owed }

// Funded reports whether the attempt may draw on the night under way, and enrols it there. If not, it waits.
func (a *Attempt) Funded() bool {
	night := a.World.Night
	switch {
	case a.World.Paused:
		a.Owed = a.By != "" && !a.Starved
		a.Wait("Waiting: Nightjar is paused")
		return false
	case night == nil && a.Urgent():
		a.WantsNight = true
		a.Idle = true
		return false
	case night == nil, night.Trigger == store.ByRequest && a.Night != night.ID && !a.Urgent():
		if a.Idle = true; !a.Starved {
			a.Wait("Waiting for the next night")
		}
		return false
	}
	a.Owed = false
	if a.Night != night.ID {
		a.Night = night.ID
		a.changeNight(night.ID, func(n *store.Night) { n.Attempts = append(n.Attempts, a.ID) })
	}
	return true
}

func (a *Attempt) changeNight(id store.NightID, change func(*store.Night)) {
	a.Also(func(tx *store.Tx) { tx.ChangeNight(id, change) })
}

// Allowance returns what the attempt's cap leaves for further jobs.
func (a *Attempt) Allowance() policies.GPUHours {
	left := a.World.Config.Budget.AttemptGPUHours - a.Cost
	for _, j := range a.Jobs {
		if j.Open() {
			left -= j.Reserved
		}
	}
	if a.Swept && a.Kind.Proposes() {
		left -= a.SweepCost().GPUHours
	}
	return max(left, 0)
}

// SweepCost estimates the repository's own sweep of the attempt's recipes.
func (a *Attempt) SweepCost() store.Spend {
	var cost cost.Estimate
	for i := range a.Subjects {
		s := &a.Subjects[i]
		cost = cost.Plus(costsOf(s).Launch(s.Recipe.Points, s.Recipe.Eval))
	}
	return store.SpendOf(cost)
}

// withinCap reports whether the allowance pays for a job.
func (a *Attempt) withinCap(run Run) bool {
	left := a.Allowance()
	return left > 0 && a.Price(run).GPUHours <= left
}

// share returns one recipe's part of the allowance, by the cost of its rounds.
func (a *Attempt) share(key tuner.Key) policies.GPUHours {
	var own, all policies.GPUHours
	for _, t := range a.Latest().Trials {
		if t.Settled() {
			continue
		}
		cost := costsOf(a.Subject(t.Key)).Launch(t.Control.Points, false).GPUHours
		all += cost
		if t.Key == key {
			own = cost
		}
	}
	if all == 0 {
		return a.Allowance()
	}
	return a.Allowance() * own / all
}

// Price estimates a job. The GPU time is zero where it would be a guess.
func (a *Attempt) Price(run Run) cost.Estimate {
	costs := costsOf(run.Subject)
	var price cost.Estimate
	for _, l := range run.Job.Launches {
		price = price.Plus(costs.Of(l))
	}
	if !costs.Known() {
		price = cost.Estimate{Measurements: price.Measurements}
	}
	// A like job that was stopped short sets a floor that the history does not show.
	for _, earlier := range slices.Backward(a.Jobs) {
		if earlier.Recipe.Key == run.Subject.Recipe.Key {
			if earlier.Stopping && earlier.Purpose == run.Job.Purpose && earlier.Planned() == run.Job.Planned() {
				price.GPUHours = max(price.GPUHours, earlier.Status.Cost*Headroom)
			}
			break
		}
	}
	return price
}

// reservation is a job's price with its headroom.
func (a *Attempt) reservation(run Run) store.Spend {
	spend := store.SpendOf(a.Price(run))
	if !run.Subject.Timing.Timed() {
		spend.GPUHours *= firstHeadroom
	} else {
		spend.GPUHours *= Headroom
	}
	return spend
}

// Starve has the attempt wait for a night that can pay.
func (a *Attempt) Starve(format string, args ...any) {
	a.Wait("Waiting for budget: "+format, args...)
	a.Starved = true
}

// Affords reports whether the night that funds the attempt can pay. If not, the attempt waits.
func (a *Attempt) Affords(need store.Spend) bool {
	night := a.World.Night
	if night.Left().Covers(need) {
		return true
	}
	what := fmt.Sprintf("the next job needs %d measurements", need.Measurements)
	if need.Measurements <= night.Left().Measurements {
		what = "the next job needs about " + report.GPUHours(need.GPUHours)
	}
	switch {
	case store.NightlyBudget(a.World.Config.Budget).Covers(need):
		a.Starve("%s, so it goes on next night", what)
	case a.Overdue():
		a.Close(store.ReasonBudgetExhausted, "No night could pay: %s.", what)
	default:
		a.Starve("%s, more than a whole night has; raise the budget or cancel", what)
	}
	return false
}

// Reserve sets some of a night's budget aside.
func (a *Attempt) Reserve(night store.NightID, amount store.Spend) {
	a.changeNight(night, func(n *store.Night) { n.Reserved = n.Reserved.Plus(amount) })
}

// Charge turns a reservation into spending, in the night that granted it.
func (a *Attempt) Charge(night store.NightID, reserved, spent store.Spend) {
	a.Cost += spent.GPUHours
	a.Measurements += spent.Measurements
	a.changeNight(night, func(n *store.Night) {
		n.Reserved = n.Reserved.Minus(reserved)
		n.Spent = n.Spent.Plus(spent)
	})
}

// Extend grows the reservation of a job that has used it up, or stops the job
// if neither the attempt nor the night that granted it has more.
func (a *Attempt) Extend(j *store.Job, granted *store.Night) {
	over := j.Status.Due() - j.Reserved
	spare := a.Allowance()
	if granted != nil {
		spare = min(spare, granted.Left().GPUHours)
	}
	a.ChangeJob(j)
	if spare < over {
		j.Stopping = true
		a.Log("Stopping job %d: it needs more than the %s that the budget could give it", j.Seq, report.GPUHours(j.Reserved+spare))
		return
	}
	more := min(over+j.Status.Cost/2, spare)
	j.Reserved += more
	a.Reserve(j.Night, store.Spend{GPUHours: more})
}
