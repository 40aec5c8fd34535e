package inferencex

import (
	"cmp"
	"crypto/sha256"
	"io/fs"
	"maps"
	"path"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"nightjar/internal/bug"
	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/internal/recipes/inferencex/script"
	"nightjar/tuner"
)

// layout is where a tree keeps its master configs, and the folder that the
// other paths start from.
type layout struct{ root, configs string }

func (l layout) path(parts ...string) string { return path.Join(l.root, path.Join(parts...)) }
func (l layout) changelog() string           { return l.path("perf-changelog.yaml") }

// locate returns the newest layout that has master configs, and their paths.
func locate(tree fs.FS) (layout, []string) {
	for _, l := range []layout{{"inferencex-e2e", "inferencex-e2e/configs"}, {".", "configs"}, {".", ".github/configs"}} {
		if masters, _ := fs.Glob(tree, l.configs+"/*-master.yaml"); len(masters) > 0 {
			return l, masters
		}
	}
	return layout{}, nil
}

// repository is a tree with its master configs read. The rest is read on demand.
type repository struct {
	layout
	tree    fs.FS
	entries map[tuner.Key]*entry

	runners     func() *plain.Value // runners.yaml, or nil
	fixedFolder func() string       // of fixed-sequence scripts, under single_node
	launches    memo[launch]
	generator   func() string // its source
	curves      func() []curve
	scripts     memo[*script.Script]
	documents   memo[*plain.Value]
	stats       memo[fs.FileInfo]
	parsed      *parsed
}

// parsed holds files by their name and content, so that two versions of a tree
// parse what they have in common once.
type parsed struct {
	scripts   memo[*script.Script]
	documents memo[*plain.Value]
}

func contentKey(name string, f file) string {
	sum := sha256.Sum256(f.text)
	return name + string(sum[:])
}

func open(tree fs.FS, shared *parsed) (*repository, error) {
	l, masters := locate(tree)
	if len(masters) == 0 {
		return nil, input.Errorf("there is no *-master.yaml under configs/, .github/configs/ or inferencex-e2e/configs/; point --repo at an InferenceX checkout")
	}
	r := &repository{layout: l, tree: tree, entries: map[tuner.Key]*entry{}, parsed: shared}
	r.runners = sync.OnceValue(func() *plain.Value {
		doc, _ := r.yaml(l.configs + "/runners.yaml") // without it, conventions stand in
		return doc
	})
	r.fixedFolder = sync.OnceValue(func() string {
		if r.exists(l.path("benchmarks/single_node/fixed_seq_len")) {
			return "fixed_seq_len/"
		}
		return ""
	})
	r.generator = sync.OnceValue(func() string {
		return r.texts(l.path("utils/matrix_logic/generate_sweep_configs.py"), l.path("infx/matrix/generate.py"))
	})
	r.curves = sync.OnceValue(r.readCurves)
	docs := make([]*plain.Value, len(masters))
	errs := make([]error, len(masters))
	inParallel(len(masters), func(i int) { docs[i], errs[i] = r.yaml(masters[i]) })
	for i, master := range masters {
		if err := cmp.Or(errs[i], r.addMaster(master, docs[i])); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *repository) addMaster(master string, doc *plain.Value) error {
	if doc.Set() && !doc.Is(plain.Map) {
		return &input.Error{File: master, Line: doc.Line, Problem: "the file is not a map of config keys", Remedy: "start each entry with its key"}
	}
	for _, v := range doc.Fields() {
		e := readEntry(master, v)
		if first := r.entries[e.key]; first != nil {
			first.blame(nil, "the key is also defined in %s; keep one entry", master)
			continue
		}
		r.entries[e.key] = e
	}
	return nil
}

func (r *repository) keys() []tuner.Key { return slices.Sorted(maps.Keys(r.entries)) }

func (r *repository) exists(name string) bool {
	_, err := r.stats.get(name, func() (fs.FileInfo, error) { return fs.Stat(r.tree, name) })
	return err == nil
}

func (r *repository) yaml(name string) (*plain.Value, error) {
	return r.documents.get(name, func() (*plain.Value, error) {
		f, err := readFile(r.tree, name)
		if err != nil {
			return nil, err
		}
		return r.parsed.documents.get(contentKey(name, f), func() (*plain.Value, error) { return plain.Parse(name, f.text) })
	})
}

func (r *repository) script(name string) (*script.Script, error) {
	return r.scripts.get(name, func() (*script.Script, error) {
		f, err := readFile(r.tree, name)
		if err != nil {
			return nil, err
		}
		s, err := r.parsed.scripts.get(contentKey(name, f), func() (*script.Script, error) { return script.Parse(name, f.text) })
		if err != nil {
			return nil, &input.Error{File: name, Problem: "the script does not parse: " + err.Error(), Remedy: "check it with bash -n"}
		}
		return s, nil
	})
}

// memo computes each named value once, for any number of goroutines.
type memo[T any] struct{ results sync.Map }

func (m *memo[T]) get(name string, compute func() (T, error)) (T, error) {
	result, ok := m.results.Load(name)
	if !ok {
		result, _ = m.results.LoadOrStore(name, sync.OnceValues(compute))
	}
	return result.(func() (T, error))()
}

func inParallel(n int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), 4))
	for i := range n {
		group.Go(func() error { return bug.Catch(func() error { do(i); return nil }) })
	}
	// Only the caller's goroutine has a guard; here a panic would end the daemon.
	if err := group.Wait(); err != nil {
		panic(bug.Describe(err))
	}
}
