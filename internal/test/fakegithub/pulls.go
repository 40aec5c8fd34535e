package fakegithub

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

const maxText = 65536

// Pull is a pull request as a test sees it.
type Pull struct {
	Number       int
	Author       string
	Title, Body  string
	Branch, Base string
	Head         tuner.Commit
	State        tuner.PullState
	Labels       []string
	Fork         bool
}

type pull struct {
	Pull
	opened, ended time.Time
	events        []event
	locked        bool
	queued        bool
}

// Pulls returns every pull request, the oldest first.
func (s *Server) Pulls() []Pull {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.syncPulls()
	var pulls []Pull
	for _, p := range s.pulls {
		pulls = append(pulls, p.snapshot())
	}
	return pulls
}

func (p *pull) snapshot() Pull {
	copied := p.Pull
	copied.Labels = slices.Clone(p.Labels)
	return copied
}

// OpenPull opens a person's pull request that changes files. Visitor's comes from a fork.
func (s *Server) OpenPull(author, branch string, files map[string]string) int {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	p := Pull{Author: author, Title: "Change " + branch, Branch: branch, Base: DefaultBranch, State: tuner.PullOpen, Fork: author == Visitor}
	if p.Fork {
		p.Head = s.commit("refs/heads/"+DefaultBranch, pullRef(len(s.pulls)+1), files)
	} else {
		p.Head = s.Push(branch, files)
	}
	return s.open(p).Number
}

// PushToFork adds a commit to a pull request from a fork.
func (s *Server) PushToFork(number int, files map[string]string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pulls[number-1].Head = s.commit(pullRef(number), pullRef(number), files)
}

// Close closes a pull request as a person.
func (s *Server) Close(number int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(s.pull(int64(number)), tuner.PullClosed)
}

// Ready marks a draft ready as a person.
func (s *Server) Ready(number int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pull(int64(number)).State = tuner.PullOpen
}

// Lock locks a pull request's conversation against Nightjar.
func (s *Server) Lock(number int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pull(int64(number)).locked = true
}

// Merge merges a pull request as a person. A conflict fails the test.
func (s *Server) Merge(number int) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.pull(int64(number))
	s.checkout("refs/heads/" + p.Base)
	testenv.Git(s.t, s.work, "pull", "--quiet", "--no-rebase", "--no-ff", "--no-edit", s.Dir, pullRef(number))
	s.publish("refs/heads/" + p.Base)
	s.end(p, tuner.PullMerged)
}

func pullRef(number int) string { return fmt.Sprintf("refs/pull/%d/head", number) }

func (s *Server) open(p Pull) *pull {
	p.Number = len(s.pulls) + 1
	s.pulls = append(s.pulls, &pull{Pull: p, opened: s.now()})
	s.setPullRef(p)
	s.record("open #%d", p.Number)
	return s.pulls[p.Number-1]
}

func (s *Server) setPullRef(p Pull) {
	file := filepath.Join(s.Dir, pullRef(p.Number))
	if err := cmp.Or(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file+".lock", []byte(p.Head+"\n"), 0o600), os.Rename(file+".lock", file)); err != nil {
		s.t.Error(err)
	}
}

func (s *Server) end(p *pull, state tuner.PullState) {
	p.State, p.ended = state, s.now()
	s.record("%s #%d", map[tuner.PullState]string{tuner.PullClosed: "close", tuner.PullMerged: "merge"}[state], p.Number)
}

// pull returns a pull request that has caught up with its branch, or nil.
func (s *Server) pull(number int64) *pull {
	if number < 1 || number > int64(len(s.pulls)) {
		return nil
	}
	p := s.pulls[number-1]
	if !p.State.Live() || p.Fork {
		return p
	}
	switch head := s.Head(p.Branch); head {
	case p.Head:
	case "":
		s.record("delete the branch of #%d", p.Number)
		s.end(p, tuner.PullClosed)
	default:
		if !s.Contains(head, p.Head) {
			s.t.Errorf("branch %s was pushed by force", p.Branch)
		}
		p.Head = head
		s.setPullRef(p.Pull)
		s.record("push #%d", p.Number)
		s.notify(p, "synchronize", "", p.Author)
	}
	return p
}

func (s *Server) syncPulls() {
	for _, p := range s.pulls {
		s.pull(int64(p.Number))
	}
}

func (p *pull) headRepository() string {
	if p.Fork {
		return p.Author + "/recipes"
	}
	return Repository
}

func (p *pull) headLabel() string {
	owner, _, _ := strings.Cut(p.headRepository(), "/")
	return owner + ":" + p.Branch
}

func (p *pull) openOrClosed() string {
	if p.State.Live() {
		return "open"
	}
	return "closed"
}

func timeIf(known bool, t time.Time) *time.Time {
	if !known {
		return nil
	}
	return &t
}

// simplePull renders a pull request as lists have it.
func (s *Server) simplePull(p *pull) object {
	url, links := s.api("/pulls/%d", p.Number), object{}
	for _, name := range strings.Fields("comments commits statuses html issue review_comments review_comment self") {
		links[name] = object{"href": url}
	}
	side := func(label, ref string, sha tuner.Commit, repository string) object {
		return object{"label": label, "ref": ref, "sha": sha, "repo": s.repository(repository), "user": s.user(p.Author)}
	}
	return withURLs(object{
		"id": p.Number, "node_id": fmt.Sprint("PR_", p.Number), "number": p.Number, "url": url, "html_url": s.web("/pull/%d", p.Number), "_links": links,
		"title": p.Title, "body": p.Body, "user": s.user(p.Author), "author_association": "CONTRIBUTOR", "labels": s.labels(p),
		"state": p.openOrClosed(), "draft": p.State == tuner.PullDraft, "locked": p.locked,
		"created_at": p.opened, "updated_at": p.opened,
		"closed_at": timeIf(!p.State.Live(), p.ended), "merged_at": timeIf(p.State == tuner.PullMerged, p.ended),
		"assignee": nil, "milestone": nil, "auto_merge": nil, "merge_commit_sha": nil,
		"head": side(p.headLabel(), p.Branch, p.Head, p.headRepository()), "base": side(p.Base, p.Base, s.Head(p.Base), Repository),
	}, url, "comments", "commits", "diff", "issue", "patch", "review_comment", "review_comments", "statuses")
}

func (s *Server) fullPull(p *pull) object {
	return with(s.simplePull(p), object{
		"merged": p.State == tuner.PullMerged, "merged_by": nil, "mergeable": nil, "mergeable_state": "unknown", "maintainer_can_modify": false,
		"additions": 1, "deletions": 1, "changed_files": 1, "commits": 1, "review_comments": 0, "comments": len(s.commentsOn(p.Number)),
	})
}

func (s *Server) listPulls(c call) reply {
	s.syncPulls()
	state := cmp.Or(c.URL.Query().Get("state"), "open")
	var pulls []*pull
	for _, p := range slices.Backward(s.pulls) {
		if (state == "all" || state == p.openOrClosed()) && c.wants("base", p.Base) && c.wants("head", p.headLabel()) {
			pulls = append(pulls, p)
		}
	}
	return paged(c, "", pulls, s.simplePull)
}

func (s *Server) getPull(c call) reply {
	if p := s.pull(c.number("pull_number")); p != nil {
		return ok(s.fullPull(p))
	}
	return notFound
}

func tooLong(title, body string) bool {
	return utf8.RuneCountInString(title) > 256 || len(body) > maxText
}

func (s *Server) createPull(c call) reply {
	var in struct {
		Title, Body, Head, Base string
		Draft                   bool
	}
	c.decode(&in)
	s.syncPulls()
	p := Pull{Author: c.actor.login, Title: in.Title, Body: in.Body, Branch: in.Head, Base: in.Base, Head: s.Head(in.Head), State: tuner.PullOpen}
	if in.Draft {
		p.State = tuner.PullDraft
	}
	switch {
	case p.Head == "" || s.Head(p.Base) == "" || p.Title == "":
		return invalid("PullRequest", "The head, base or title is invalid")
	case in.Draft && s.NoDrafts:
		return refuse(http.StatusUnprocessableEntity, "Draft pull requests are not supported in this repository.")
	case tooLong(p.Title, p.Body):
		return invalid("PullRequest", "The title or body is too long")
	case slices.ContainsFunc(s.pulls, func(o *pull) bool { return o.State.Live() && !o.Fork && o.Branch == p.Branch }):
		return invalid("PullRequest", "A pull request already exists for "+p.Branch)
	case s.Contains(s.Head(p.Base), p.Head):
		return invalid("PullRequest", "No commits between "+p.Base+" and "+p.Branch)
	}
	return created(s.fullPull(s.open(p)))
}

func (s *Server) updatePull(c call) reply {
	var in struct{ Title, Body, State string }
	c.decode(&in)
	p := s.pull(c.number("pull_number"))
	switch {
	case p == nil:
		return notFound
	case tooLong(in.Title, in.Body):
		return invalid("PullRequest", "The title or body is too long")
	case in.State == "open" && !p.State.Live():
		return refuse(http.StatusUnprocessableEntity, "The pull request cannot be reopened")
	}
	if in.Title != "" || in.Body != "" {
		p.Title, p.Body = cmp.Or(in.Title, p.Title), cmp.Or(in.Body, p.Body)
		s.record("edit #%d", p.Number)
	}
	if in.State == "closed" && p.State.Live() {
		s.end(p, tuner.PullClosed)
	}
	return ok(s.fullPull(p))
}

// Notice has the server look at its branches now. Git writes to the repository
// behind its back, so it otherwise learns of a push at the next request.
func (s *Server) Notice() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.syncPulls()
}
