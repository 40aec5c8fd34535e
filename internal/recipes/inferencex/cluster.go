package inferencex

import (
	"cmp"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/tuner"
)

// maxNodeMiB is the most host memory that upstream's generator gives to offloading.
const maxNodeMiB = 2_861_022

// runnersOf returns the names of the machines that carry a label.
func (r *repository) runnersOf(label string) []string {
	return stringsOf(cmp.Or(r.runners().Get("labels", label), r.runners().Get(label)))
}

// cluster returns what runners.yaml says of an entry's machines, or nil.
func (r *repository) cluster(e *entry) *plain.Value {
	label, clusters := e.field("runner"), r.runners().Get("clusters")
	if found := cmp.Or(r.runners().Get("hardware", label), clusters.Get(strings.TrimPrefix(label, "cluster:"))); found != nil {
		return found
	}
	for _, runner := range r.runnersOf(label) {
		for _, c := range clusters.Fields() {
			if slices.Contains(r.runnersOf("cluster:"+c.Key), runner) {
				return c
			}
		}
	}
	return nil
}

// offloadGB returns the host memory that a point may offload to.
func (r *repository) offloadGB(e *entry, row *row, p tuner.Point) int {
	if p.Offload == "" {
		return 0
	}
	share, _ := input.Number(row.scenario.Get("dram-utilization").String())
	mib := min(r.cluster(e).Get("available-cpu-dram-mib").Int(maxNodeMiB), maxNodeMiB)
	return int(float64(mib) * (1 << 20) * cmp.Or(share, 1) * float64(p.Workers.GPUs()) / float64(r.nodeSize(e)) / 1e9)
}

// nodeSize returns the GPUs in one of an entry's nodes.
func (r *repository) nodeSize(e *entry) int {
	usual := 8
	if onGrace(e.hardware()) {
		usual = 4
	}
	return max(r.cluster(e).Get("gpus-per-node").Int(usual), 1)
}

// nodeGPUs returns the size of a node, where a job takes whole ones.
func (r *repository) nodeGPUs(rec *recipe) int {
	whole := rec.multiNode()
	switch {
	case whole || len(rec.rows) == 0:
	case len(rec.variantsUsed()) > 0:
		exclusive := r.cluster(rec.entry).Get("slurm", "srt-slurm", "single-node-exclusive")
		whole = !exclusive.Set() || exclusive.Bool()
	default:
		whole = r.launch(rec.entry, rec.rows[0]).exclusive
	}
	if !whole {
		return 0
	}
	return r.nodeSize(rec.entry)
}

// arch returns the processor of an entry's machines, as OCI names it.
func (r *repository) arch(e *entry) string {
	if given := r.cluster(e).Get("arch").String(); given == "aarch64" || given == "arm64" || given == "" && onGrace(e.hardware()) {
		return "arm64"
	}
	return "amd64"
}

// onGrace reports whether a GPU comes with an Arm processor.
func onGrace(hardware string) bool {
	return strings.HasPrefix(hardware, "gb") || strings.HasPrefix(hardware, "gh") || strings.HasPrefix(hardware, "vr")
}
