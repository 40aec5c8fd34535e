package inferencex_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/recipes/inferencex"
	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

// unpack returns the folder of one of the data set's snapshots.
func unpack(t testing.TB, name string) string {
	t.Helper()
	dir := t.TempDir()
	if out, err := exec.Command("tar", "-xzf", testenv.Data(t, "inferencex/"+name+".tar.gz"), "-C", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return dir
}

func TestPointsAreUpstreams(t *testing.T) {
	for _, name := range []string{"2026-02-19-8d81e0bf4", "2026-05-08-c227f764a", "2026-08-22-843c6254f"} {
		t.Run(name, func(t *testing.T) {
			table, err := os.ReadFile(testenv.Data(t, "inferencex/"+name+".points.tsv"))
			if err != nil {
				t.Fatal(err)
			}
			want := strings.Split(strings.TrimSpace(string(table)), "\n")[1:]
			repo, err := inferencex.Format{}.Read(os.DirFS(unpack(t, name)))
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, r := range repo.Recipes {
				ids := map[tuner.PointID]bool{}
				for _, p := range r.Points {
					got = append(got, fmt.Sprintf("%s\t%d\t%d\t%d\t%d", r.Key, p.ISL, p.OSL, p.Conc, p.GPUs()))
					ids[p.ID()] = true
				}
				if len(ids) != len(r.Points) {
					t.Errorf("%s: %d IDs for %d points", r.Key, len(ids), len(r.Points))
				}
			}
			slices.Sort(got)
			slices.Sort(want)
			if !slices.Equal(got, want) {
				t.Errorf("got %d points that differ from upstream's %d", len(got), len(want))
			}
		})
	}
}
