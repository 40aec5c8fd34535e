package actions

import (
	"slices"
	"testing"

	"nightjar/tuner"
)

func TestJobNamesOfEachLayoutFitTheirPoints(t *testing.T) {
	tp := func(count, size int) tuner.Workers { return tuner.Workers{Count: count, TP: size} }
	points := []tuner.Point{
		{ISL: 1024, OSL: 1024, Conc: 4, Workers: tp(0, 8)},
		{ISL: 8192, OSL: 1024, Conc: 4, Workers: tp(0, 8)},
		{ISL: 8192, OSL: 1024, Conc: 32, Workers: tp(0, 4), Decode: tp(4, 8), MultiNode: true},
		{ISL: 8192, OSL: 1024, Conc: 32, Workers: tp(6, 4), Decode: tp(0, 32), MultiNode: true},
	}
	for name, want := range map[string][]tuner.Point{
		"get-jobs": nil,
		"single-node / dsr1_1k1k h200 sglang fp8 tp=8 ep=1 dpa=false conc=4":                                            points[:1],
		"single-node / dsr1_8k1k fp8 h200 sglang | tp=8 ep=1 dpa=false | disagg-false spec-none conc-4":                 points[1:2],
		"single-node / (vllm/vllm-openai:tp2-nightly-c8115...) / p1.000 | dsr1 fp8 cluster:h200 vllm TP8    c4":         points[:2],
		"single-node 8k1k / (lmsysorg/sglang:v0.5.12...) / p5.000 | dsr1 fp8 h200 sgl TP8/EP8/DPA mtp   c4 | eval-only": points[1:2],
		"multi-node / (nvcr.io...) / p1.000 | dsr1 fp4 gb200 dyn-sgl 1P (TP4) x 4D (TP8/EP8)    c4x8x32":                points[2:3],
		"multi-node / (nvcr.io...) / p1.000 | dsr1 fp4 gb200 dyn-sgl 6P (TP4/EP4/DPA) x 1D (TP32/EP32/DPA)    c32x512":  points[3:],
	} {
		if got := named(name, points); !slices.Equal(got, want) {
			t.Errorf("%q fits %v, want %v", name, got, want)
		}
	}
}
