package fakegithub

import (
	"fmt"
	"maps"
	"net/http"
	"strconv"
)

type route struct {
	method, path string
	needs        Permission
	handle       func(*Server, call) reply
	requires     string // a field without which the request is refused
}

const (
	repo    = "/repos/{owner}/{repo}"
	issue   = repo + "/issues/{issue_number}"
	oneRun  = repo + "/actions/runs/{run_id}"
	oneFlow = repo + "/actions/workflows/{workflow_id}"
)

var graphQLRoute = route{method: "POST", handle: (*Server).graphQL}

// routes are spelt as in GitHub's description.
var routes = []route{
	{"GET", "/user", "", (*Server).getUser, ""},
	{"GET", repo + "/installation", asApp, (*Server).getInstallation, ""},
	{"POST", "/app/installations/{installation_id}/access_tokens", asApp, (*Server).createToken, ""},
	{"GET", repo + "/collaborators/{username}/permission", ReadMetadata, (*Server).getPermission, ""},

	{"GET", repo, "", (*Server).getRepository, ""},
	{"GET", repo + "/contents/{path...}", "", (*Server).getContent, ""},
	{"POST", repo + "/git/refs", WriteContents, (*Server).createRef, "ref"},

	{"GET", repo + "/pulls", "", (*Server).listPulls, ""},
	{"POST", repo + "/pulls", WritePulls, (*Server).createPull, "head"},
	{"GET", repo + "/pulls/{pull_number}", "", (*Server).getPull, ""},
	{"PATCH", repo + "/pulls/{pull_number}", WritePulls, (*Server).updatePull, ""},

	{"GET", repo + "/issues/comments", "", (*Server).listAllComments, ""},
	{"GET", issue + "/comments", "", (*Server).listComments, ""},
	{"POST", issue + "/comments", WritePulls, (*Server).createComment, "body"},
	{"PATCH", repo + "/issues/comments/{comment_id}", WritePulls, (*Server).updateComment, "body"},

	{"GET", issue + "/events", "", (*Server).listEvents, ""},
	{"POST", issue + "/labels", WritePulls, (*Server).addLabels, ""},
	{"DELETE", issue + "/labels/{name}", WritePulls, (*Server).removeLabel, ""},

	{"GET", oneFlow, "", (*Server).getWorkflow, ""},
	{"POST", oneFlow + "/dispatches", WriteActions, (*Server).dispatch, "ref"},
	{"GET", oneFlow + "/runs", "", (*Server).listRuns, ""},
	{"GET", oneRun, "", (*Server).getRun, ""},
	{"GET", oneRun + "/jobs", "", (*Server).listJobs, ""},
	{"POST", oneRun + "/cancel", WriteActions, (*Server).cancelRun, ""},
	{"POST", oneRun + "/force-cancel", WriteActions, (*Server).cancelRun, ""},
	{"POST", oneRun + "/rerun-failed-jobs", WriteActions, (*Server).rerunFailed, ""},
	{"GET", oneRun + "/artifacts", "", (*Server).listArtifacts, ""},
	{"GET", repo + "/actions/artifacts/{artifact_id}/{archive_format}", "", (*Server).downloadArtifact, ""},
	{"GET", repo + "/actions/jobs/{job_id}/logs", "", (*Server).downloadLog, ""},
	{"GET", repo + "/check-runs/{check_run_id}/annotations", ReadChecks, (*Server).listAnnotations, ""},
}

func (c call) number(name string) int64 {
	n, _ := strconv.ParseInt(c.PathValue(name), 10, 64)
	return n
}

// wants reports whether a query's filter, if it is given, has this value.
func (c call) wants(filter, value string) bool {
	asked := c.URL.Query().Get(filter)
	return asked == "" || asked == value
}

// paged renders the page that a call asks for. With a key, the items stand
// under it, beside their count.
func paged[T any](c call, key string, items []T, render func(T) object) reply {
	query := c.URL.Query()
	size, err := strconv.Atoi(query.Get("per_page"))
	if err != nil {
		size = 30
	}
	page, _ := strconv.Atoi(query.Get("page"))
	size, page = min(max(size, 1), 100), max(page, 1)
	list := []object{}
	for _, item := range items[min((page-1)*size, len(items)):min(page*size, len(items))] {
		list = append(list, render(item))
	}
	out := reply{status: http.StatusOK, body: list, header: http.Header{}}
	if key != "" {
		out.body = object{"total_count": len(items), key: list}
	}
	if page*size < len(items) {
		query.Set("page", strconv.Itoa(page+1))
		out.header.Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, c.Host, c.URL.Path, query.Encode()))
	}
	return out
}

func ok(body any) reply      { return reply{status: http.StatusOK, body: body} }
func created(body any) reply { return reply{status: http.StatusCreated, body: body} }

// withURLs adds a field NAME_url for each name.
func withURLs(o object, base string, names ...string) object {
	for _, name := range names {
		o[name+"_url"] = base + "/" + name
	}
	return o
}

// with adds fields to an object.
func with(o, more object) object {
	maps.Copy(o, more)
	return o
}

func (s *Server) api(format string, args ...any) string {
	return s.URL + apiRoot + "/repos/" + Repository + fmt.Sprintf(format, args...)
}

func (s *Server) web(format string, args ...any) string {
	return s.URL + "/" + Repository + fmt.Sprintf(format, args...)
}
