package report

import (
	"fmt"
	"strings"

	"nightjar/store"
)

// Advice says what to do about an attempt that closed for a reason.
func Advice(r store.Reason) string { return advice[r] }

var advice = map[store.Reason]string{
	store.ReasonRegressed:           "Nothing to do. The change is not proposed again until the recipe changes.",
	store.ReasonNoGain:              "Nothing to do. The change is not proposed again until the recipe changes.",
	store.ReasonInconclusive:        "The noise hides the effect. Quieten the machine or raise verdict.max_rounds, then retry.",
	store.ReasonAccuracyRegressed:   "Nothing to do, unless the evaluation itself is at fault; then mend it and retry.",
	store.ReasonPointMismatch:       "Compare the recipe with its official results by 'nightjar baseline'. It comes back after a pause.",
	store.ReasonBaselineDrift:       "Look into the cluster. If the shift is real, accept goes on despite it; otherwise it comes back after a pause.",
	store.ReasonBaselineUnavailable: "Test the official source with 'nightjar doctor'. It comes back after a pause.",
	store.ReasonImageUnavailable:    "Check the image's name and architecture. It comes back after a pause.",
	store.ReasonIncompatible:        "Read the log, and run the change again with the flags that it needs.",
	store.ReasonEditRefused:         "Make the change by hand, and have Nightjar check the pull request.",
	store.ReasonInfrastructure:      "Read the log. It comes back after a pause; retry brings it back at once.",
	store.ReasonBudgetExhausted:     "Raise the budget, then retry.",
	store.ReasonSuperseded:          "Nothing to do. The next night starts from the recipe as it now is.",
	store.ReasonDuplicate:           "Merge or close the other pull request. It comes back after a pause.",
	store.ReasonExpired:             "Retry, if the change is still wanted.",
	store.ReasonCancelled:           "Retry, if the change is still wanted.",
	store.ReasonClosedByMaintainer:  "Nothing to do. The change is not proposed again until the recipe changes or someone retries.",
}

// Next says what follows from where an attempt stands.
func Next(a *store.Attempt) string {
	switch e := a.Ending; {
	case e != nil && e.Stage != store.StageClose && !a.State.Finished():
		return "Cleanup is pending: Nightjar takes off the sweep label, cancels its runs, waits until they have ended, and closes."
	case a.RetriedAs != 0:
		return fmt.Sprintf("It goes on as attempt %s.", a.RetriedAs)
	case e != nil && e.Reason != "":
		return Advice(e.Reason)
	case e != nil:
		return "Nothing; the attempt is over."
	case a.State == store.InReview && a.Pull != nil && strings.HasPrefix(a.Pull.URL, "file:"):
		return fmt.Sprintf("A person reviews, and runs 'git merge %s' or deletes that branch. Nightjar never merges.", a.Pull.Branch)
	case a.State == store.InReview:
		return "A person reviews and merges. Nightjar never merges."
	case a.Awaits() != "":
		return "A person decides: accept sends it to review as it is, and cancel closes it."
	case a.State == store.Judged && a.Pull != nil && a.Pull.Sweep != nil && a.Pull.Sweep.State != store.SweepPassed:
		return "The repository's own sweep must agree with the rounds. Then a person reviews."
	case a.State == store.Judged:
		return "The pull request becomes ready for review once nothing holds it."
	case a.State == store.Proposed:
		return "It begins once a night has room for it."
	case a.Bisecting() != nil:
		return "The bisection names the last good image, which fresh rounds must then prove."
	case a.State == store.Searching:
		return "The search picks a candidate, which fresh rounds must then prove."
	default:
		return "Rounds go on until the verdict is clear or the attempt's cap is reached."
	}
}

const help = "| Command | Does |\n|---|---|\n" +
	"| `/nightjar check [COMMIT]` | Lints this pull request, and measures its head against its base. A fork's needs the commit. |\n" +
	"| `/nightjar status` | Says where the attempt stands. |\n" +
	"| `/nightjar retry` | Starts a closed attempt again. |\n" +
	"| `/nightjar cancel` | Ends the attempt and its runs. |\n" +
	"| `/nightjar accept` | Overrides a baseline drift, a mixed image bump, a doubt about accuracy or a failed sweep. |\n"

// Reply answers a command that was given in a comment.
func Reply(r store.Request) string {
	m := &markdown{}
	if r.Answer.Text == "" {
		m.paragraph("To "+r.By, "Nightjar takes these commands from people with write permission.")
		return m.String() + help
	}
	m.paragraph("To "+r.By, r.Answer.Text)
	return m.String()
}
