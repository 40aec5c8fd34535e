package githubtest_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/fakegithub/cluster"
	"nightjar/internal/test/githubtest"
	"nightjar/internal/test/inferencextest"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

const (
	oldImage   = "lmsysorg/sglang:v0.5.12-rocm700-mi30x"
	newImage   = "lmsysorg/sglang:v0.5.21-rocm720-mi30x"
	sweepLabel = "full-sweep-fail-fast"

	master        = "configs/amd-master.yaml"
	changelog     = "perf-changelog.yaml"
	staleScript   = "benchmarks/single_node/fixed_seq_len/dsr1_fp8_mi325x_mtp.sh"
	tunableScript = "benchmarks/single_node/fixed_seq_len/dsr1_fp8_mi355x.sh"
)

// world is a rig on an InferenceX-shaped repository, with a maintainer's view of it.
type world struct {
	*githubtest.Rig
	*testing.T
}

// quiet returns a world in which nights find nothing to propose.
func quiet(t *testing.T) world {
	t.Helper()
	t.Parallel()
	return newWorld(t, files())
}

func newWorld(t *testing.T, files map[string]string) world {
	t.Helper()
	w := world{githubtest.New(t, files), t}
	w.Stride = 22 * time.Minute // a run of the cluster's takes just less
	return w
}

// files leaves out the recipes that no test here uses, since each costs time to read.
func files() map[string]string {
	files := inferencextest.Files()
	delete(files, "configs/nvidia-master.yaml")
	return files
}

// bumping returns a world whose next night proposes a bump of one recipe.
func bumping(t *testing.T) world {
	t.Helper()
	w := quiet(t)
	w.offerBump()
	return w
}

// offerBump also publishes results for the recipe, at its five points and at five that it has since dropped.
func (w world) offerBump() {
	w.Registry, w.Config.Recipes.Include = githubtest.Images{oldImage: newImage}, []string{string(inferencextest.Stale)}
	recipes := w.Cluster.Recipes(w.main())
	recipe := recipes[slices.IndexFunc(recipes, func(r tuner.Recipe) bool { return r.Key == inferencextest.Stale })]
	points := slices.Clone(recipe.Points)
	for _, p := range recipe.Points {
		p.ISL = 1024
		points = append(points, p)
	}
	w.Config.Official.Kind, w.Config.Official.File = policies.FileOfficial, filepath.Join(w.TempDir(), "official.json")
	if err := os.WriteFile(w.Config.Official.File, cluster.Published(recipe, points), 0o600); err != nil {
		w.Fatal(err)
	}
}

// newImageRuns sets the speed of the new image, where 1 is that of the old.
func (w world) newImageRuns(speed float64) {
	w.Cluster.Behave = func(t cluster.Trial, r *cluster.Result) {
		if t.Recipe.Image == newImage {
			r.Speed = speed
		}
	}
}

func (w world) main() tuner.Commit { return w.GitHub.Head(fakegithub.DefaultBranch) }

func (w world) pull(number int) fakegithub.Pull {
	w.Helper()
	pulls := w.GitHub.Pulls()
	if number > len(pulls) {
		w.Fatalf("there is no pull request #%d", number)
	}
	return pulls[number-1]
}

// edited returns a file of main with the first match of old replaced.
func (w world) edited(file, old, replacement string) string {
	w.Helper()
	text := w.GitHub.File(w.main(), file)
	w.contains(file, text, old)
	return strings.Replace(text, old, replacement, 1)
}

// logged returns main's changelog with one more entry.
func (w world) logged(key tuner.Key, link string) string {
	return w.GitHub.File(w.main(), changelog) + "\n- config-keys:\n    - " + string(key) +
		"\n  description:\n    - \"Another change\"\n  pr-link: " + w.GitHub.URL + "/" + fakegithub.Repository + "/pull/" + link + "\n"
}

// moreDecodeSteps is a change to a flag that the engine no longer reads.
func (w world) moreDecodeSteps() map[string]string {
	return map[string]string{tunableScript: w.edited(tunableScript, "decode-steps 4", "decode-steps 8"), changelog: w.logged(inferencextest.Tunable, "1")}
}

// marked returns the bodies of Nightjar's comments of one kind on a pull request.
func (w world) marked(number int, kind string) []string {
	var bodies []string
	for _, c := range w.GitHub.Comments(number) {
		if strings.Contains(c.Body, "<!-- nightjar:"+kind+"-") {
			bodies = append(bodies, c.Body)
		}
	}
	return bodies
}

func (w world) status(number int) string {
	w.Helper()
	bodies := w.marked(number, "status")
	if len(bodies) != 1 {
		w.Fatalf("pull request #%d has %d status comments", number, len(bodies))
	}
	return bodies[0]
}

// ask writes a command, and returns Nightjar's answer.
func (w world) ask(number int, author, command string) string {
	w.Helper()
	before := len(w.marked(number, "reply"))
	w.GitHub.Say(number, author, command)
	w.Until(command+" is answered", func() bool { return len(w.marked(number, "reply")) > before })
	return w.marked(number, "reply")[before]
}

// listening starts the agent, which heeds only the comments written since.
func (w world) listening() {
	w.Until("the agent listens", func() (heard bool) {
		w.View(func(tx *store.Tx) { heard = !tx.Control().Heard.IsZero() })
		return heard
	})
}

func (w world) closedAs(id store.ID, reason store.Reason) *store.Attempt {
	w.Helper()
	a := w.Await(id, store.Closed)
	if a.Ending.Reason != reason {
		w.Fatalf("attempt %s closed as %s, want %s: %s", id, a.Ending.Reason, reason, a.Ending.Detail)
	}
	return a
}

// slowSweeps has the repository's own sweeps last long enough for people to act meanwhile.
func (w world) slowSweeps(takes time.Duration) {
	w.Cluster.Behave = func(t cluster.Trial, r *cluster.Result) {
		if t.Sweep {
			r.Takes = takes
		}
	}
}

// drafted ticks until an attempt has its pull request and a job under way.
func (w world) drafted(id store.ID) {
	w.Helper()
	w.Until("the draft is being measured", func() bool { return w.count("dispatch") > 0 && w.Attempt(id).Pull.Number > 0 })
}

// waiting ticks until an attempt says that it waits for something.
func (w world) waiting(id store.ID, text string) {
	w.Helper()
	w.Until("the attempt says: "+text, func() bool { a := w.Attempt(id); return a != nil && strings.Contains(a.Activity, text) })
}

// sweeping ticks until the repository's own sweep holds GPUs for an attempt.
func (w world) sweeping(id store.ID) {
	w.Helper()
	w.Until("the sweep runs", func() bool {
		a := w.Attempt(id)
		return a != nil && a.Pull != nil && a.Pull.Sweep != nil && a.Pull.Sweep.State == store.SweepRunning
	})
}

// count counts the writes to GitHub that begin with some text.
func (w world) count(prefix string) int {
	return len(slices.DeleteFunc(w.GitHub.Journal(), func(line string) bool { return !strings.HasPrefix(line, prefix) }))
}

// sweeps counts the repository's own sweeps that had jobs to run.
func (w world) sweeps() int {
	return len(slices.DeleteFunc(w.GitHub.Runs(), func(r fakegithub.Run) bool { return r.Event != "pull_request" || r.Idle }))
}

// inOrder checks that some writes to GitHub held each text, in this order.
func (w world) inOrder(texts ...string) {
	w.Helper()
	rest := w.GitHub.Journal()
	for _, text := range texts {
		i := slices.IndexFunc(rest, func(line string) bool { return strings.Contains(line, text) })
		if i < 0 {
			var all []string
			for _, line := range w.GitHub.Journal() {
				first, _, _ := strings.Cut(line, "\n")
				all = append(all, first)
			}
			w.Fatalf("%q does not come in its turn of %q; the writes were:\n%s", text, texts, strings.Join(all, "\n"))
		}
		rest = rest[i+1:]
	}
}

func (w world) contains(what, text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

func equal[T comparable](w world, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Errorf("%s: got %v, want %v", what, got, want)
	}
}
