package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"nightjar/internal/git"
	"nightjar/internal/input"
	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
)

var notInBranch = regexp.MustCompile(`[^A-Za-z0-9.]+|\.{2,}`)

// want saves the intent to have a pull request on a base. Publish carries it out.
func (a *Agent) want(t *task, base *snapshot, state tuner.PullState) {
	if t.Pull == nil {
		name := strings.Trim(notInBranch.ReplaceAllString(string(t.Keys[0]), "-"), "-.")
		t.Pull = &store.Pull{Branch: git.BranchPrefix + name[:min(len(name), 80)] + "-" + t.Token, Base: base.commit}
		t.Pull.Style = store.Style{Chinese: base.Conventions.Chinese, Disclosure: base.Conventions.Disclosure}
		if chinese := a.p.Config.PullRequest.Chinese; chinese != nil {
			t.Pull.Style.Chinese = *chinese
		}
	}
	if state != "" {
		t.Pull.Wanted = state
	}
	t.dirty = true
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// publish brings the branch and the pull request in line with the attempt.
func (a *Agent) publish(ctx context.Context, t *task) error {
	p := t.Pull
	if p == nil || t.published || t.Ending != nil || !p.Theirs && p.Wanted == "" {
		return nil
	}
	if err := a.recoverPull(ctx, t); err != nil {
		return err
	}
	// The first pass opens the pull request, and the second links the changelog to it.
	for number := -1; number != p.Number && t.Ending == nil; {
		number = p.Number
		refused := a.updateBranch(ctx, t)
		if refused != nil && p.Pushed == "" || t.Ending != nil {
			return refused
		}
		// Nothing is called ready while the branch lags behind the evidence.
		desired := Desired{}
		if refused == nil && p.Wanted != p.Asked && (p.Foreign == "" || p.Wanted == tuner.PullDraft) {
			desired.State = p.Wanted
		}
		if err := errors.Join(a.tell(ctx, t, desired), refused); err != nil {
			return err
		}
	}
	t.published = true
	return nil
}

// recoverPull looks for a pull request that was opened by a step that then failed.
func (a *Agent) recoverPull(ctx context.Context, t *task) error {
	if t.Pull.Number > 0 || t.Pull.Pushed == "" {
		return nil
	}
	pull, err := a.p.Forge.Observe(ctx, PullRef{Branch: t.Pull.Branch})
	if errors.Is(err, ErrNoPull) {
		return nil
	}
	if err != nil {
		return err
	}
	a.see(t, pull)
	return a.save(t)
}

// tell sends the forge the attempt's text, if that has changed or more is asked.
func (a *Agent) tell(ctx context.Context, t *task, d Desired) error {
	p := t.Pull
	evidence := store.Evidence{Attempt: t.Attempt, Jobs: t.jobs}
	notice := a.p.Config.PullRequest.Notice
	status := report.Status(evidence, notice)
	d.PullRef = PullRef{Number: p.Number, Branch: p.Branch}
	d.Comments = append([]Comment{{Marker: "status-" + t.name(), Body: status}}, d.Comments...)
	if !p.Theirs {
		d.Base, d.Title, d.Body = t.BaseBranch, report.Title(t.Attempt), report.Body(evidence, notice)
	}
	told := digest(d.Title, d.Body, status)
	if told == p.Told && d.State == "" && len(d.AddLabels)+len(d.RemoveLabels) == 0 && len(d.Comments) == 1 {
		return nil
	}
	if err := a.save(t); err != nil {
		return err
	}
	pull, err := a.p.Forge.Ensure(ctx, d)
	if err != nil {
		return err
	}
	if asked := cmp.Or(d.State, p.Asked); told != p.Told || asked != p.Asked {
		p.Told, p.Asked, t.dirty = told, asked, true
	}
	a.see(t, pull)
	return a.save(t)
}

// updateBranch adds a commit if the change, its base or its link has moved on.
// Once someone else has pushed, the branch is theirs.
func (a *Agent) updateBranch(ctx context.Context, t *task) error {
	p := t.Pull
	if err := a.push(ctx, t); err != nil || p.Theirs || p.Foreign != "" || t.State == store.Preflight {
		return err
	}
	change := t.Change()
	built := digest(change.String(), string(p.Base), fmt.Sprint(p.Number))
	if built == p.Built {
		return nil
	}
	base, err := a.snapshot(ctx, p.Base)
	if err != nil {
		return err
	}
	edit, err := base.format.Edit(base.tree, t.Keys, change, PullLink{Number: p.Number, URL: p.URL})
	if input.IsError(err) {
		t.close(store.ReasonSuperseded, "The change no longer applies to %s: %v", t.BaseBranch, err)
		return a.save(t)
	}
	if err != nil {
		return err
	}
	if p.Head, err = a.nextHead(ctx, t, edit); err != nil {
		return err
	}
	// The candidate was made before there was a pull request for its changelog to link to.
	if t.Latest().Diff, err = a.p.Clone.Diff(ctx, p.Base, p.Head); err != nil {
		return err
	}
	p.Built, t.dirty = built, true
	if err := a.save(t); err != nil {
		return err
	}
	return a.push(ctx, t)
}

// nextHead returns a commit on top of the branch whose tree is the base with
// the edit. Making the edit afresh is what keeps a changelog from conflicting.
func (a *Agent) nextHead(ctx context.Context, t *task, edit Edit) (tuner.Commit, error) {
	p := t.Pull
	d := git.Draft{From: p.Base, Files: edit.Files, Parents: []tuner.Commit{p.Base}, Message: report.CommitMessage(t.Attempt), At: a.now(), Owner: t.Token}
	if p.Head == "" {
		return a.p.Clone.Commit(ctx, d)
	}
	holdsBase, err := a.p.Clone.IsAncestor(ctx, p.Base, p.Head)
	if err != nil {
		return "", err
	}
	if !holdsBase {
		d.Parents, d.Message = []tuner.Commit{p.Head, p.Base}, fmt.Sprintf("Merge %s into %s", t.BaseBranch, p.Branch)
		return a.p.Clone.Commit(ctx, d)
	}
	d.Parents = []tuner.Commit{p.Head}
	if len(t.Candidates) == 1 {
		d.Message = "chore: link the changelog entry to its pull request"
	}
	head, err := a.p.Clone.Commit(ctx, d)
	if err != nil {
		return "", err
	}
	if changed, err := a.p.Clone.Changed(ctx, p.Head, head); err != nil || len(changed) == 0 {
		return p.Head, err
	}
	return head, nil
}

func (a *Agent) push(ctx context.Context, t *task) error {
	p := t.Pull
	if p.Theirs || p.Foreign != "" || p.Head == p.Pushed {
		return nil
	}
	remote, err := a.p.Clone.Head(ctx, p.Branch)
	switch {
	case err != nil:
		return err
	case remote == "" && p.Pushed != "":
		return fmt.Errorf("branch %s has been deleted", p.Branch)
	case remote != p.Head && remote != p.Pushed:
		t.yield(remote)
		return a.save(t)
	case remote != p.Head:
		if err := a.clearForPush(ctx, t); err != nil {
			return err
		}
		if err := a.p.Clone.Push(ctx, p.Head, p.Branch); err != nil {
			return err
		}
	}
	p.Pushed, t.dirty = p.Head, true
	return a.save(t)
}

// yield leaves the branch to whoever pushed a commit to it.
func (t *task) yield(commit tuner.Commit) {
	t.Pull.Foreign = commit
	t.log("Someone else pushed %.8s, so Nightjar pushes no more to the branch; its evidence is for %.8s", commit, t.Pull.Pushed)
}
