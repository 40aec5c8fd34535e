package policies_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"nightjar/internal/input"
	"nightjar/policies"
)

func TestMetric_UnmarshalText(t *testing.T) {
	for text, want := range map[string]policies.Metric{
		"Throughput": policies.Throughput, "output_throughput": policies.Throughput, " total throughput ": policies.TotalThroughput,
		"P99 TTFT": "p99_ttft", "ttft-p99": "p99_ttft", "p50_tpot": "median_tpot", "p99.9_e2el": "p99.9_e2el", "p999_itl": "p99.9_itl",
	} {
		var got policies.Metric
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
	for text, nearest := range map[string]string{"througput": "throughput", "p98_ttft": "_ttft", "ttft": "p99_ttft"} {
		var got policies.Metric
		if err := got.UnmarshalText([]byte(text)); err == nil || !strings.HasSuffix(err.Error(), nearest+"?") {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestVerdict_Validate(t *testing.T) {
	if err := policies.Default().Verdict.Validate(); err != nil {
		t.Fatal(err)
	}
	for key, spoil := range map[string]func(*policies.Verdict){
		"objective":         func(v *policies.Verdict) { v.Objective = policies.Goodput },
		"min_gain":          func(v *policies.Verdict) { v.Objective, v.MinGain = "p99_ttft", 1 },
		"max_loss":          func(v *policies.Verdict) { v.MaxLoss = 0 },
		"max_point_loss":    func(v *policies.Verdict) { v.MaxPointLoss = 0 },
		"max_rounds":        func(v *policies.Verdict) { v.MaxRounds = 2 },
		"max_accuracy_loss": func(v *policies.Verdict) { v.MaxAccuracyLoss = 3 },
		"limits": func(v *policies.Verdict) {
			v.Limits = map[policies.Metric]time.Duration{policies.Throughput: time.Second}
		},
		"accuracy_floors": func(v *policies.Verdict) {
			v.AccuracyFloors = map[string]map[string]policies.Fraction{"dsr1": {"gsm8k": 91}}
		},
	} {
		v := policies.Default().Verdict
		spoil(&v)
		if blamed, ok := errors.AsType[input.FieldError](v.Validate()); !ok || blamed.Key != key {
			t.Errorf("%s: got %v", key, blamed)
		}
	}
}

func TestVerdict_MarginsFollowMaxPointLoss(t *testing.T) {
	v := policies.Default().Verdict
	margins := func() [2]policies.Fraction {
		return [2]policies.Fraction{v.Margin("median_tpot"), v.Margin("p99_ttft")}
	}
	usual := margins()
	v.MaxPointLoss = 0.5
	wide := margins()
	v.MaxTPOTLoss, v.MaxTTFTLoss = 3, 0.1
	if own := margins(); usual != [2]policies.Fraction{0.05, 0.25} || wide != [2]policies.Fraction{0.5, 0.5} || own != [2]policies.Fraction{3, 0.1} {
		t.Errorf("margins are %v, %v and %v", usual, wide, own)
	}
}

func TestVerdict_ExamplesInTheManualLoad(t *testing.T) {
	page, err := os.ReadFile(filepath.Join("..", "docs", "statistics.md"))
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
	if err != nil || len(examples) < 3 {
		t.Fatalf("found %d examples, %v", len(examples), err)
	}
	for i, example := range examples {
		file := filepath.Join(t.TempDir(), policies.FileName)
		if err := os.WriteFile(file, example[1], 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := policies.Load(file)
		if defaults := reflect.DeepEqual(cfg.Verdict, policies.Default().Verdict); err != nil || defaults != (i == 0) {
			t.Errorf("%s gave %+v, %v; only the first example shows the defaults", example[1], cfg.Verdict, err)
		}
	}
}
