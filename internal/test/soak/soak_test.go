package soak

import (
	"flag"
	"testing"
	"time"

	"nightjar/internal/test/fakegithub"
	"nightjar/store"
)

const day = 24 * time.Hour

var (
	nights  = flag.Int("nights", 5, "how many nights the soak runs")
	faults  = flag.Int("faults", 3, "how many kinds of fault strike each night, at most 3")
	recipes = flag.Int("recipes", 6, "how many recipes its repository has")
	disk    = flag.String("disk", "", "a small file system for the state, which is then really filled; without one, only the store's writes fail")
	seed    = flag.Uint64("seed", 1, "what picks its truths, faults and people's whims")
)

func TestSoak(t *testing.T) {
	w := newWorld(t, *recipes, *seed)
	var most footprint
	got := tally{counted: map[store.ID]bool{}, endings: map[string]int{}}
	for night := range *nights {
		midnight := fakegithub.Start.Add(time.Duration(night) * day)
		if night%8 == 5 {
			w.release()
		}
		switch night - *nights*2/3 {
		case 0:
			w.mu.Lock()
			w.shift = 1.4
			w.mu.Unlock()
		case 5:
			clear(w.published) // everything is measured anew
			w.publish()
		}

		var struck []trouble
		for range *faults {
			struck = append(struck, w.brew())
		}
		w.runUntil(midnight.Add(12 * time.Hour))
		w.workday()
		w.runUntil(midnight.Add(day - 30*time.Minute))
		w.check()
		last := night == *nights-1
		w.count(&got, last)
		f := w.footprint(night%10 == 9 || last)
		if most = most.max(f); most.max(bounds) != bounds {
			t.Errorf("the daemon has grown to %s", f)
		}
		if t.Failed() {
			t.Fatalf("after night %d, which had %q", night+1, struck)
		}
		if night%10 == 9 {
			t.Logf("night %d: %s", night+1, f)
		}
	}
	t.Logf("at most: %s", most)
	t.Logf("simulated: %d attempts, %.0f GPU-hours, %d crashes; put up for review: %d true wins, %d harmless bumps, %d false wins, %d regressions",
		len(got.counted), got.gpuHours, w.Crashes, got.trueWins, got.harmless, got.falseWins, got.regressions)
	t.Logf("by the cluster's own count: %.0f GPU-hours in dispatched runs, and %.0f in sweeps of Nightjar's branches", w.held(dispatched), w.held(swept))
	t.Logf("attempts by how they stand: %v", got.endings)
	// The judge allows itself about one error in a hundred.
	if got.trueWins+got.harmless == 0 || got.falseWins+got.regressions > 1+len(got.counted)/50 {
		t.Error("the nights did not earn their keep")
	}
}
