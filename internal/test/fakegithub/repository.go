package fakegithub

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

// DefaultBranch is the repository's own.
const DefaultBranch = "main"

var founded = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

func (s *Server) initRepository(files map[string]string) {
	s.work, s.Dir = testenv.Repo(s.t, files), filepath.Join(s.t.TempDir(), Repository+".git")
	// Refs stay loose, so that they can be read without starting a process.
	testenv.Git(s.t, s.work, "init", "--quiet", "--bare", "--template=", "--initial-branch="+DefaultBranch, s.Dir)
	config, err := os.OpenFile(filepath.Join(s.Dir, "config"), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		s.t.Fatal(err)
	}
	defer config.Close()
	if _, err := config.WriteString("[receive]\n\tautogc = false\n\thideRefs = refs/pull\n[http]\n\treceivepack = true\n"); err != nil {
		s.t.Fatal(err)
	}
	testenv.Git(s.t, s.work, "push", "--quiet", s.Dir, DefaultBranch)
}

// CloneURL is where git reaches the repository over HTTP, with a credential.
func (s *Server) CloneURL() string { return s.web(".git") }

func (s *Server) serveGit(w http.ResponseWriter, req *http.Request) {
	s.mu.Lock()
	known := s.authenticate(req, false) != nil
	s.mu.Unlock()
	program, err := exec.LookPath("git")
	if !known || err != nil {
		w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	root := strings.TrimSuffix(s.Dir, Repository+".git")
	(&cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}}).ServeHTTP(w, req)
}

// git runs git in the repository, and reports whether it succeeded.
func (s *Server) git(args ...string) (string, bool) {
	out, err := exec.Command("git", append([]string{"--git-dir", s.Dir}, args...)...).Output()
	return string(out), err == nil
}

// Head returns the commit of a branch, or "" if there is no such branch.
func (s *Server) Head(branch string) tuner.Commit {
	data, _ := os.ReadFile(filepath.Join(s.Dir, "refs/heads", branch))
	return tuner.Commit(strings.TrimSpace(string(data)))
}

// Branches lists the branches.
func (s *Server) Branches() []string {
	out, _ := s.git("for-each-ref", "--format=%(refname:short)", "refs/heads")
	return strings.Fields(out)
}

// File returns a file of a commit, or "" if it has none.
func (s *Server) File(commit tuner.Commit, name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.file(commit, name))
}

// Contains reports whether a commit is, or descends from, another.
func (s *Server) Contains(commit, ancestor tuner.Commit) bool {
	_, yes := s.git("merge-base", "--is-ancestor", string(ancestor), string(commit))
	return yes
}

func (s *Server) file(commit tuner.Commit, name string) []byte {
	key := string(commit) + ":" + name
	if _, read := s.files[key]; !read {
		s.files[key] = nil
		if out, found := s.git("cat-file", "blob", key); found && commit != "" {
			s.files[key] = []byte(out)
		}
	}
	return s.files[key]
}

// Push commits files to a branch as a person, and starts the branch from main if it is new.
func (s *Server) Push(branch string, files map[string]string) tuner.Commit {
	s.t.Helper()
	from := branch
	if s.Head(branch) == "" {
		from = DefaultBranch
	}
	return s.commit("refs/heads/"+from, "refs/heads/"+branch, files)
}

func (s *Server) commit(from, to string, files map[string]string) tuner.Commit {
	s.t.Helper()
	s.checkout(from)
	commit := testenv.Commit(s.t, s.work, files)
	s.publish(to)
	return tuner.Commit(commit)
}

func (s *Server) checkout(ref string) {
	testenv.Git(s.t, s.work, "fetch", "--quiet", "--no-auto-gc", s.Dir, ref)
	testenv.Git(s.t, s.work, "checkout", "--quiet", "--detach", "FETCH_HEAD")
}

// publish fetches, since nobody can push to the ref of a pull request.
func (s *Server) publish(ref string) {
	testenv.Git(s.t, s.Dir, "fetch", "--quiet", "--no-auto-gc", s.work, "HEAD:"+ref)
}

// Star stars the repository, which changes the ETag of every pull request.
func (s *Server) Star() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stars++
	clear(s.repoJSON)
}

// repository renders the repository, or a fork of it, once.
func (s *Server) repository(fullName string) json.RawMessage {
	if s.repoJSON[fullName] != nil {
		return s.repoJSON[fullName]
	}
	owner, name, _ := strings.Cut(fullName, "/")
	o := withURLs(object{
		"id": workflowID(fullName), "node_id": "R_" + owner, "name": name, "full_name": fullName, "owner": s.user(owner), "url": s.api(""),
		"private": true, "fork": fullName != Repository, "archived": false, "disabled": false, "default_branch": DefaultBranch,
		"description": nil, "homepage": nil, "language": nil, "license": nil, "mirror_url": nil,
		"created_at": founded, "updated_at": founded, "pushed_at": founded,
	}, s.URL, strings.Fields(`archive assignees blobs branches clone collaborators comments commits compare contents contributors
		deployments downloads events forks git git_commits git_refs git_tags hooks html issue_comment issue_events issues keys labels
		languages merges milestones notifications pulls releases ssh stargazers statuses subscribers subscription svn tags teams trees`)...)
	for _, count := range strings.Fields("forks forks_count network_count open_issues open_issues_count size stargazers_count subscribers_count watchers watchers_count") {
		o[count] = 0
	}
	o["stargazers_count"] = s.stars
	for _, feature := range strings.Fields("discussions downloads issues pages projects wiki") {
		o["has_"+feature] = false
	}
	s.repoJSON[fullName], _ = json.Marshal(o)
	return s.repoJSON[fullName]
}

func (s *Server) getRepository(call) reply { return ok(s.repository(Repository)) }

func (s *Server) getContent(c call) reply {
	name, branch := c.PathValue("path"), c.URL.Query().Get("ref")
	if branch == "" {
		branch = DefaultBranch
	}
	data := s.file(s.Head(branch), name)
	if data == nil {
		return notFound
	}
	url := s.api("/contents/%s", name)
	return ok(object{
		"type": "file", "name": path.Base(name), "path": name, "sha": s.Head(branch), "size": len(data),
		"encoding": "base64", "content": base64.StdEncoding.EncodeToString(data),
		"url": url, "git_url": nil, "html_url": nil, "download_url": nil, "_links": object{"self": url, "git": nil, "html": nil},
	})
}

// createRef is here only for its permission; branches come by git.
func (s *Server) createRef(c call) reply {
	s.t.Errorf("fake GitHub makes no ref through the API: %s", c.body)
	return notFound
}
