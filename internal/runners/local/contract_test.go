package local_test

import (
	"testing"

	"nightjar/agent/seam"
	"nightjar/internal/test/runnertest"
)

func TestContract(t *testing.T) {
	for name, test := range runnertest.Contract {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			test(t, runnertest.Subject{Rig: r.Rig, Runner: func() seam.Runner { return r.runner() }})
		})
	}
}
