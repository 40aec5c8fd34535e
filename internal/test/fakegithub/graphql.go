package fakegithub

import (
	"regexp"
	"strconv"
	"strings"

	"nightjar/tuner"
)

var draftMutation = regexp.MustCompile(`^mutation\(\$id: ID!\) \{ (markPullRequestReadyForReview|convertPullRequestToDraft)\(input: \{pullRequestId: \$id\}\)`)

// graphQL knows the viewer and the two mutations that change a draft.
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
	case mutation[1] == "convertPullRequestToDraft":
		p.State = tuner.PullDraft
		s.record("draft #%d", p.Number)
	case p.State == tuner.PullDraft:
		p.State = tuner.PullOpen
		s.record("ready #%d", p.Number)
		s.notify(p, "ready_for_review", "", c.actor.login)
	}
	return ok(object{"data": object{mutation[1]: object{"pullRequest": object{"isDraft": p.State == tuner.PullDraft}}}})
}
