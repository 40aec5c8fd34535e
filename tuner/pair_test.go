package tuner_test

import (
	"fmt"
	"strings"
	"testing"

	"nightjar/tuner"
)

func on(gpus, conc int) tuner.Point {
	return tuner.Point{ISL: 1024, OSL: 1024, Conc: conc, Workers: tuner.Workers{TP: gpus}}
}

func spell(p tuner.Pairing) string {
	var words []string
	for _, pair := range p.Pairs {
		words = append(words, fmt.Sprintf("%s=%s", pair.Control.ID(), pair.Candidate.ID()))
	}
	for _, point := range p.Added {
		words = append(words, "+"+string(point.ID()))
	}
	for _, point := range p.Lost {
		words = append(words, "-"+string(point.ID()))
	}
	return strings.ReplaceAll(strings.Join(words, " "), "1k1k/", "")
}

func TestPairPoints(t *testing.T) {
	type points = []tuner.Point
	split, long, drafted, open, halved := on(4, 64), on(4, 32), on(8, 64), on(8, 0), on(4, 0)
	split.Decode.TP, long.ISL, drafted.Speculation, open.Rate, halved.Rate = 4, 8192, "mtp", 3, 1.5
	for want, arms := range map[string][2]points{
		"tp8/c64=tp4/c32 +tp4/c64":         {{on(8, 64)}, {on(4, 64), on(4, 32)}},
		"tp8/c64=tp8/c64 +tp4/c32":         {{on(8, 64)}, {on(4, 32), on(8, 64)}},
		"tp4/c32=tp4/c32 -tp8/c64":         {{on(4, 32), on(8, 64)}, {on(4, 32)}},
		"tp4/c32=tp2/c16 tp8/c64=tp2/c16":  {{on(4, 32), on(8, 64)}, {on(2, 16)}},
		"tp8/c64=tp4+tp4/c64":              {{on(8, 64)}, {split}},
		"+8k1k/tp4/c32 -tp8/c64":           {{on(8, 64)}, {long}},
		"tp8/c64=tp8/mtp/c64 +tp4/c32":     {{on(8, 64)}, {on(4, 32), drafted}},
		"tp8/r3=tp4/r1.5":                  {{open}, {halved}},
		"+c8 -tp1/c8":                      {{on(1, 8)}, {on(0, 8)}},
		"tp8/c8=tp4/c4 +tp4/c1 -tp8/c1":    {{on(8, 1), on(8, 8)}, {on(4, 1), on(4, 4)}},
		"tp8/c64=tp4/c32 +tp1/c8 +tp2/c16": {{on(8, 64)}, {on(1, 8), on(2, 16), on(4, 32)}},
	} {
		if got := spell(tuner.PairPoints(arms[0], arms[1])); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPairAtMatchingLoads(t *testing.T) {
	got := spell(tuner.PairAtMatchingLoads([]tuner.Point{on(4, 1), on(4, 8)}, []tuner.Point{on(2, 8)}))
	if want := "tp4/c8=tp2/c4 +tp2/c8 -tp4/c1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNearestSibling(t *testing.T) {
	recipe := func(key tuner.Key, hardware, framework string, conc int) tuner.Recipe {
		return tuner.Recipe{Key: key, Family: "m", Hardware: hardware, Framework: framework, Points: []tuner.Point{on(8, conc)}}
	}
	twin := recipe("m-h200-sglang-mtp", "h200", "sglang", 8)
	others := []tuner.Recipe{
		recipe("m-b200-sglang-mtp", "b200", "sglang", 8),
		recipe("m-h200-sglang-mtp-wide", "h200", "sglang", 512),
		recipe("m-h200-trt-mtp", "h200", "trt", 8),
		recipe("m-h200-sglang", "h200", "sglang", 8),
	}
	for n, want := range map[int]tuner.Key{4: "m-h200-sglang", 3: "m-h200-trt-mtp", 2: ""} {
		if got, _ := tuner.NearestSibling(twin, others[:n]); got.Key != want {
			t.Errorf("of %d: got %q, want %q", n, got.Key, want)
		}
	}
}
