package inferencex

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"nightjar/internal/list"
	"nightjar/tuner"
)

// launch is what the launchers of an entry's runners do for one row.
type launch struct {
	scripts   []string  // those that they run
	copies    []copying // into their clone of srt-slurm, in order
	exclusive bool      // they take whole nodes
}

type copying struct{ from, to string }

// launchers returns the scripts that start jobs on an entry's runners.
func (r *repository) launchers(e *entry) []string {
	label := e.field("runner")
	var found []string
	for _, runner := range r.runnersOf(label) {
		pool, _, _ := strings.Cut(runner, "_")
		found = append(found, r.path("runners", "launch_"+pool+".sh"))
	}
	if len(found) == 0 && !strings.ContainsAny(label, `*?[\/`) {
		// A label that runners.yaml omits is the start of its runners' names.
		found, _ = fs.Glob(r.tree, r.path("runners", "launch_"+strings.TrimPrefix(label, "cluster:")+"*.sh"))
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// launch follows the launchers, whose rules differ by cluster and by month.
func (r *repository) launch(e *entry, row *row) launch {
	p := row.points[0]
	l, _ := r.launches.get(fmt.Sprint(e.key, "\x00", p.Dataset, "\x00", p.Speculation), func() (launch, error) {
		l := launch{}
		for _, name := range r.launchers(e) {
			if s := r.include(name); s != nil {
				for _, c := range s.Trace(r.inputs(e, row, p)).Commands {
					r.observe(&l, c.Words)
				}
			}
		}
		return l, nil
	})
	return l
}

func (r *repository) observe(l *launch, words []string) {
	last := path.Clean(words[len(words)-1])
	switch name := r.path(last); {
	case words[0] == "cp" && len(words) > 2:
		l.copies = append(l.copies, copying{strings.TrimSuffix(path.Clean(words[len(words)-2]), "/*"), last})
	case strings.HasPrefix(last, "benchmarks/") && strings.HasSuffix(last, ".sh") && !strings.Contains(last, "$"):
		l.scripts = list.AppendNew(l.scripts, name)
	}
	if words[0] == "salloc" || words[0] == "srun" {
		l.exclusive = l.exclusive || slices.Contains(words, "--exclusive")
	}
}

// scriptOf returns the script of a row, and whether the tree has it.
func (r *repository) scriptOf(e *entry, row *row) (string, bool) {
	candidates := r.launch(e, row).scripts
	if len(candidates) == 0 {
		candidates = r.conventionalScripts(e, row.points[0])
	}
	if i := slices.IndexFunc(candidates, r.exists); i >= 0 {
		return candidates[i], true
	}
	return candidates[len(candidates)-1], false
}

// conventionalScripts returns the names that most launchers try, in order.
func (r *repository) conventionalScripts(e *entry, p tuner.Point) []string {
	stem, framework := e.field("model-prefix")+"_"+e.field("precision")+"_"+e.hardware(), e.field("framework")
	if p.MultiNode {
		flat := r.path("benchmarks", stem+"_"+framework)
		nested := r.path("benchmarks/multi_node", stem+"_"+framework)
		return []string{flat + ".sh", flat + "_slurm.sh", nested + "-disagg.sh", nested + ".sh"}
	}
	folder, suffix := r.fixedFolder(), ".sh"
	if p.Dataset == tuner.Agentic {
		folder = "agentic"
	}
	if p.Speculation == "mtp" {
		suffix = "_mtp.sh"
	}
	names := []string{stem + "_" + framework + suffix}
	if framework != "trt" && framework != "atom" {
		names = append(names, stem+suffix)
	}
	for i, name := range names {
		names[i] = r.path("benchmarks/single_node", folder, name)
	}
	return names
}
