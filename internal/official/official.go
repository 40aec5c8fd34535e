// Package official serves the published results that a control is validated
// against: InferenceX's API, or a file in any format that package results reads.
//
// Both sources hold many recipes' rows. Those of one recipe are picked by name
// and placed on its points, and one run is pinned wherever runs compete.
package official

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/lookup"
	"nightjar/internal/results"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// New returns the source that the settings name, or nil for the ledger, which
// is in the store. What a source is given is kept under evidenceDir, unless
// that is empty.
func New(cfg policies.Official, evidenceDir string, now func() time.Time) seam.Officials {
	switch cfg.Kind {
	case policies.FileOfficial:
		return &files{cfg: cfg, evidence: evidence{evidenceDir, now}, read: lookup.Cache[response]{Fresh: time.Minute}}
	case policies.InferenceXOfficial:
		return newAPI(cfg, evidence{evidenceDir, now})
	default:
		return nil
	}
}

// Ledger is a recipe's entry in the store's ledger, as a source.
type Ledger store.Ledger

// Prune has nothing to delete.
func (Ledger) Prune(time.Time, []string) error { return nil }

// Results returns the entry's rows, if the recipe is still the one measured.
func (l Ledger) Results(_ context.Context, r tuner.Recipe) (tuner.Official, error) {
	o := tuner.Official{Source: tuner.LedgerSource}
	switch {
	case len(l.Rows) == 0:
		o.Notes = []string{"The ledger gets its entry when a night first measures the recipe. For published results, give --official FILE or set official.kind."}
	case l.Fingerprint != r.Fingerprint:
		o.Notes = []string{"The recipe has changed since the ledger's entry was measured."}
	default:
		o.Rows = l.Rows
	}
	return o, nil
}

// files serves results from a file or folder.
type files struct {
	cfg policies.Official
	evidence
	read lookup.Cache[response]
}

const keyPlaceholder = "{key}"

func (f *files) Results(ctx context.Context, r tuner.Recipe) (tuner.Official, error) {
	path := strings.ReplaceAll(f.cfg.File, keyPlaceholder, string(r.Key))
	o := tuner.Official{Source: filepath.Base(path)}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) && path != f.cfg.File {
		o.Notes = []string{fmt.Sprintf("There is no file %s.", o.Source)}
		return o, nil
	}
	// A file is read again when it changes, and a folder after a minute.
	version := path
	if err == nil {
		version = fmt.Sprint(path, info.Size(), info.ModTime())
	}
	got, err := f.read.Get(ctx, version, f.now(), func() (response, error) { return f.load(path) })
	if err != nil {
		return o, err
	}
	o.Evidence = got.evidence
	c := curveOf(r, got.rows, f.cfg.Aliases)
	c.publish(&o)
	return o, nil
}

func (f *files) load(path string) (got response, err error) {
	if got.rows, err = results.Read(path); err != nil || f.dir == "" {
		return got, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		// Of a folder, the rows are kept.
		data, err = json.Marshal(got.rows)
		path += ".json"
	}
	if err == nil {
		got.evidence, err = f.keep(filepath.Base(path), data)
	}
	return got, err
}
