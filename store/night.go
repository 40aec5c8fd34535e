package store

import (
	"iter"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/cost"
)

// NightID numbers a night within its store.
type NightID int

// Trigger says what began a night.
type Trigger string

// The triggers.
const (
	BySchedule Trigger = "schedule"
	ByRun      Trigger = "run"
	ByRequest  Trigger = "request" // a retry or a check; it funds only attempts that people asked for
)

// Night is one pass that admits attempts and grants them budget.
type Night struct {
	ID       NightID   `json:"id"`
	Trigger  Trigger   `json:"trigger"`
	Started  time.Time `json:"started"`
	Deadline time.Time `json:"deadline"`
	Ended    time.Time `json:"ended,omitzero"`

	Proposes bool        `json:"proposes,omitempty"` // whether it makes attempts of its own
	Keys     []tuner.Key `json:"keys,omitempty"`     // limits its proposals
	Attempts []ID        `json:"attempts,omitempty"`
	Proposed []string    `json:"proposed,omitempty"` // so that nothing is proposed twice in one night
	Notes    []string    `json:"notes,omitempty"`    // what it left out, and why

	// Shared marks a night that a retry, a check, the dashboard or the API began.
	// All such between two scheduled nights have one night's budget among them.
	Shared   bool  `json:"shared,omitempty"`
	Budget   Spend `json:"budget"`
	Spent    Spend `json:"spent"`
	Reserved Spend `json:"reserved"` // for jobs that have not ended
	Tokens   int   `json:"tokens,omitempty"`
}

// Spend is an amount of the two things that a night has to give.
type Spend struct {
	GPUHours     policies.GPUHours `json:"gpu_hours"`
	Measurements int               `json:"measurements"`
}

// SpendOf returns what a cost takes from a night.
func SpendOf(c cost.Estimate) Spend { return Spend{c.GPUHours, c.Measurements} }

// NightlyBudget returns what the settings give each night.
func NightlyBudget(b policies.Budget) Spend { return Spend{b.GPUHours, b.Measurements} }

// Plus returns the sum.
func (s Spend) Plus(o Spend) Spend {
	return Spend{s.GPUHours + o.GPUHours, s.Measurements + o.Measurements}
}

// Minus returns the difference, and never less than nothing.
func (s Spend) Minus(o Spend) Spend {
	return Spend{max(s.GPUHours-o.GPUHours, 0), max(s.Measurements-o.Measurements, 0)}
}

// Covers reports whether s is enough for o.
func (s Spend) Covers(o Spend) bool {
	return s.GPUHours > 0 && s.GPUHours >= o.GPUHours && s.Measurements >= o.Measurements
}

// Left returns what is neither spent nor reserved.
func (n *Night) Left() Spend { return n.Budget.Minus(n.Spent).Minus(n.Reserved) }

// Night returns a night, or nil.
func (tx *Tx) Night(id NightID) *Night {
	n, _ := get[*Night](tx, nightsBucket, number(id))
	return n
}

// Nights walks every night, newest first.
func (tx *Tx) Nights() iter.Seq[*Night] {
	return values[*Night](tx, nightsBucket, nil, descending, 0)
}

// SharedSince returns what shared nights have taken since the last scheduled one, or since a time if that is later.
func (tx *Tx) SharedSince(t time.Time) (taken Spend) {
	for n := range tx.Nights() {
		if n.Trigger == BySchedule || n.Started.Before(t) {
			break
		}
		if n.Shared {
			taken = taken.Plus(n.Spent).Plus(n.Reserved)
		}
	}
	return taken
}

// PutNight saves a night, and gives a new one its ID.
func (tx *Tx) PutNight(n *Night) {
	if n.ID == 0 {
		n.ID = NightID(tx.next(nightsBucket))
	}
	put(tx, nightsBucket, number(n.ID), n)
}

// ChangeNight changes a night, unless it has been deleted.
func (tx *Tx) ChangeNight(id NightID, change func(*Night)) {
	if n := tx.Night(id); n != nil {
		change(n)
		tx.PutNight(n)
	}
}

// DeleteNight forgets a night.
func (tx *Tx) DeleteNight(id NightID) { tx.delete(nightsBucket, number(id)) }

// Control is the daemon's own state.
type Control struct {
	Paused bool    `json:"paused,omitempty"`
	Night  NightID `json:"night,omitempty"` // the one under way
	// Scheduled is the time up to which the schedule has been served.
	Scheduled time.Time `json:"scheduled,omitzero"`
	// Heard is the time up to which comments have been read.
	Heard time.Time `json:"heard,omitzero"`
	// Drifts has an entry for each pool whose latest checked control had drifted.
	Drifts []Drift `json:"drifts,omitempty"`
}

var controlKey = []byte("control")

// Control returns the daemon's state.
func (tx *Tx) Control() Control {
	c, _ := get[Control](tx, metaBucket, controlKey)
	return c
}

// PutControl saves the daemon's state.
func (tx *Tx) PutControl(c Control) { put(tx, metaBucket, controlKey, c) }
