package knobs

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Speculation is one knob, named after the depth of the draft. At the depth 0 it is off.

const (
	noDraft = "0"
	// Guesses at the gain of drafting at all, and of a better depth.
	draftPromise policies.Fraction = 0.2
	depthPromise policies.Fraction = 0.04
)

// speculationKnob offers other depths, and where the points do not state it, to turn speculation on or off.
// Only real prompts or a benchmark's chat template can judge that, and an eval must check the answers.
func (s setup) speculationKnob(peers []tuner.Recipe) Knob {
	d := s.catalogue().Drafting
	labelled := !slices.ContainsFunc(s.Points, func(p tuner.Point) bool { return p.Speculation == "" })
	if d == nil || !s.Eval || s.randomPrompts() && (!s.Benchmark || !labelled) {
		return Knob{}
	}
	knob := Knob{
		Name: s.spelling(d.Depth), Promise: depthPromise,
		Why:     "drafts several tokens a step, which pays at low load and costs at high load",
		Caution: "its gain depends on how often drafts are accepted, and so on the prompts",
	}
	stated := s.Benchmark && !s.Resizable // by each row, so that a twin recipe differs in it
	var on tuner.Change
	switch drafting := s.draftingPoints(); {
	case drafting == len(s.Points):
		knob.Current = s.current(d.Depth, "")
		if !stated {
			s.addOption(&knob, noDraft, s.withoutDraft())
		}
		// A recipe with a depth for each point has been tuned further than this would.
		if _, chain := s.validity(engines.Knob{Needs: d.Chain}); !chain || len(s.values(d.Depth)) > 1 {
			return knob
		}
	case drafting > 0 || stated:
		return Knob{}
	default:
		if on = s.draft(peers); on.Empty() {
			return Knob{}
		}
		knob.Current, knob.Promise = noDraft, draftPromise
		for _, entry := range s.catalogue().Knobs {
			barred := func(n engines.Need) bool { return n.Speculation != nil && !*n.Speculation }
			if len(entry.Needs) > 0 && barred(entry.Needs[0]) {
				knob.Conflicts = append(knob.Conflicts, s.spelling(entry.Name))
			}
		}
	}
	for _, depth := range d.Depths {
		c := on.With(Assignment{knob.Name, strconv.Itoa(depth)}.Change())
		if d.Verified != "" {
			c = c.With(Assignment{s.spelling(d.Verified), strconv.Itoa(depth + 1)}.Change())
		}
		if !SameValue(knob.Current, strconv.Itoa(depth)) {
			s.addOption(&knob, strconv.Itoa(depth), c)
		}
	}
	return knob
}

func (s setup) addOption(knob *Knob, value string, c tuner.Change) {
	if kept, err := Keep(s.Recipe, tuner.Change{}, c, s.known); err == nil {
		knob.Options = append(knob.Options, Option{value, kept})
	}
}

// draftsAt reports whether the server drafts tokens at a point.
func (s setup) draftsAt(i int) bool {
	d := s.catalogue().Drafting
	return d != nil && slices.ContainsFunc(d.Switches, func(name engines.Setting) bool {
		a, _ := s.held(i, name)
		return a.Value != "" && a.Value != tuner.Off && !SameValue(a.Value, "none")
	})
}

func (s setup) draftingPoints() (n int) {
	for i := range s.Points {
		if s.draftsAt(i) {
			n++
		}
	}
	return n
}

// draftSettings lists the flags in force that describe the draft.
func (s setup) draftSettings() []Assignment {
	return slices.DeleteFunc(s.inForce(), func(a Assignment) bool { return !s.describesDraft(a.Name) })
}

func (s setup) describesDraft(name engines.Setting) bool {
	d := s.catalogue().Drafting
	return d != nil && engines.MatchesWord(d.Settings, string(s.identity(name)))
}

func (s setup) withoutDraft() (c tuner.Change) {
	for _, a := range s.draftSettings() {
		c = c.With(Removal(a.Name))
	}
	return c
}

// draft returns the change that turns speculation on: as a sibling with the same model has it, or else with
// the model's own head. It is empty if there is no draft to use.
func (s setup) draft(peers []tuner.Recipe) (c tuner.Change) {
	same := func(r tuner.Recipe) bool {
		return r.Engine == s.Engine && s.Model != "" && strings.EqualFold(r.Model, s.Model)
	}
	peers = slices.DeleteFunc(slices.Clone(peers), func(r tuner.Recipe) bool { return !same(r) })
	slices.SortFunc(peers, func(a, b tuner.Recipe) int {
		return cmp.Or(cmp.Compare(kinship(s.Recipe, b), kinship(s.Recipe, a)), cmp.Compare(a.Key, b.Key))
	})
	for _, peer := range peers {
		if c = newSetup(peer, tuner.Change{}, s.known).lend(s); !c.Empty() {
			return c
		}
	}
	d := s.catalogue().Drafting
	if when, has := s.validity(engines.Knob{Needs: d.HasHead}); has && len(when) == 0 && len(d.HasHead) > 0 {
		for _, name := range slices.Sorted(maps.Keys(d.Head)) {
			c = c.With(Assignment{s.spelling(name), d.Head[name]}.Change())
		}
	}
	return c
}

// lend returns the recipe's draft for another to use, if it is one chain at every point, and honest.
func (s setup) lend(to setup) (c tuner.Change) {
	_, chain := s.validity(engines.Knob{Needs: s.catalogue().Drafting.Chain})
	if !chain || s.draftingPoints() < len(s.Points) {
		return c
	}
	for _, a := range s.draftSettings() {
		_, games := s.marks(engines.Forbidden, a)
		_, lossy := s.lossy(a)
		depth := s.identity(a.Name) == s.identity(s.catalogue().Drafting.Depth)
		if games || lossy || strings.Contains(a.Value, "$") || len(s.values(a.Name)) > 1 && !depth {
			return tuner.Change{}
		}
		c = c.With(Assignment{to.spelling(a.Name), a.Value}.Change())
	}
	return c
}
