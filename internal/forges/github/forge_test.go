package github_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"nightjar/agent/seam"
	"nightjar/internal/forges/github"
	"nightjar/internal/githubapi"
	"nightjar/internal/test/fakegithub"
	"nightjar/tuner"
)

const branch = "nightjar/bump"

type hub struct {
	*fakegithub.Server
	*testing.T
	api   *githubapi.Client
	forge *github.Forge
}

func newHub(t *testing.T, app bool) hub {
	t.Helper()
	t.Parallel()
	s := fakegithub.New(t, map[string]string{"README.md": "Recipes\n"})
	s.Push(branch, map[string]string{"a": "a"})
	cfg := s.Config()
	if app {
		cfg = s.AppConfig()
	}
	api, err := githubapi.New(cfg, s.Dir, s.Clock, http.DefaultTransport)
	if err != nil {
		t.Fatal(err)
	}
	return hub{s, t, api, github.New(api)}
}

func asUserAndApp(t *testing.T, test func(h hub, login string)) {
	t.Helper()
	t.Parallel()
	for _, login := range []string{fakegithub.Bot, fakegithub.App} {
		t.Run(login, func(t *testing.T) { test(newHub(t, login == fakegithub.App), login) })
	}
}

func (h hub) try(d seam.Desired) (seam.Pull, error) {
	d.Branch, d.Base = branch, fakegithub.DefaultBranch
	return h.forge.Ensure(h.Context(), d)
}

func (h hub) ensure(d seam.Desired) seam.Pull {
	h.Helper()
	pull, err := h.try(d)
	if err != nil {
		h.Fatal(err)
	}
	return pull
}

func (h hub) open() seam.Pull {
	h.Helper()
	return h.ensure(seam.Desired{Title: "Bump", Body: "Why", State: tuner.PullDraft})
}

func status(body string) []seam.Comment { return []seam.Comment{{Marker: "status-1", Body: body}} }

func TestEnsureWritesOnlyWhatDiffersThoughEveryReplyIsLost(t *testing.T) {
	h := newHub(t, true)
	if _, err := h.api.Self(t.Context()); err != nil {
		t.Fatal(err)
	}
	h.Intercept(func(r *http.Request) fakegithub.Fault { return fakegithub.Fault{LoseReply: r.Method != http.MethodGet} })
	for _, d := range []seam.Desired{
		{Title: "Bump", Body: "Why", State: tuner.PullDraft, Comments: status("one")},
		{Title: "Bump", Body: "Why not", State: tuner.PullOpen, Comments: status("two"), AddLabels: []string{"a/b c"}},
		{State: tuner.PullDraft},
		{State: tuner.PullClosed, Comments: status("three"), RemoveLabels: []string{"a/b c"}},
		{Title: "Bump", State: tuner.PullOpen, AddLabels: []string{"late"}},
	} {
		var err error
		for range 6 {
			_, err = h.try(d)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	for _, line := range h.Journal() {
		got = append(got, strings.Fields(line)[0])
	}
	if want := strings.Fields("open comment edit recomment ready label draft recomment unlabel close"); !slices.Equal(got, want) {
		t.Errorf("the writes were %q, want %q", got, want)
	}
}

func TestOnlyAPullRequestThatIsSurelyAbsentIsReportedSo(t *testing.T) {
	h := newHub(t, false)
	h.OpenPull(fakegithub.Visitor, branch, map[string]string{"b": "b"}) // a fork's branch of the same name
	if _, err := h.try(seam.Desired{State: tuner.PullClosed}); !errors.Is(err, seam.ErrNoPull) {
		t.Errorf("closing none gave %v", err)
	}
	if _, err := h.forge.Observe(t.Context(), seam.PullRef{Number: 9}); !errors.Is(err, seam.ErrNoPull) {
		t.Errorf("an unknown number gave %v", err)
	}
	h.Hide(true)
	if _, err := h.forge.Observe(t.Context(), seam.PullRef{Number: 1}); err == nil || errors.Is(err, seam.ErrNoPull) {
		t.Errorf("a hidden repository gave %v", err)
	}
}

func TestMergeIsSeenByNumberAndByBranch(t *testing.T) {
	h := newHub(t, false)
	h.Merge(h.open().Number)
	for _, ref := range []seam.PullRef{{Number: 1}, {Branch: branch}} {
		if pull, err := h.forge.Observe(t.Context(), ref); err != nil || pull.State != tuner.PullMerged {
			t.Errorf("%+v is %s, %v", ref, pull.State, err)
		}
	}
}

func TestOversizedTextIsCutToFit(t *testing.T) {
	h := newHub(t, false)
	long := strings.Repeat("性能", 20_000)
	h.ensure(seam.Desired{Title: long, Body: long, State: tuner.PullOpen, Comments: status(long)})
	h.ensure(seam.Desired{Comments: status(long)})
	if comments := h.Comments(1); len(comments) != 1 || !utf8.ValidString(comments[0].Body) || strings.ContainsRune(comments[0].Body+h.Pulls()[0].Body, utf8.RuneError) {
		t.Errorf("there are %d comments, or a character was split", len(comments))
	}
}

func TestAnotherPersonsMarkerIsNotTakenOver(t *testing.T) {
	h := newHub(t, false)
	const forged = "Mine\n\n<!-- nightjar:status-1 -->"
	h.Say(h.open().Number, fakegithub.Visitor, forged)
	h.ensure(seam.Desired{Comments: status("Ours")})
	if comments := h.Comments(1); len(comments) != 2 || comments[0].Body != forged {
		t.Errorf("the comments are %+v", comments)
	}
}

func TestLockedConversationDoesNotBlockClosing(t *testing.T) {
	h := newHub(t, false)
	h.Lock(h.open().Number)
	if pull := h.ensure(seam.Desired{State: tuner.PullClosed, Comments: status("Closed")}); pull.State != tuner.PullClosed {
		t.Errorf("it is %s", pull.State)
	}
}

func TestLabelGoesBackOnlyIfNightjarTookItOff(t *testing.T) {
	asUserAndApp(t, func(h hub, login string) {
		sweep := []string{"sweep"}
		h.open()
		h.ensure(seam.Desired{AddLabels: sweep})
		h.ensure(seam.Desired{RemoveLabels: sweep})
		if pull := h.ensure(seam.Desired{Body: "A new body", AddLabels: sweep}); len(pull.Labels) != 1 {
			h.Error("the label did not go back after Nightjar's own removal")
		}
		// With a user's token, the person may well be that user.
		person := map[string]string{fakegithub.Bot: fakegithub.Bot, fakegithub.App: fakegithub.Maintainer}[login]
		h.Unlabel(1, person, "sweep")
		if pull := h.ensure(seam.Desired{AddLabels: sweep}); len(pull.Labels) != 0 {
			h.Errorf("the label went back after %s took it off", person)
		}
	})
}

func TestCommands(t *testing.T) {
	asUserAndApp(t, func(h hub, login string) {
		h.Say(h.open().Number, fakegithub.Maintainer, "/nightjar old")
		h.Close(1)
		h.Clock.Advance(time.Hour)
		since := h.Clock.Now()
		for _, role := range []string{"admin", "maintain", "write", "triage", "read"} {
			h.Grant(role, role)
			h.Say(1, role, "/nightjar retry")
		}
		h.Say(1, "stranger", "/nightjar retry")
		h.Say(99, fakegithub.Maintainer, "/nightjar on-an-issue")
		h.ensure(seam.Desired{Comments: status("/nightjar own")})
		edited := h.Say(1, fakegithub.Maintainer, "Hello")
		h.Clock.Advance(time.Minute)
		h.EditComment(edited, "/nightjar edited")
		for range 100 {
			h.Say(1, fakegithub.Visitor, "More than a page")
		}
		h.Say(1, login, "/nightjar by-hand")

		commands, err := h.forge.Commands(h.Context(), since)
		var got []string
		for _, c := range commands {
			got = append(got, fmt.Sprint(c.Author, c.Words, c.Allowed))
		}
		want := []string{"admin[retry] true", "maintain[retry] true", "write[retry] true", "triage[retry] false", "read[retry] false", "stranger[retry] false"}
		if login == fakegithub.Bot {
			want = append(want, login+"[by-hand] true")
		}
		if err != nil || !slices.Equal(got, want) {
			h.Errorf("got %q and %v, want %q", got, err, want)
		}
	})
}

func TestPermissionThatCannotBeReadRefusesNobody(t *testing.T) {
	h := newHub(t, false)
	h.Say(h.open().Number, fakegithub.Maintainer, "/nightjar retry")
	h.Deny(fakegithub.ReadMetadata)
	if commands, err := h.forge.Commands(t.Context(), fakegithub.Start); err == nil || commands != nil {
		t.Errorf("got %+v, %v", commands, err)
	}
}

func TestDiagnoseNamesEachMissingPermissionAndChangesNothing(t *testing.T) {
	asUserAndApp(t, func(h hub, _ string) {
		var want []string
		expect := func() {
			h.Helper()
			var failed []string
			for _, check := range h.forge.Diagnose(h.Context()) {
				if check.Err != nil {
					failed = append(failed, strings.TrimPrefix(check.Name, "GitHub permission: "))
				}
			}
			if !slices.Equal(failed, want) {
				h.Errorf("%q failed, want %q", failed, want)
			}
		}
		expect()
		for i, p := range []fakegithub.Permission{fakegithub.WriteContents, fakegithub.WritePulls, fakegithub.ReadMetadata} {
			h.Deny(p)
			want = append(want, []string{"Contents", "Pull requests", "Metadata"}[i])
			expect()
		}
		h.Hide(true)
		want = []string{"GitHub repository"}
		expect()
		if journal := h.Journal(); len(journal) > 0 {
			h.Errorf("it wrote %q", journal)
		}
	})
}

func TestPullRequestOfATransferredRepositoryIsFoundByItsBranch(t *testing.T) {
	h := newHub(t, false)
	h.api.Owner, h.api.Name, _ = strings.Cut(fakegithub.FormerName, "/")
	h.open()
	if pull := h.ensure(seam.Desired{State: tuner.PullClosed, Comments: status("Closed")}); pull.Number != 1 || h.Pulls()[0].State != tuner.PullClosed {
		t.Errorf("got %+v", pull)
	}
}

func TestRefusalThatOnlyAPersonCanMendNamesItsRemedy(t *testing.T) {
	h := newHub(t, false)
	h.NoDrafts = true
	if _, err := h.try(seam.Desired{Title: "Bump", State: tuner.PullDraft}); !errors.Is(err, seam.ErrNoDrafts) || len(h.Pulls()) > 0 {
		t.Errorf("a refused draft gave %v", err)
	}
	h.Deny(fakegithub.WriteIssues)
	if _, err := h.try(seam.Desired{Title: "Bump", State: tuner.PullOpen, AddLabels: []string{"sweep"}}); !strings.Contains(fmt.Sprint(err), "has no label sweep") {
		t.Errorf("a missing label gave %v", err)
	}
}

func TestWorkflowsOwnTokenIsDiagnosed(t *testing.T) {
	h := newHub(t, false)
	h.ActAs("github-actions[bot]")
	if checks := h.forge.Diagnose(t.Context()); !strings.Contains(fmt.Sprint(checks[0].Err), "start no sweep") {
		t.Errorf("got %+v", checks)
	}
}
