package registry

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// facts are what an image's configuration says of it.
type facts struct {
	created time.Time // zero if unknown
	commit  string
	source  string
	kind    string // of toolkit: cuda, rocm or none
	toolkit numbers
}

// earliestBuild is later than the fixed dates that reproducible builds are given.
var earliestBuild = time.Date(2013, time.January, 1, 0, 0, 0, 0, time.UTC)

var (
	commitSpelling  = regexp.MustCompile(`^[0-9a-f]{7,64}$`)
	toolkitVariable = regexp.MustCompile(`^(CUDA|ROCM)_VERSION=(\d{1,3}\.\d{1,3})`)
)

func factsOf(config *v1.ConfigFile) facts {
	labels := config.Config.Labels
	f := facts{source: labels["org.opencontainers.image.source"]}
	labelled, _ := time.Parse(time.RFC3339, labels["org.opencontainers.image.created"]) // zero if absent
	for _, date := range []time.Time{labelled, config.Created.Time} {
		if date.After(earliestBuild) {
			f.created = date
		}
	}
	for _, label := range []string{
		"ai.vllm.build.commit", "ai.sglang.build.commit", "org.opencontainers.image.revision",
		"org.label-schema.vcs-ref",
	} {
		if commitSpelling.MatchString(labels[label]) {
			f.commit = cmp.Or(f.commit, labels[label])
		}
	}
	for _, variable := range config.Config.Env {
		if m := toolkitVariable.FindStringSubmatch(variable); m != nil {
			f.kind = strings.ToLower(m[1])
			f.toolkit = parseNumbers(m[2])
		}
	}
	return f
}

// facts reads the configuration of a tag or digest. An image that is absent has none.
func (s *session) facts(ctx context.Context, identifier string) (facts, error) {
	m, err := s.manifest(ctx, identifier)
	if err == nil && m.first != "" {
		m, err = s.manifest(ctx, m.first)
	}
	return m.facts, err
}

// named fills in the toolkit from a tag, where the configuration is silent.
func (f facts) named(t tag) facts {
	if f.kind == "" {
		f.kind = t.line.toolkit
		f.toolkit = t.toolkit[:min(len(t.toolkit), 2)]
	}
	return f
}
