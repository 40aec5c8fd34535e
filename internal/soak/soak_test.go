//go:build !race

package soak

import (
	"flag"
	"testing"
	"time"

	"nightjar/internal/fakegithub"
)

const day = 24 * time.Hour

var (
	nights  = flag.Int("nights", 3, "how many nights the soak runs")
	faults  = flag.Int("faults", 3, "how many kinds of fault strike each night, at most 3")
	recipes = flag.Int("recipes", 10, "how many recipes its repository has")
	disk    = flag.String("disk", "", "a small file system for the state, which is then really filled; without one, only the store's writes fail")
	seed    = flag.Uint64("seed", 1, "what picks its truths, faults and people's whims")
)

func TestSoak(t *testing.T) {
	w := newWorld(t, *recipes, *seed)
	var most footprint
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
		if w.check(); t.Failed() {
			t.Fatalf("after night %d, which had %q", night+1, struck)
		}

		if night%10 == 9 || night == *nights-1 {
			f := w.footprint()
			t.Logf("night %d: %d goroutines, %.1f MiB of heap, %.1f MiB on disk", night+1, f.goroutines, f.heapMiB, f.diskMiB)
			most = footprint{max(most.goroutines, f.goroutines), max(most.heapMiB, f.heapMiB), max(most.diskMiB, f.diskMiB)}
		}
	}
	// The store keeps a year of attempts, so the disk's bound grows with the nights.
	if most.goroutines > 20 || most.heapMiB > 32 || most.diskMiB > 16+0.5*float64(*nights) {
		t.Errorf("the daemon grew to %+v", most)
	}
	got := w.tally()
	t.Logf("simulated: %d attempts, %.0f GPU-hours, %d crashes; put up for review: %d true wins, %d harmless bumps, %d false wins, %d regressions",
		got.attempts, got.gpuHours, w.Crashes, got.trueWins, got.harmless, got.falseWins, got.regressions)
	t.Logf("by the cluster's own count: %.0f GPU-hours in dispatched runs, and %.0f in sweeps of Nightjar's branches", w.held(dispatched), w.held(swept))
	t.Logf("attempts by how they stand: %v", got.endings)
	// The judge allows itself about one error in a hundred.
	if got.trueWins+got.harmless == 0 || got.falseWins+got.regressions > 1+got.attempts/50 {
		t.Error("the nights did not earn their keep")
	}
}
