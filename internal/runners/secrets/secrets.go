// Package secrets keeps credentials out of benchmarks.
package secrets

import (
	"slices"
	"strings"

	"nightjar/internal/redact"
)

// forgeTokens are withheld whether or not the settings name them.
var forgeTokens = []string{
	"GITHUB_TOKEN", "GH_TOKEN", "GITHUB_PAT", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN",
	"GITHUB_APP_PRIVATE_KEY", "GITHUB_WEBHOOK_SECRET", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
	"GITLAB_TOKEN", "GL_TOKEN", "CI_JOB_TOKEN", "GITEA_TOKEN", "FORGEJO_TOKEN", "BITBUCKET_TOKEN",
}

// Withhold splits an environment into what a benchmark may have, and the
// values of the named variables and of forge tokens. A variable that holds a
// copy of such a value is withheld too.
func Withhold(environ, names []string) (kept, values []string) {
	var rest []string
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if !slices.Contains(names, name) && !slices.Contains(forgeTokens, name) {
			rest = append(rest, entry)
		} else if value = strings.TrimSpace(value); len(value) >= redact.Shortest {
			values = append(values, value)
		}
	}
	kept = make([]string, 0, len(rest)) // never nil, which exec reads as "inherit everything"
	for _, entry := range rest {
		name, value, _ := strings.Cut(entry, "=")
		// A short stand-in key such as "ollama" must not take PATH with it.
		if !slices.ContainsFunc(values, func(v string) bool {
			return value == v && redact.Named(name) || len(v) >= 12 && strings.Contains(value, v)
		}) {
			kept = append(kept, entry)
		}
	}
	return kept, values
}
