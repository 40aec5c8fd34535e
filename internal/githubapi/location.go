package githubapi

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/go-github/v62/github"

	"nightjar/internal/input"
	"nightjar/policies"
)

const publicHost = "github.com"

// Location is where a repository lives.
type Location struct {
	Owner, Name string
	CloneURL    string // holds no credential
	api         *url.URL
}

// FullName returns owner/name.
func (l Location) FullName() string { return l.Owner + "/" + l.Name }

func (l Location) client(transport http.RoundTripper) *github.Client {
	c := github.NewClient(&http.Client{Transport: transport, CheckRedirect: l.follow})
	c.BaseURL, c.UserAgent = l.api, "nightjar"
	return c
}

// follow allows the redirects of a renamed repository. After a 301, net/http
// would repeat a write as a read, whose success would pass for the write's.
func (l Location) follow(req *http.Request, via []*http.Request) error {
	const most = 5
	if req.Method != via[0].Method || len(via) > most {
		return &UnsentError{fmt.Errorf("%s has moved; put its new name in the remote's URL, or in forge.repository", l.FullName())}
	}
	return nil
}

// graphQL returns the endpoint, which on Enterprise Server stands beside /api/v3.
func (l Location) graphQL() string {
	return strings.TrimSuffix(l.api.String(), "v3/") + "graphql"
}

// locate works out the repository and its API. A remote that is a folder
// stays the place that git reaches; any other is reached over HTTPS, which is
// where the credential works.
func locate(cfg policies.Forge, remoteURL string) (Location, error) {
	site, name := splitRemote(remoteURL)
	isFolder := site == nil && remoteURL != ""
	owner, name, _ := strings.Cut(cmp.Or(cfg.Repository, name), "/")
	if owner == "" || name == "" || strings.Contains(name, "/") {
		return Location{}, input.Errorf("the repository's remote names no GitHub repository; add a remote called origin, or set forge.repository to owner/name")
	}
	if cfg.APIURL != "" {
		given, err := url.Parse(cfg.APIURL)
		if err != nil {
			return Location{}, input.Errorf("forge.api_url is no web address; write it like https://github.example.com/api/v3")
		}
		site = given
	}
	if site == nil {
		site = &url.URL{Scheme: "https", Host: publicHost}
	}
	web, api := hosts(site)
	if err := checkHost(api, cfg.APIURL != ""); err != nil {
		return Location{}, err
	}
	l := Location{Owner: owner, Name: strings.TrimSuffix(name, ".git"), CloneURL: remoteURL, api: api}
	if !isFolder {
		l.CloneURL = web.JoinPath(l.Owner, l.Name+".git").String()
	}
	return l, nil
}

var scpLike = regexp.MustCompile(`^(?:[^@/]+@)?([^:/@]+):(.+)$`)

// splitRemote returns a remote's site and its path, or nil for a folder.
func splitRemote(remote string) (site *url.URL, name string) {
	if m := scpLike.FindStringSubmatch(remote); m != nil && !strings.Contains(remote, "://") {
		return &url.URL{Scheme: "https", Host: m[1]}, strings.Trim(m[2], "/")
	}
	u, err := url.Parse(remote)
	if err != nil || u.Host == "" {
		return nil, ""
	}
	site = &url.URL{Scheme: u.Scheme, Host: u.Host}
	if u.Scheme != "http" && u.Scheme != "https" {
		site = &url.URL{Scheme: "https", Host: u.Hostname()}
	}
	return site, strings.Trim(u.Path, "/")
}

// hosts returns the web and API roots of a site, given any address on it.
func hosts(site *url.URL) (web, api *url.URL) {
	host := strings.ToLower(site.Host)
	bare := host
	for _, prefix := range []string{"api.", "www.", "ssh."} {
		bare = strings.TrimPrefix(bare, prefix)
	}
	switch {
	case bare == publicHost || strings.HasSuffix(bare, ".ghe.com"):
		return &url.URL{Scheme: "https", Host: bare}, &url.URL{Scheme: "https", Host: "api." + bare, Path: "/"}
	default:
		path := cmp.Or(strings.Trim(site.Path, "/"), "api/v3")
		return &url.URL{Scheme: site.Scheme, Host: host}, &url.URL{Scheme: site.Scheme, Host: host, Path: "/" + path + "/"}
	}
}

func checkHost(api *url.URL, given bool) error {
	host := api.Hostname()
	switch {
	case host == "localhost" || net.ParseIP(host).IsLoopback():
		return nil
	case api.Scheme != "https":
		return input.Errorf("%s would get the GitHub credential unencrypted; set forge.api_url to an https address", api)
	case !given && !strings.Contains(host, "."):
		return input.Errorf("the remote's host %q looks like an SSH alias; set forge.api_url, to https://api.github.com for github.com", host)
	}
	return nil
}
