package results_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/results"
	"nightjar/policies"
	"nightjar/tuner"
)

// layoutRow is a point of a curve. Its speed is each user's, so its throughput per GPU follows from its load.
type layoutRow struct {
	gpus, conc, requestsPerUser int
	speed                       float64
}

func compareLayouts(t *testing.T, control, candidate []layoutRow) results.Comparison {
	t.Helper()
	var files [2][]string
	for round := range 4 {
		for arm, rows := range [][]layoutRow{control, candidate} {
			text := "isl,osl,tp,conc,completed,output_throughput,median_tpot_ms\n"
			for _, r := range rows {
				speed := r.speed * (1 + 0.002*float64((round+2*arm)%4) + 0.0011*float64(arm))
				text += fmt.Sprintf("1024,1024,%d,%d,%d,%f,%f\n", r.gpus, r.conc, r.conc*r.requestsPerUser, speed*float64(r.conc), 1000/speed)
			}
			name := filepath.Join(t.TempDir(), "results.csv")
			if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			files[arm] = append(files[arm], name)
		}
	}
	c, err := results.Compare(files[0], files[1], tuner.MustGain, policies.Default())
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestCompare_PairsByUsersPerGPU(t *testing.T) {
	control := []layoutRow{{8, 16, 10, 80}, {8, 64, 10, 40}}
	for name, c := range map[string]struct {
		candidate []layoutRow
		want      tuner.Verdict
		says      string
	}{
		"better":    {[]layoutRow{{4, 8, 10, 88}, {4, 32, 10, 44}}, tuner.Improved, "1k1k/tp8/c64 → 1k1k/tp4/c32"},
		"wider":     {[]layoutRow{{4, 8, 10, 80}, {4, 32, 10, 40}, {4, 64, 10, 30}}, tuner.Equivalent, "c64, on the frontier"},
		"dominated": {[]layoutRow{{4, 8, 10, 88}, {4, 16, 10, 30}, {4, 32, 10, 44}}, tuner.Improved, "c16, behind the frontier"},
		"shorter":   {[]layoutRow{{4, 32, 10, 44}}, tuner.Inconclusive, "users per GPU of 1k1k/tp8/c16"},
		"less work": {[]layoutRow{{4, 8, 10, 88}, {4, 32, 8, 44}}, tuner.Inconclusive, "fewer requests"},
		"crossing":  {[]layoutRow{{4, 8, 10, 60}, {4, 32, 10, 50}}, tuner.Mixed, "wins at 1k1k/tp8/c64, and the control at 1k1k/tp8/c16"},
	} {
		got := compareLayouts(t, control, c.candidate)
		var text strings.Builder
		got.WriteText(&text)
		if got.Verdict != c.want || !strings.Contains(text.String(), c.says) {
			t.Errorf("%s: %s", name, &text)
		}
		if slices.ContainsFunc(got.Added, func(id tuner.PointID) bool { return slices.Contains(got.Missing, id) }) {
			t.Errorf("%s: %v are added, and %v missing", name, got.Added, got.Missing)
		}
	}
}
