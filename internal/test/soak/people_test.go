package soak

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"nightjar/internal/git"
	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/testenv"
	"nightjar/store"
	"nightjar/tuner"
)

// people is what the maintainers have done.
type people struct {
	logged   tuner.Commit         // main's last commit to the changelog
	pushed   map[int]tuner.Commit // their commits on Nightjar's branches, by pull request
	commands map[int]int          // how many they gave, by pull request
}

func ours(p fakegithub.Pull) bool { return strings.HasPrefix(p.Branch, git.BranchPrefix) }

func (w *world) say(number int, command string) {
	if w.commands == nil {
		w.commands = map[int]int{}
	}
	w.commands[number]++
	w.GitHub.Say(number, fakegithub.Maintainer, "/nightjar "+command)
}

// workday has the maintainers look at each pull request once, and do some work of their own.
func (w *world) workday() {
	var summaries []store.Summary
	w.View(func(tx *store.Tx) { summaries = slices.Collect(tx.Summaries()) })
	for _, s := range slices.Backward(summaries) {
		if s.Pull != nil && s.Kind.Proposes() && (!s.State.Finished() || w.GitHub.Clock.Now().Sub(s.Moved) < day) {
			w.review(w.Attempt(s.ID))
		} else if s.Pull != nil && w.pushed[s.Pull.Number] != "" && w.GitHub.Clock.Now().Sub(s.Moved) > 7*day {
			// They delete a branch that Nightjar has left to them.
			testenv.Git(w.t, w.GitHub.Dir, "update-ref", "-d", "refs/heads/"+s.Pull.Branch)
			delete(w.pushed, s.Pull.Number)
		}
	}
	for _, p := range w.GitHub.Pulls() {
		if !ours(p) && p.State.Live() && w.chance(0.4) {
			w.GitHub.Close(p.Number)
		}
	}
	switch w.pick(8) {
	case 0, 1:
		w.GitHub.Push(fakegithub.DefaultBranch, map[string]string{"NEWS.md": w.GitHub.Clock.Now().String()})
	case 2:
		// Half of their edits are to a recipe that Nightjar is working on.
		model := modelOf(w.pick(w.recipes))
		if len(summaries) > 0 && len(summaries[0].Recipes) > 0 && w.chance(0.5) {
			model, _, _ = strings.Cut(string(summaries[0].Recipes[0]), "-")
		}
		w.logged = w.GitHub.Push(fakegithub.DefaultBranch, w.edit(model, 1))
		w.publish()
	case 3:
		number := len(w.GitHub.Pulls()) + 1
		w.say(w.GitHub.OpenPull(fakegithub.Maintainer, fmt.Sprint("idea-", number), w.edit(modelOf(w.pick(w.recipes)), number)), "check")
	}
}

func (w *world) review(a *store.Attempt) {
	p := w.GitHub.Pulls()[a.Pull.Number-1]
	mergeable := w.logged == "" || w.GitHub.Contains(p.Head, w.logged)
	switch {
	case a.Awaits() != "" && w.chance(0.5):
		w.say(p.Number, "accept")
	case !p.State.Live():
		if p.State == tuner.PullClosed && w.chance(0.1) {
			w.say(p.Number, "retry")
		}
	case a.State == store.InReview && mergeable && w.chance(0.75):
		w.GitHub.Merge(p.Number)
		w.logged = w.main()
		w.publish()
		w.For(30 * time.Minute)
	case w.chance(0.05) || w.pushed[p.Number] != "" && !mergeable:
		w.GitHub.Close(p.Number)
	case w.chance(0.1):
		if w.pushed == nil {
			w.pushed = map[int]tuner.Commit{}
		}
		w.pushed[p.Number] = w.GitHub.Push(p.Branch, map[string]string{fmt.Sprint("notes/", p.Number): w.GitHub.Clock.Now().String()})
	case w.chance(0.3):
		w.say(p.Number, []string{"status", "status", "help", "cancel"}[w.pick(4)])
	}
}

// edit changes a recipe's environment, with an entry in the changelog.
func (w *world) edit(model string, pull int) map[string]string {
	main := w.main()
	export := fmt.Sprintf("export SGLANG_TWEAK_%d=1\nexport SGLANG_USE_AITER", w.GitHub.Clock.Now().YearDay())
	return map[string]string{
		scriptOf(model): strings.Replace(w.GitHub.File(main, scriptOf(model)), "export SGLANG_USE_AITER", export, 1),
		changelog: w.GitHub.File(main, changelog) + fmt.Sprintf(
			"\n- config-keys:\n    - %s-fp8-mi355x-sglang\n  description:\n    - \"A tweak\"\n  pr-link: https://github.com/%s/pull/%d\n", model, fakegithub.Repository, pull),
	}
}
