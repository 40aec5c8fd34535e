package jobdir

import (
	"os"
	"reflect"
	"testing"

	"nightjar/internal/runners/container"
)

func TestAJobQueuedBeforeAnUpgradeKeepsItsHost(t *testing.T) {
	for runner, want := range map[string]Host{
		"local": {Engines: container.OnHost},
		"slurm": {Allocated: true, Engines: container.InAllocation},
	} {
		dir := Dir(t.TempDir())
		if err := os.WriteFile(dir.Path("job.json"), []byte(`{"Runner":"`+runner+`","Count":8}`), 0o600); err != nil {
			t.Fatal(err)
		}
		if spec, err := dir.Spec(); err != nil || spec.Count != 8 || !reflect.DeepEqual(spec.Host, want) {
			t.Errorf("%s: %d GPUs on %+v: %v", runner, spec.Count, spec.Host, err)
		}
	}
}
