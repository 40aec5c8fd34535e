// Package secrets keeps credentials out of benchmarks and out of their logs.
package secrets

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// forgeTokens are withheld whether or not the settings name them.
var forgeTokens = []string{
	"GITHUB_TOKEN", "GH_TOKEN", "GITHUB_PAT", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN",
	"GITHUB_APP_PRIVATE_KEY", "GITHUB_WEBHOOK_SECRET", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
	"GITLAB_TOKEN", "GL_TOKEN", "CI_JOB_TOKEN", "GITEA_TOKEN", "FORGEJO_TOKEN", "BITBUCKET_TOKEN",
}

// shortest is the length below which a value, such as "EMPTY" or "1", is too
// likely to occur by chance to be searched for.
const shortest = 6

// Withhold splits an environment into what a benchmark may have, and the
// values of the named variables and of forge tokens. A variable that holds a
// copy of such a value is withheld too.
func Withhold(environ, names []string) (kept, values []string) {
	var rest []string
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if !slices.Contains(names, name) && !slices.Contains(forgeTokens, name) {
			rest = append(rest, entry)
		} else if value = strings.TrimSpace(value); len(value) >= shortest {
			values = append(values, value)
		}
	}
	kept = make([]string, 0, len(rest)) // never nil, which exec reads as "inherit everything"
	for _, entry := range rest {
		_, value, _ := strings.Cut(entry, "=")
		// A short stand-in key such as "ollama" must not take PATH with it.
		if !slices.ContainsFunc(values, func(v string) bool {
			return value == v && sensitive(entry) || len(v) >= 12 && strings.Contains(value, v)
		}) {
			kept = append(kept, entry)
		}
	}
	return kept, values
}

var secretName = regexp.MustCompile(`(?i)(^|[_-])(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(API|ACCESS|SECRET|PRIVATE)[_-]?KEY)$`)

func sensitive(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return secretName.MatchString(name)
}

// In returns the values of those NAME=VALUE entries whose names suggest a
// credential, such as HF_TOKEN. A benchmark may need them, but its log does not.
func In(entries []string) []string {
	var values []string
	for _, entry := range entries {
		if _, value, _ := strings.Cut(entry, "="); len(value) >= shortest && sensitive(entry) {
			values = append(values, value)
		}
	}
	return values
}

// placeholder stands where a secret was.
const placeholder = "[redacted]"

// Redactor returns a replacer of the values. One that spans lines, such as a
// private key, is replaced line by line.
func Redactor(values []string) *strings.Replacer {
	var parts []string
	for _, value := range values {
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= shortest {
				parts = append(parts, line)
			}
		}
	}
	// The first match wins, and one value may begin with another.
	slices.SortFunc(parts, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, part := range parts {
		pairs = append(pairs, part, placeholder)
	}
	return strings.NewReplacer(pairs...)
}
