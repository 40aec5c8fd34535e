package worker

import (
	"os"
	"path/filepath"

	"nightjar/internal/loadgen"
)

// dataset is a file's records, or why it has none. That is no fault in a
// script's recipe, whose harness may have a format of its own.
type dataset struct {
	loadgen.Dataset
	err error
}

// readDatasets reads each dataset of the job once, and teaches it to the censor.
func (w *worker) readDatasets() {
	w.datasets = map[string]dataset{}
	for _, arm := range w.Job.Launches {
		l := &launch{worker: w, Launch: arm}
		stages, _ := l.plan() // a launch that cannot be planned fails in its turn
		for _, s := range stages {
			for _, st := range s.steps {
				if _, read := w.datasets[l.datasetPath(st)]; !read && st.point.Dataset != "" {
					set, err := st.setup.Workload.ReadDataset(os.DirFS(l.datasetHome(st)))
					w.datasets[l.datasetPath(st)] = dataset{set, err}
					w.censor.Learn(set)
					if l.recipe.Script != "" || l.recipe.Eval != "" {
						w.censor.LearnFile(os.DirFS(l.datasetHome(st)), st.setup.Workload.Dataset)
					}
				}
			}
		}
	}
}

// datasetHome returns the checkout that a point's dataset is read from: the
// control's, so that both arms get the same requests.
func (l *launch) datasetHome(st step) string {
	home := l.dir.Checkout(l.control())
	if _, err := os.Stat(filepath.Join(home, st.setup.Workload.Dataset)); err != nil {
		return l.dir.Checkout(l.Launch)
	}
	return home
}

func (l *launch) datasetPath(st step) string {
	return filepath.Join(l.datasetHome(st), st.setup.Workload.Dataset)
}
