package inferencex

import (
	"cmp"
	"fmt"
	"strings"

	"nightjar/internal/list"
	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/tuner"
)

// mismatch is a fault with what identifies it from one commit to the next,
// when lines and files may have moved.
type mismatch struct {
	fault
	identity string
}

// boundPaths are what a fragment must leave to its master entry.
var boundPaths = []string{
	"model.path", "model.container", "model.precision", "identity.container.image", "identity.model.repo",
	"benchmark.concurrencies", "benchmark.env.ISL", "benchmark.env.OSL", "benchmark.env.MODEL",
}

// outOfStep lists where a recipe's files contradict its master entry.
func (rec *recipe) outOfStep() []mismatch {
	var found []mismatch
	note := func(file string, line int, identity, text string) {
		found = list.AppendNew(found, mismatch{fault{file, line, text}, identity})
	}
	for _, g := range rec.gaps {
		if g.kind == noVariant {
			note(g.file, g.line, g.text, g.text)
		}
	}
	for _, p := range rec.served {
		if p.run != nil && p.run.Server != nil {
			for _, text := range flagsOf(p.settings).mismatches(rec.engine(), p.Workers) {
				note(p.source.file, p.run.Server.LineOf(""), text, "the server has "+text+"; change the topology in the master")
			}
		}
		if flag := flagsOf(p.settings).offloader(); flag != "" && p.deniesOffloading() {
			text := "the row has no KV offloading, but its server offloads with " + flag +
				"; set kv-offloading and its backend, or remove the flag"
			line := cmp.Or(p.row.Get("kv-offloading"), p.row.Value).At()
			note(rec.master, line, "offloading "+topologyOf(p.Point), text)
		}
		for _, v := range p.variants {
			differs := func(at *plain.Value, text string) {
				note(v.file, at.At(), text, text+"; make them equal")
			}
			v.compareNames(rec.entry, differs)
			if p.MultiNode {
				v.compareWorkers(rec.entry, p.Point, differs)
			}
			for _, path := range boundPaths {
				if at := v.Get(strings.Split(path, ".")...); at.Set() && rec.field("srt-recipe-dir") != "" {
					note(v.file, at.Line, path, "a fragment must not set "+path+", which comes from the master; remove it")
				}
			}
		}
	}
	return found
}

func (v *variant) compareNames(e *entry, differs func(*plain.Value, string)) {
	for _, path := range imagePaths {
		if at := v.Get(path...); !isAlias(at.String()) && !sameImage(at.String(), e.field("image")) {
			differs(at, fmt.Sprintf("%s is %s but the master has %s", strings.Join(path, "."), at, e.field("image")))
		}
	}
	// Any other path is an alias that the launcher maps to the model.
	models := []*plain.Value{v.Get("identity", "model", "repo")}
	if at := v.Get("model", "path"); strings.HasPrefix(at.String(), "hf:") {
		models = append(models, at)
	}
	for _, at := range models {
		if model := strings.TrimPrefix(at.String(), "hf:"); at.Set() && !strings.EqualFold(model, e.field("model")) {
			differs(at, fmt.Sprintf("the model is %s but the master has %s", model, e.field("model")))
		}
	}
	if at := v.Get("model", "precision"); at.Set() && !strings.HasSuffix(strings.ToLower(at.String()), e.field("precision")) {
		differs(at, fmt.Sprintf("model.precision is %s but the master has %s", at, e.field("precision")))
	}
}

func (v *variant) compareWorkers(e *entry, p tuner.Point, differs func(*plain.Value, string)) {
	for _, r := range v.roles {
		want := p.Workers
		if r.name == "decode" {
			want = p.Decode
		}
		if (r.name == "agg") == p.Disaggregated() {
			differs(v.Get(r.args...), fmt.Sprintf("the recipe has a %s role but the master's row, %s, has none", r.name, topologyOf(p)))
			continue
		}
		count := cmp.Or(v.Get("roles", r.name, "workers"), v.Get("resources", r.name+"_workers"))
		if n := max(want.Count, 1); count.Int(n) != n {
			differs(count, fmt.Sprintf("there are %s %s workers where the master has %d", count, r.name, n))
		}
		for _, text := range flagsOf(r.Settings).mismatches(e.engine(), want) {
			differs(v.Get(r.args...), "the "+r.name+" role has "+text)
		}
	}
}

// topologyOf names a point less its load.
func topologyOf(p tuner.Point) string {
	id := string(p.ID())
	return id[:strings.LastIndexByte(id, '/')]
}

// deniesOffloading reports whether a row says that its KV cache stays on the GPUs. Only agentic rows say,
// and early ones did so in another field.
func (p served) deniesOffloading() bool {
	return p.Dataset == tuner.Agentic && p.Offload == "" && unlessNone(p.row.Get("offloading")) == ""
}

// offloader returns the flag, if any, with which a server moves its KV cache off the GPUs.
func (f flags) offloader() string {
	switch connector := f["kv-transfer-config"]; {
	case f.on("enable-hierarchical-cache"):
		return "--enable-hierarchical-cache"
	case f.on("enable-lmcache"):
		return "--enable-lmcache"
	case f.size("kv-offloading-size") != 0:
		return "--kv-offloading-size"
	case strings.Contains(connector, "Offload") || strings.Contains(connector, "LMCache"):
		return "--kv-transfer-config"
	}
	return ""
}
