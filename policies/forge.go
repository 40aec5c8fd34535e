package policies

import (
	"net/url"
	"regexp"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/input"
)

// ForgeKind says where pull requests live.
type ForgeKind string

// The forges.
const (
	LocalForge  ForgeKind = "local"
	GitHubForge ForgeKind = "github"
)

// UnmarshalText accepts the constants' names.
func (k *ForgeKind) UnmarshalText(text []byte) error { return Choose(k, text, LocalForge, GitHubForge) }

// Forge configures the home of pull requests.
type Forge struct {
	Kind       ForgeKind `yaml:"kind" doc:"Where pull requests are opened."`
	Repository string    `yaml:"repository" doc:"The repository on GitHub, as owner/name. Default: that of the remote's URL."`
	APIURL     string    `yaml:"api_url" doc:"The root of GitHub's API. Default: that of the remote's host."`
	TokenEnv   string    `yaml:"token_env" doc:"The environment variable that holds a GitHub token."`
	TokenFile  string    `yaml:"token_file" path:"true" doc:"A file that holds the token, in place of token_env."`
	App        GitHubApp `yaml:"app" doc:"A GitHub App to act as, in place of a token."`
}

// GitHubApp names the App that Nightjar acts as, if ID is set.
type GitHubApp struct {
	ID             int    `yaml:"id" doc:"The App's ID."`
	InstallationID int    `yaml:"installation_id" doc:"The ID of its installation. Default: looked up."`
	KeyEnv         string `yaml:"key_env" doc:"The environment variable that holds the App's private key."`
	KeyFile        string `yaml:"key_file" path:"true" doc:"A file that holds the key, in place of key_env."`
}

func defaultForge() Forge {
	return Forge{Kind: LocalForge, TokenEnv: "GITHUB_TOKEN", App: GitHubApp{KeyEnv: "GITHUB_APP_KEY"}}
}

var (
	repositoryName = regexp.MustCompile(`^[\w-][\w.-]*/[\w.-]+$`)
	githubToken    = regexp.MustCompile(`^(gh[pousr]|github_pat)_\w{20}`)
)

// Validate checks the section's own keys.
func (f Forge) Validate() error {
	if f.Repository != "" && !repositoryName.MatchString(f.Repository) {
		return input.FieldErrorf("repository", "%q is not owner/name; write it like octo-org/recipes", f.Repository)
	}
	if u, err := url.Parse(f.APIURL); f.APIURL != "" && (err != nil || u.Host == "" || u.User != nil ||
		u.Scheme != "https" && u.Scheme != "http") {
		return input.FieldErrorf("api_url",
			"this is not a plain web address; write it like https://github.example.com/api/v3, with no password")
	}
	return checkSecretName("token_env", f.TokenEnv)
}

// Validate checks the section's own keys.
func (a GitHubApp) Validate() error {
	if a.ID < 0 || a.ID == 0 && (a.InstallationID != 0 || a.KeyFile != "") {
		return input.FieldErrorf("id", "an App needs its ID; copy the number from the App's settings page")
	}
	return checkSecretName("key_env", a.KeyEnv)
}

// checkSecretName does not repeat the value, which may be the secret itself.
func checkSecretName(key, value string) error {
	if value != "" && (!syntax.ValidName(value) || githubToken.MatchString(value)) {
		return input.FieldErrorf(key,
			"this takes the name of an environment variable, such as GITHUB_TOKEN, and never the secret itself")
	}
	return nil
}
