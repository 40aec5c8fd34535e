package doctor

import (
	"strings"
	"testing"
	"testing/fstest"

	"nightjar/internal/checklist"
	"nightjar/tuner"
)

func TestARecipeThatNeedsASubmoduleIsNamed(t *testing.T) {
	tree := fstest.MapFS{
		".gitmodules":    {Data: []byte("[submodule \"h\"]\r\n\tpath = vendor/harness\r\n\turl = ../harness.git\r\n")},
		"recipes/a.yaml": {Data: []byte("script: ./bench.sh\n")},
		"bench.sh":       {Data: []byte("python3 ./vendor/harness/run.py\n")},
		"recipes/b.yaml": {Data: []byte("script: vendor/harness-two/run\n")},
	}
	var said []checklist.Check
	e := &exam{List: func(c checklist.Check) { said = append(said, c) }}
	e.submodules(tree, []tuner.Recipe{
		{Key: "a", Files: []string{"recipes/a.yaml", "bench.sh"}},
		{Key: "b", Files: []string{"recipes/b.yaml"}},
	})
	if len(said) != 1 || said[0].Name != "recipe a" || !strings.Contains(said[0].Detail, "vendor/harness") {
		t.Errorf("doctor says %+v", said)
	}
}
