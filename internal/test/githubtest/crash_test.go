package githubtest_test

import (
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/test/githubtest"
	"nightjar/internal/test/storetest"
	"nightjar/store"
)

var singly = flag.Bool("singly", false, "also tell each story once for each write and fault, with that one fault alone")

var faults = map[string]githubtest.Fault{"crash before": githubtest.CrashBefore, "crash after": githubtest.CrashAfter, "lost reply": githubtest.LoseReply}

// telling is what came of a story.
type telling struct {
	writes   []string // the kinds of write, in order
	struck   map[string]int
	outcomes []string // what must not depend on faults
}

var particular = regexp.MustCompile(`/\d+|nightjar/run/.*|nightjar/.*`)

// kind leaves out of a write's target what differs between tellings.
func kind(w githubtest.Write) string {
	return particular.ReplaceAllStringFunc(w.Target, func(s string) string { return s[:strings.LastIndex(s, "/")] })
}

func tell(t *testing.T, story func(world), strike func(githubtest.Write) githubtest.Fault) telling {
	t.Helper()
	w, told := newWorld(t, files()), telling{struck: map[string]int{}}
	w.Strike = func(write githubtest.Write) githubtest.Fault {
		told.writes = append(told.writes, kind(write))
		fault := strike(write)
		if fault != githubtest.Unharmed {
			told.struck[kind(write)]++
		}
		return fault
	}
	story(w)
	w.Audit()
	told.outcomes = []string{fmt.Sprint(w.count("dispatch"), " dispatches"), fmt.Sprint(w.count("comment"), " comments"), fmt.Sprint(w.count("label"), " labels")}
	w.View(func(tx *store.Tx) {
		for s := range tx.Summaries() {
			told.outcomes = append(told.outcomes, fmt.Sprintf("attempt %s: %s, %s, gain %.6f, %d rounds, %d measurements", s.ID, s.State, s.Verdict, s.Gain.Value, s.Rounds, s.Measurements))
		}
	})
	return told
}

// everyWrite strikes each write, and spares only its repetition.
func everyWrite(fault githubtest.Fault) func(githubtest.Write) githubtest.Fault {
	struck := map[githubtest.Write]bool{}
	return func(w githubtest.Write) githubtest.Fault {
		if fault == githubtest.LoseReply && w.Target == githubtest.Commit {
			return githubtest.Unharmed // a store that always fails is another story
		}
		if fault == githubtest.CrashBefore {
			w.Content = "" // a write that never happened may be worded anew
		}
		if struck[w] {
			struck[w] = fault != githubtest.CrashBefore
			return githubtest.Unharmed
		}
		struck[w] = true
		return fault
	}
}

func (told telling) endsLike(t *testing.T, calm telling) {
	t.Helper()
	if !slices.Equal(told.outcomes, calm.outcomes) {
		t.Errorf("with faults: %q\nwithout: %q", told.outcomes, calm.outcomes)
	}
}

// Each story is told without faults, and then with one at every single write.
func TestStoriesSurviveAFaultAtEveryWrite(t *testing.T) {
	t.Parallel()
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			calm := tell(t, story, func(githubtest.Write) githubtest.Fault { return githubtest.Unharmed })
			for name, fault := range faults {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					told := tell(t, story, everyWrite(fault))
					told.endsLike(t, calm)
					faults := 0
					for n := range maps.Values(told.struck) {
						faults += n
					}
					t.Logf("%d faults; without any, the story has %d writes", faults, len(calm.writes))
					for _, kind := range calm.writes {
						if told.struck[kind] == 0 && (fault != githubtest.LoseReply || kind != githubtest.Commit) {
							t.Fatalf("no %q was struck", kind)
						}
					}
				})
				if *singly {
					t.Run(name+" singly", func(t *testing.T) { strikeSingly(t, story, fault, calm) })
				}
			}
		})
	}
}

func strikeSingly(t *testing.T, story func(world), fault githubtest.Fault, calm telling) {
	for i, kind := range calm.writes {
		t.Run(fmt.Sprint(i, " ", kind), func(t *testing.T) {
			t.Parallel()
			n := -1
			told := tell(t, story, func(githubtest.Write) githubtest.Fault {
				if n++; n == i {
					return fault
				}
				return githubtest.Unharmed
			})
			if len(told.struck) == 0 {
				t.Error("the story ended before this write")
			}
			told.endsLike(t, calm)
		})
	}
}

// The daemon is killed after every write to its store, and comes back to that store in the first format.
func TestStoriesResumeFromVersionOneAtEveryState(t *testing.T) {
	t.Parallel()
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, files())
			states, migrated := map[store.State]bool{}, map[string]bool{}
			w.Strike = func(write githubtest.Write) githubtest.Fault {
				if write.Target != githubtest.Commit {
					return githubtest.Unharmed
				}
				return githubtest.CrashAfter
			}
			w.AfterCrash = func() {
				var stands []string
				w.View(func(tx *store.Tx) {
					for _, a := range tx.LiveAttempts() {
						states[a.State] = true
						stands = append(stands, standing(a))
					}
				})
				// Version 1 has fewer states, so one migration at each lets the story go on.
				if key := fmt.Sprint(stands); !migrated[key] {
					migrated[key] = true
					w.Restart()
					storetest.Downgrade(t, filepath.Join(w.State, "nightjar.db"))
				}
			}
			story(w)
			w.Audit()
			for _, state := range []store.State{store.Proposed, store.Preflight, store.Baseline, store.Measuring, store.Judged} {
				if !states[state] {
					t.Errorf("the store was never migrated while the attempt was %s", state)
				}
			}
		})
	}
}

// standing spells every state that an attempt, its ending, its pull request and its sweep are in.
func standing(a *store.Attempt) string {
	text := fmt.Sprint(a.ID, a.State, a.Measurements)
	if a.Ending != nil {
		text += string(a.Ending.Stage)
	}
	if p := a.Pull; p != nil {
		text += fmt.Sprint(p.Stage, p.Asked, p.Number, p.Head == p.Pushed)
		if s := p.Sweep; s != nil {
			text += fmt.Sprint(s.State, s.Labelling, s.Reuse)
		}
	}
	return text
}
