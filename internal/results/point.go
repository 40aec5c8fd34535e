package results

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"nightjar/tuner"
)

// facet is a set of the parts of a point that a source may or may not state.
type facet uint

const (
	facetLengths facet = 1 << iota
	facetAverage       // the lengths are averages of the requests, not the nominal ones
	facetDataset
	facetLoad
	facetGPUs
	facetTP
	facetLayout // worker counts, and whether prefill and decode are apart
	facetEP
	facetDPAttention
	facetPP // with context parallelism
	facetSpeculation
	facetOffload
	facetShape // no file states it; a recipe does

	everyFacet = (facetShape<<1 - 1) &^ facetAverage
)

func (f facet) has(g facet) bool { return f&g != 0 }

func (r *Row) state(f facet, stated bool) {
	if stated {
		r.stated |= f
	}
}

// describe returns a row with everything but its metrics.
func (r *record) describe() Row {
	row := Row{origin: r.origin, kind: r.kind(), Image: r.text(colImage), Run: r.text(colRun),
		Fingerprint: r.text(colFingerprint), Traces: r.text(colTraces), Date: r.date()}
	row.sglang = row.kind == benchKind && r.has(colDataset)
	row.Names = Names{Recipe: tuner.Key(r.text(colRecipe)), Model: r.text(colModel), Family: r.word(colFamily),
		Hardware: r.word(colHardware), Framework: r.word(colFramework), Precision: r.word(colPrecision)}
	if row.Family == "" && r.fromAPI() {
		row.Family, row.Model = r.word(colModel), ""
	}
	r.takeFromPath()
	r.readWorkload(&row)
	r.readLoad(&row)
	r.readTopology(&row)
	r.readOptions(&row)
	return row
}

// fromAPI recognises the API's rows, even once they are saved as a table.
func (r *record) fromAPI() bool { return strings.EqualFold(r.cells[colSpec].name, "spec_method") }

func (r *record) kind() kind {
	switch {
	case r.table:
		return tableKind
	case r.fromAPI():
		return apiKind
	case r.has(colHardware):
		return aggregateKind
	default:
		return benchKind
	}
}

// date is zero for a spelling other than the API's or the benchmark's.
func (r *record) date() time.Time {
	text := r.text(colDate)
	for _, layout := range []string{time.DateOnly, "20060102"} {
		if t, err := time.Parse(layout, text[:min(len(text), len(layout))]); err == nil {
			return t
		}
	}
	return time.Time{}
}

var (
	pathWords = map[column]*regexp.Regexp{
		colISL: pathWord(`isl|in|input[-_]?len`), colOSL: pathWord(`osl|out|output[-_]?len`),
		colConc: pathWord(`conc|concurrency`), colTP: pathWord(`tp`), colEP: pathWord(`ep`), colGPUs: pathWord(`gpus`),
	}
	pathLengths = regexp.MustCompile(`(?:^|[^a-z0-9])(\d{1,3}k)[-_]?(\d{1,3}k)(?:$|[^a-z0-9])`)
)

func pathWord(names string) *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[^a-z0-9])(?:` + names + `)[-_=]?(\d{1,7}k?)`)
}

// takeFromPath fills what the record leaves out from words such as tp8 and
// 8k1k in its file's name, where harnesses put what the benchmark omits.
func (r *record) takeFromPath() {
	if r.path == "" {
		return
	}
	path := strings.ToLower(r.path)
	found := map[column]string{}
	if m := pathLengths.FindStringSubmatch(path); m != nil {
		found[colISL], found[colOSL] = m[1], m[2]
	}
	for col, word := range pathWords {
		all := word.FindAllStringSubmatch(path, -1)
		if len(all) > 0 && !slices.ContainsFunc(all, func(m []string) bool { return m[1] != all[0][1] }) {
			found[col] = all[0][1]
		}
	}
	if found[colISL] == "" || found[colOSL] == "" || r.agentic() {
		delete(found, colISL)
		delete(found, colOSL)
	}
	if r.has(colTP) || r.has(colGPUs) || r.has(prefill+colTP) || strings.Contains(path, "decode") {
		delete(found, colTP)
		delete(found, colEP)
	}
	if r.has(colTP) {
		delete(found, colGPUs)
	}
	for col, text := range found {
		if !r.has(col) {
			r.set(heading{column: col, name: string(col) + " in the file's name"}, text)
		}
	}
}

func (r *record) agentic() bool {
	return strings.HasPrefix(r.word(colScenario), tuner.Agentic) || r.word(colDataset) == tuner.Agentic
}

func (r *record) readWorkload(row *Row) {
	p := &row.Point
	dataset := r.text(colDataset)
	switch {
	case r.agentic():
		p.Dataset = tuner.Agentic
		row.stated |= facetDataset
		return
	case dataset != "" && !strings.HasPrefix(strings.ToLower(dataset), "random"):
		// SGLang writes its default random lengths whatever the dataset.
		p.Dataset = dataset
		row.stated |= facetDataset
		if !r.table {
			return
		}
	}
	p.ISL, p.OSL = r.count(colISL), r.count(colOSL)
	if p.ISL > 0 || p.OSL > 0 {
		row.stated |= facetLengths | facetDataset
		return
	}
	in, _ := r.number(colInputTokens)
	out, _ := r.number(colOutputTokens)
	if done := float64(r.count(colCompleted)); done > 0 && in > 0 && out > 0 {
		p.ISL, p.OSL = int(in/done+0.5), int(out/done+0.5)
		row.stated |= facetLengths | facetAverage
	}
}

func (r *record) readLoad(row *Row) {
	p := &row.Point
	if r.word(colRate) != "trace" {
		p.Rate, _ = r.number(colRate)
	}
	// SGLang's "concurrency" is a measured average, not the limit.
	if r.table || r.cells[colConc].name != "concurrency" || !r.has(colRate) {
		p.Conc = r.count(colConc)
	}
	if p.Conc == 0 && p.Rate == 0 && r.has(colRate) {
		// With no limit and no rate, every request is sent at once.
		p.Conc = cmp.Or(r.count(colRequested), r.count(colCompleted))
	}
	row.state(facetLoad, p.Conc > 0 || p.Rate > 0)
}

func (r *record) workers(role column) tuner.Workers {
	above1 := func(col column) int {
		if n := r.size(role + col); n > 1 {
			return n
		}
		return 0
	}
	return tuner.Workers{Count: above1(colWorkers), TP: r.size(role + colTP), EP: above1(colEP), PP: above1(colPP),
		DCP: above1(colDCP), PCP: above1(colPCP), DPAttention: r.flag(role + colDPAttn)}
}

func (r *record) readTopology(row *Row) {
	p := &row.Point
	var role column
	pools := r.size(prefill+colWorkers) > 0
	// Single-node evaluations claim to be disaggregated, and to have workers.
	p.MultiNode = r.flag(colMultiNode) || !r.has(colTask) && pools && (r.flag(colDisagg) || !r.has(colMultiNode))
	if r.size(prefill+colTP) > 0 && (p.MultiNode || r.size(colTP) == 0) {
		role = prefill
	}
	if role == prefill && !p.MultiNode {
		// The API has no fields for these, and leaves them among the metrics.
		for _, col := range []column{colPP, colDCP, colPCP} {
			if r.has(col) && !r.has(role+col) {
				r.cells[role+col] = r.cells[col]
			}
		}
	}
	// The API's num_prefill_gpu and num_decode_gpu are TP × EP on one node, so
	// GPUs are always counted from the topology.
	p.Workers = r.workers(role)
	switch {
	case role == prefill && !p.MultiNode:
		p.Workers.Count = 0
	case role == prefill && r.fromAPI() && r.has(colDisagg) && !r.flag(colDisagg):
		// The API writes one pool of workers into the fields of both roles.
	case role == prefill && r.size(decode+colWorkers) > 0 && r.size(decode+colTP) > 0:
		p.Decode = r.workers(decode)
	case role == "" && !p.Workers.DPAttention && r.size(colDP) > 1:
		p.Workers.Count = r.size(colDP)
	}
	row.state(facetTP|facetGPUs, p.Workers.TP > 0)
	row.state(facetLayout, r.has(colMultiNode) || role == prefill)
	row.state(facetEP, r.has(role+colEP))
	row.state(facetDPAttention, r.has(role+colDPAttn))
	row.state(facetPP, r.has(role+colPP) || r.has(role+colDCP) || r.has(role+colPCP))
	if gpus := r.size(colGPUs); gpus > 0 && role == "" {
		r.applyGPUs(row, gpus)
	}
}

// applyGPUs makes the topology add up to a stated number of GPUs.
func (r *record) applyGPUs(row *Row, gpus int) {
	w := &row.Point.Workers
	row.stated |= facetGPUs
	switch {
	case w.TP == 0:
		w.TP, w.Count, w.PP, w.PCP = gpus, 0, 0, 0
		row.stated &^= facetPP
	case gpus%w.GPUs() != 0:
		r.fail(colGPUs, strconv.Itoa(gpus)+" GPUs cannot hold workers of "+strconv.Itoa(w.GPUs())+"; correct gpus or tp")
	case gpus > w.GPUs():
		w.Count = max(w.Count, 1) * gpus / w.GPUs()
	}
}

// anyOffload stands for offloading of a kind that the source does not name.
const anyOffload = "on"

func (r *record) readOptions(row *Row) {
	p := &row.Point
	switch spec := r.word(colSpec); spec {
	case "", "off", "false", "no", "0":
	case "on", "true", "yes", "1":
		p.Speculation = "mtp"
	default:
		p.Speculation = spec
	}
	if offload := r.word(colOffload); offload != "off" {
		p.Offload = offload
	}
	row.state(facetSpeculation, r.has(colSpec) || row.kind == aggregateKind)
	row.state(facetOffload, r.has(colOffload) || row.kind == apiKind && !r.has(colTask))
}
