package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/lookup"
	"nightjar/policies"
	"nightjar/tuner"
)

const (
	// freshFor outlasts one pass over a repository's recipes.
	freshFor = 2 * time.Minute
	// maxChecked bounds the manifests fetched for one bump. On Docker Hub each
	// counts as a pull.
	maxChecked = 10
)

// Client asks registries, with the credentials of docker login or podman
// login if there are any. It is safe for concurrent use.
type Client struct {
	cfg       policies.Images
	transport *lookup.Transport
	now       func() time.Time

	tags      lookup.Cache[[]string]
	manifests lookup.Cache[manifest]
	contents  lookup.Cache[manifest] // by digest

	mu      sync.Mutex
	outages map[string]outage // by registry or repository
}

// New returns a client that has asked nothing yet.
func New(cfg policies.Images, now func() time.Time) *Client {
	cfg.Timeout = cmp.Or(cfg.Timeout, policies.Default().Images.Timeout)
	c := &Client{cfg: cfg, transport: lookup.NewTransport(cfg.Timeout, cfg.Timeout), now: now,
		outages: map[string]outage{}}
	c.tags.Fresh = freshFor
	c.manifests.Fresh = freshFor
	c.contents.Fresh = 7 * 24 * time.Hour
	return c
}

// Next returns the newest eligible image that is built for arch, pinned by
// digest. With no arch, it must be built for all that the current one is.
func (c *Client) Next(ctx context.Context, image, arch string) (seam.Bump, error) {
	p, err := newPlan(image, c.cfg)
	if err != nil || p.stay != "" {
		return seam.Bump{Reason: p.stay}, err
	}
	s, err := c.session(p.ref)
	if err != nil {
		return seam.Bump{}, err
	}
	tags := []string{p.rule.Follow}
	if p.rule.Follow == "" {
		if tags, err = s.tags(ctx); err != nil {
			return seam.Bump{}, err
		}
	}
	l := listing{session: s, plan: p, all: parseAll(p.allowed(tags)), archs: []string{archName(arch)}}
	ranked := p.choose(tags)
	if !p.ruled() && p.current.byEvidence() {
		if ranked, err = l.byDate(ctx, p.current); err != nil {
			return seam.Bump{}, err
		}
	}
	if len(ranked.options) == 0 && !p.ruled() {
		if ranked, err = l.leaveLine(ctx, ranked.reason); err != nil {
			return seam.Bump{}, err
		}
	}
	switch {
	case len(ranked.options) > 0:
		return l.firstUsable(ctx, ranked.options)
	case !p.placed(tags):
		return seam.Bump{}, p.unplaced()
	}
	return seam.Bump{Reason: ranked.reason}, nil
}

// listing is a repository's tags, seen from one image.
type listing struct {
	*session
	plan
	all   []tag
	archs []string // that a choice must be built for; "" for those of the image in use
}

// inUse resolves the image that the recipe has.
func (l listing) inUse(ctx context.Context) (manifest, error) {
	return l.manifest(ctx, l.ref.identifier())
}

func (l listing) firstUsable(ctx context.Context, options []option) (seam.Bump, error) {
	var skipped []string
	for i, o := range options[:min(len(options), maxChecked)] {
		m, err := l.manifest(ctx, o.tag)
		if err != nil {
			return seam.Bump{}, err
		}
		var current manifest
		if l.archs[0] == "" || l.rule.Follow != "" {
			if current, err = l.inUse(ctx); err != nil {
				return seam.Bump{}, err
			}
		}
		if l.archs[0] != "" {
			current.archs = l.archs
		}
		if l.rule.Follow != "" && m.digest != "" && m.digest == current.digest &&
			(l.ref.Digest != "" || l.ref.Tag != o.tag) {
			return seam.Bump{Reason: o.tag + " is still the image in use"}, nil
		}
		fault := m.lacks(current.archs)
		if fault == "" && !l.ruled() {
			if fault, err = l.falseLeap(ctx, parseTag(o.tag)); err != nil {
				return seam.Bump{}, err
			}
		}
		if fault != "" {
			skipped = append(skipped, o.tag+" "+fault)
			continue
		}
		b := l.bump(options[i:], m.digest)
		if len(skipped) > 0 {
			b.Reason += "; skipped: " + strings.Join(skipped, ", ")
		}
		return b, nil
	}
	reason := "no newer tag can be used: "
	if len(options) > maxChecked {
		reason = fmt.Sprintf("none of the newest %d of %d newer tags can be used: ", maxChecked, len(options))
	}
	return seam.Bump{Reason: reason + strings.Join(skipped, ", ")}, nil
}

// Inspect confirms that an image exists for arch, and describes it. An image
// that is a file has no registry to ask, and passes.
func (c *Client) Inspect(ctx context.Context, image, arch string) (tuner.Build, error) {
	ref, err := parseReference(image)
	if errors.Is(err, errLocal) {
		return tuner.Build{}, nil
	} else if err != nil {
		return tuner.Build{}, fmt.Errorf("%w: %w", seam.ErrNoImage, err)
	}
	s, err := c.session(ref)
	if err != nil {
		return tuner.Build{}, err
	}
	m, err := s.manifest(ctx, ref.identifier())
	if err != nil {
		return tuner.Build{}, err
	}
	if fault := m.lacks([]string{archName(arch)}); fault != "" {
		return tuner.Build{}, fmt.Errorf("%w: %s %s", seam.ErrNoImage, image, fault)
	}
	f, err := s.facts(ctx, ref.identifier())
	build := tuner.Build{Digest: m.digest, Created: f.created, Commit: f.commit, Source: f.source}
	// A label may be left over from a base image, so the tag has the last word.
	if commit := parseTag(ref.Tag).commit; !strings.HasPrefix(build.Commit, commit) {
		build.Commit = commit
	}
	return build, err
}

// manifest is what a tag stands for. The digest is the index's where there is
// one, and empty if the registry has no such image.
type manifest struct {
	digest string
	archs  []string // for Linux
	facts  facts    // of a single image
	first  string   // of an index, the digest of its first image for Linux
}

// lacks says what keeps the image from running on all of archs, or returns "".
func (m manifest) lacks(archs []string) string {
	if m.digest == "" {
		return "is not in the registry"
	}
	for _, arch := range archs {
		if arch != "" && !slices.Contains(m.archs, arch) {
			return fmt.Sprintf("has no linux/%s build (it has %s)",
				arch, cmp.Or(strings.Join(m.archs, " and "), "none for Linux"))
		}
	}
	return ""
}

// archName accepts what uname and docker --platform print.
func archName(arch string) string {
	arch, _, _ = strings.Cut(strings.TrimPrefix(strings.ToLower(arch), "linux/"), "/")
	return sameWords.Replace(arch)
}
