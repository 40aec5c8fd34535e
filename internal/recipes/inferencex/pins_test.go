package inferencex_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"nightjar/internal/recipes/inferencex"
)

func TestADigestIsPinnedOnlyWhereTheLauncherTakesIt(t *testing.T) {
	const entry = "%s:\n  image: %s\n  runner: %s\n"
	pinned := "org/srv:v1@sha256:" + strings.Repeat("0", 64)
	for _, tc := range []struct {
		name, launcher, pool string
		tagOnly              bool
	}{
		{"Enroot", "enroot import docker://$IMAGE", "b200", true},
		{"a comment", "# not for @sha256: images\nsrun --container-image=$IMAGE", "b200", true},
		{"respelt", "[[ $IMAGE == *@sha256:* ]] && IMAGE=$(respell)\nenroot import docker://$IMAGE", "b200", false},
		{"Docker", "docker run $IMAGE", "b200", false},
		{"a pool that runs one", "enroot import docker://$IMAGE", "h100", false},
	} {
		master := fmt.Sprintf(entry+entry, "a", "org/srv:v1", "h100", "b", pinned, tc.pool)
		got, err := inferencex.Format{}.Read(fstest.MapFS{
			"configs/nvidia-master.yaml": {Data: []byte(master)},
			"runners/launch_h100-cw.sh":  {Data: []byte(tc.launcher)},
		})
		if err != nil || got.Recipes[0].TagOnly != tc.tagOnly || got.Recipes[1].TagOnly {
			t.Errorf("%s: got %+v, %v", tc.name, got.Recipes, err)
		}
	}
}
