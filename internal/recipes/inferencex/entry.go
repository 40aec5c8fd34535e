package inferencex

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/list"
	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Limits on one entry. The largest real one has about 150 points.
const (
	maxPoints = 10_000
	maxSize   = 4096 // of any kind of parallelism, and of a pool of workers
	maxConc   = 1 << 20
	maxLength = 16 << 20 // tokens
)

// unsupported starts a fault that is Nightjar's own, and none to upstream.
const unsupported = "Nightjar cannot measure"

// entry is one key of a master config.
type entry struct {
	key    tuner.Key
	master string
	*plain.Value

	rows   []*row
	faults []fault // what is wrong with the entry itself
}

// row is one line of a search space.
type row struct {
	*plain.Value
	scenario *plain.Value
	points   []tuner.Point
}

// fault is something that Nightjar could not understand, or that is out of step.
type fault struct {
	file string
	line int
	text string
}

func (f fault) String() string {
	if f.line == 0 {
		return f.file + ": " + f.text
	}
	return fmt.Sprintf("%s:%d: %s", f.file, f.line, f.text)
}

func (e *entry) field(name string) string { return strings.TrimSpace(e.Get(name).String()) }
func (e *entry) multiNode() bool          { return e.Get("multinode").Bool() }

func (e *entry) blame(at *plain.Value, format string, args ...any) {
	e.faults = append(e.faults, fault{e.master, cmp.Or(at.At(), e.Line), fmt.Sprintf(format, args...)})
}

func (e *entry) engine() engines.Engine {
	for word := range strings.SplitSeq(strings.ToLower(e.field("framework")), "-") {
		switch engine := engines.Engine(word); engine {
		case engines.SGLang, engines.VLLM, engines.ATOM, engines.TensorRTLLM:
			return engine
		case "trt":
			return engines.TensorRTLLM
		default:
		}
	}
	return engines.Other
}

// hardware takes the GPU from a runner label such as cluster:h200-dgxc.
func (e *entry) hardware() string {
	gpu, _, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(e.field("runner")), "cluster:"), "-")
	return gpu
}

func (e *entry) points() []tuner.Point {
	points := []tuner.Point{}
	for _, r := range e.rows {
		points = append(points, r.points...)
	}
	return points
}

func readEntry(master string, v *plain.Value) *entry {
	e := &entry{key: tuner.Key(v.Key), master: master, Value: v}
	if !v.Is(plain.Map) {
		e.blame(v, "the entry is not a map; give it an image, a model and scenarios")
		return e
	}
	e.checkKeys(v)
	if v.Repeated {
		e.blame(v, "the key is defined twice; keep one entry")
	}
	for _, name := range []string{"image", "model", "model-prefix", "precision", "framework", "runner"} {
		if e.field(name) == "" || v.Get(name).Kind >= plain.List {
			e.blame(v.Get(name), "the entry has no %s; add one", name)
		}
	}
	e.readScenarios(v.Get("seq-len-configs"), false)
	for _, scenarios := range v.Get("scenarios").Fields() {
		switch scenarios.Key {
		case "fixed-seq-len":
			e.readScenarios(scenarios, false)
		case "agentic-coding":
			e.readScenarios(scenarios, true)
		default:
			e.blame(scenarios, "%s the scenario %q; it knows fixed-seq-len and agentic-coding", unsupported, scenarios.Key)
		}
	}
	if len(e.rows) == 0 && len(e.faults) == 0 {
		e.blame(v, "the entry has no points; add a search-space under scenarios")
	}
	e.tellTwinsApart()
	return e
}

func (e *entry) readScenarios(list *plain.Value, agentic bool) {
	total := len(e.points())
	for _, scenario := range list.Each() {
		e.checkKeys(scenario)
		for _, v := range scenario.Get("search-space").Each() {
			before := len(e.faults)
			r := &row{Value: v, scenario: scenario}
			for _, part := range []*plain.Value{v, v.Get("worker"), v.Get("prefill"), v.Get("decode")} {
				e.checkKeys(part)
			}
			p := e.shape(r, agentic)
			for _, p.Conc = range e.concurrencies(v) {
				r.points = append(r.points, p)
			}
			if total += len(r.points); total > maxPoints {
				e.rows = nil
				e.blame(v, "the entry has over %d points; split it", maxPoints)
				return
			}
			if len(e.faults) == before {
				e.rows = append(e.rows, r)
			}
		}
	}
}

// pointKeys are the keys without which a point would be missing, or read as another.
var pointKeys = strings.Fields(`image model model-prefix precision framework runner multinode scenarios isl osl search-space
	conc-list conc-start conc-end spec-decoding kv-offloading worker prefill decode num-worker tp ep pp dcp-size pcp-size dp-attn`)

// checkKeys reports a key that is one of pointKeys but for its spelling, which
// upstream would not take for that key, and one that is the rest of a number.
func (e *entry) checkKeys(v *plain.Value) {
	for _, field := range v.Fields() {
		if key := strings.ReplaceAll(strings.ToLower(field.Key), "_", "-"); key != field.Key && slices.Contains(pointKeys, key) {
			e.blame(field, "%s is not how InferenceX spells this key; write %s", field.Key, key)
		} else if _, err := strconv.Atoi(key); err == nil {
			e.blame(field, "a comma ends the value before %s; write numbers without commas", key)
		}
	}
}

// shape returns all that a row's points have in common.
func (e *entry) shape(r *row, agentic bool) tuner.Point {
	p := tuner.Point{MultiNode: e.multiNode(), Speculation: unlessNone(r.Get("spec-decoding")), Offload: unlessNone(r.Get("kv-offloading"))}
	if agentic {
		p.Dataset = tuner.Agentic
	} else {
		p.ISL, p.OSL = e.count(r.scenario, "isl", maxLength), e.count(r.scenario, "osl", maxLength)
	}
	switch {
	case r.Get("worker").Set():
		p.Workers = e.workers(r.Get("worker"))
	case r.Get("prefill").Set():
		p.Workers = e.workers(r.Get("prefill"))
		// An aggregated row has no decode workers.
		if decode := r.Get("decode"); decode.Set() && decode.Get("num-worker").Int(1) != 0 {
			p.Decode = e.workers(decode)
		}
	default:
		p.Workers = e.workers(r.Value)
	}
	return p
}

func unlessNone(v *plain.Value) string {
	if text := strings.ToLower(strings.TrimSpace(v.String())); text != "none" {
		return text
	}
	return ""
}

func (e *entry) workers(v *plain.Value) tuner.Workers {
	optional := func(name string) int {
		if !v.Get(name).Set() {
			return 0
		}
		if n := e.count(v, name, maxSize); n > 1 {
			return n
		}
		return 0
	}
	dp := v.Get("dp-attn")
	if dp.Set() && !dp.Bool() && !slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(strings.TrimSpace(dp.String()))) {
		e.blame(dp, "dp-attn is %q; write true or false", dp)
	}
	w := tuner.Workers{
		Count: optional("num-worker"), TP: e.count(v, "tp", maxSize), EP: optional("ep"), PP: optional("pp"),
		DCP: optional("dcp-size"), PCP: optional("pcp-size"), DPAttention: dp.Bool(),
	}
	if gpus := w.TP * max(w.PP, 1) * max(w.PCP, 1); gpus > 0 && (optional("dwdp-size") > 0 || v.Get("gpus-per-worker").Int(gpus) != gpus) {
		e.blame(v, "%s a worker whose GPUs are not tp × pp × pcp-size", unsupported)
	}
	return w
}

func (e *entry) count(parent *plain.Value, name string, limit int) int {
	v := parent.Get(name)
	if !v.Set() {
		e.blame(parent, "%s is missing; add it", name)
		return 0
	}
	return e.positive(v, name, limit)
}

func (e *entry) positive(v *plain.Value, name string, limit int) int {
	n := v.Int(0)
	if n > 0 && strings.HasPrefix(v.Text, "0") && v.Is(plain.Literal) {
		e.blame(v, "%s has %s, with a leading zero; write numbers without one, and without commas", name, v)
		return 0
	}
	if n <= 0 || n > limit {
		e.blame(v, "%s is %q; write a whole number from 1 to %d", name, v, limit)
		return 0
	}
	return n
}

// concurrencies doubles from the start of a range, and always includes its end.
func (e *entry) concurrencies(v *plain.Value) []int {
	var all []int
	for _, item := range v.Get("conc-list").Each() {
		all = append(all, e.positive(item, "conc-list", maxConc))
	}
	if len(all) > 0 {
		return all
	}
	start, end := e.count(v, "conc-start", maxConc), e.count(v, "conc-end", maxConc)
	if start > end && end > 0 {
		e.blame(v, "conc-start %d is above conc-end %d; swap them", start, end)
	}
	for conc := start; conc > 0 && conc < end; conc *= 2 {
		all = append(all, conc)
	}
	return append(all, end)
}

// tellTwinsApart numbers points that differ only in what a Point lacks, such
// as their recipe file. A number, unlike a path, survives moving that file.
func (e *entry) tellTwinsApart() {
	seen := map[tuner.Point]int{}
	for _, r := range e.rows {
		for i, p := range r.points {
			if seen[p]++; seen[p] > 1 {
				r.points[i].Shape = tuner.AlternativeShape + strconv.Itoa(seen[p])
			}
		}
	}
}

// settings returns the values of one name among a row's additional-settings.
func (r *row) settings(name string) []string {
	var values []string
	for _, role := range []string{"worker", "prefill", "decode"} {
		for _, item := range r.Get(role, "additional-settings").Each() {
			if value, ok := strings.CutPrefix(item.String(), name+"="); ok {
				values = list.AppendNew(values, value)
			}
		}
	}
	return values
}
