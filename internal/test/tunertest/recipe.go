// Package tunertest makes the recipes and scripted measurements that the tests of
// the tuner's packages share.
package tunertest

import (
	"strings"

	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Publish returns a launch's measurements as official results.
func Publish(launch []tuner.Measurement) tuner.Official {
	var o tuner.Official
	for _, m := range launch {
		o.Rows = append(o.Rows, tuner.OfficialRow{Point: m.Point, Metrics: m.Metrics})
	}
	return o
}

// OnGPUs sets the tensor parallelism of the points.
func OnGPUs(gpus int, points []tuner.Point) []tuner.Point {
	for i := range points {
		points[i].Workers.TP = gpus
	}
	return points
}

// Ladder returns n points of one workload at rising concurrency.
func Ladder(n int) []tuner.Point {
	points := make([]tuner.Point, n)
	for i := range points {
		points[i] = tuner.Point{ISL: 1024, OSL: 1024, Conc: 4 << i}
	}
	return points
}

// Served returns a recipe on eight GPUs at three loads. Flags are NAME=VALUE.
func Served(engine engines.Engine, image, model string, flags ...string) tuner.Recipe {
	r := tuner.Recipe{Key: tuner.Key(model), Engine: engine, Image: image, Model: model, Hardware: "mi355x"}
	set := Setting(flags...)
	r.Settings = tuner.Settings{Args: set.Set, Env: set.Env}
	for _, conc := range []int{4, 64, 256} {
		r.Points = append(r.Points, tuner.Point{ISL: 1024, OSL: 1024, Conc: conc, Workers: tuner.Workers{TP: 8}})
	}
	return r
}

// DeepSeek returns an SGLang recipe for a mixture of experts.
func DeepSeek(flags ...string) tuner.Recipe {
	return Served(engines.SGLang, "lmsysorg/sglang:v0.5.9", "deepseek-ai/DeepSeek-R1", flags...)
}

// Setting returns the change that sets NAME=VALUE, or a variable for $NAME=VALUE.
func Setting(pairs ...string) (c tuner.Change) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		if variable, ok := strings.CutPrefix(name, "$"); ok {
			c = c.With(tuner.Change{Env: map[string]string{variable: value}})
		} else {
			c = c.With(tuner.Change{Set: map[string]string{name: value}})
		}
	}
	return c
}
