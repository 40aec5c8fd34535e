//go:build race

package githubtest_test

import "testing"

// The rig runs the agent on one goroutine, and the race detector makes it ten
// times slower. So under the detector the stories are told once, and no more.
func TestStories(t *testing.T) {
	t.Parallel()
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			w := quiet(t)
			story(w)
			w.Audit()
		})
	}
}
