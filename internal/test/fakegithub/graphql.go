package fakegithub

import (
	"regexp"
	"strconv"
	"strings"

	"nightjar/tuner"
)

var draftMutation = regexp.MustCompile(`^mutation\(\$id: ID!\) \{ (markPullRequestReadyForReview|convertPullRequestToDraft)\(input: \{pullRequestId: \$id\}\)`)

var queueQuery = regexp.MustCompile(`pullRequest\(number: (\d+)\) \{ isInMergeQueue \}`)

// graphQL knows the viewer, the merge queue and the two mutations that change a draft.
func (s *Server) graphQL(c call) reply {
	var in struct {
		Query     string
		Variables struct{ ID string }
	}
	c.decode(&in)
	fail := func(message string) reply { return ok(object{"data": nil, "errors": []object{{"message": message}}}) }
	if strings.Contains(in.Query, "viewer { login }") {
		return ok(object{"data": object{"viewer": object{"login": c.actor.login}}})
	}
	if m := queueQuery.FindStringSubmatch(in.Query); m != nil {
		number, _ := strconv.ParseInt(m[1], 10, 64)
		if p := s.pull(number); p != nil {
			return ok(object{"data": object{"repository": object{"pullRequest": object{"isInMergeQueue": p.queued}}}})
		}
	}
	mutation := draftMutation.FindStringSubmatch(in.Query)
	number, _ := strconv.ParseInt(strings.TrimPrefix(in.Variables.ID, "PR_"), 10, 64)
	p := s.pull(number)
	switch {
	case mutation == nil:
		return fail("The query cannot be parsed")
	case s.denied[WritePulls] || s.denied[WriteContents]:
		return fail("Resource not accessible by integration")
	case p == nil || !p.State.Live():
		return fail("Could not resolve to an open pull request")
	case mutation[1] == "convertPullRequestToDraft" && s.NoDrafts:
		return fail("Draft pull requests are not supported in this repository.")
	case mutation[1] == "convertPullRequestToDraft":
		p.queued = false
		p.State = tuner.PullDraft
		s.record("draft #%d", p.Number)
	case p.State == tuner.PullDraft:
		p.State = tuner.PullOpen
		s.record("ready #%d", p.Number)
		s.notify(p, "ready_for_review", "", c.actor.login)
	}
	return ok(object{"data": object{mutation[1]: object{"pullRequest": object{"isDraft": p.State == tuner.PullDraft}}}})
}

// Enqueue puts a pull request into the merge queue, or takes it out.
func (s *Server) Enqueue(number int, queued bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pull(int64(number)).queued = queued
}
