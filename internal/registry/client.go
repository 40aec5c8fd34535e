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
)

const (
	// freshFor outlasts one pass over a repository's recipes.
	freshFor = 2 * time.Minute
	// maxChecked bounds the manifests fetched for one bump. On Docker Hub each
	// counts as a pull.
	maxChecked = 10
)

// Client asks registries, with the credentials of docker login if there are
// any. It is safe for concurrent use.
type Client struct {
	cfg       policies.Images
	transport *lookup.Transport
	now       func() time.Time

	tags      lookup.Cache[[]string]
	manifests lookup.Cache[manifest]
	platforms lookup.Cache[[]string] // by digest

	mu      sync.Mutex
	outages map[string]outage // by registry or repository
}

// New returns a client that has asked nothing yet.
func New(cfg policies.Images, now func() time.Time) *Client {
	cfg.Timeout = cmp.Or(cfg.Timeout, policies.Default().Images.Timeout)
	c := &Client{cfg: cfg, transport: lookup.NewTransport(cfg.Timeout, cfg.Timeout), now: now, outages: map[string]outage{}}
	c.tags.Fresh = freshFor
	c.manifests.Fresh = freshFor
	c.platforms.Fresh = 7 * 24 * time.Hour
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
	ranked := p.choose(tags)
	if len(ranked.options) == 0 {
		return seam.Bump{Reason: ranked.reason}, nil
	}
	current := manifest{digest: p.ref.Digest, archs: []string{archName(arch)}}
	if arch == "" || p.rule.Follow != "" {
		found, err := s.manifest(ctx, cmp.Or(p.ref.Digest, p.ref.Tag, "latest"))
		if err != nil {
			return seam.Bump{}, err
		}
		if current.digest = found.digest; arch == "" {
			current.archs = found.archs
		}
	}
	return firstUsable(ctx, s, p, ranked.options, current)
}

func firstUsable(ctx context.Context, s *session, p plan, options []option, current manifest) (seam.Bump, error) {
	var skipped []string
	for i, o := range options[:min(len(options), maxChecked)] {
		m, err := s.manifest(ctx, o.tag)
		if err != nil {
			return seam.Bump{}, err
		}
		if p.rule.Follow != "" && m.digest != "" && m.digest == current.digest && (p.ref.Digest != "" || p.ref.Tag != o.tag) {
			return seam.Bump{Reason: o.tag + " is still the image in use"}, nil
		}
		if fault := m.lacks(current.archs); fault != "" {
			skipped = append(skipped, o.tag+" "+fault)
			continue
		}
		b := p.bump(options[i:], m.digest)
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

// Check confirms that an image exists for arch. An image that is a file has no
// registry to ask, and passes.
func (c *Client) Check(ctx context.Context, image, arch string) error {
	ref, err := parseReference(image)
	if errors.Is(err, errLocal) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%w: %w", seam.ErrNoImage, err)
	}
	s, err := c.session(ref)
	if err != nil {
		return err
	}
	m, err := s.manifest(ctx, cmp.Or(ref.Digest, ref.Tag, "latest"))
	if err != nil {
		return err
	}
	if fault := m.lacks([]string{archName(arch)}); fault != "" {
		return fmt.Errorf("%w: %s %s", seam.ErrNoImage, image, fault)
	}
	return nil
}

// manifest is what a tag stands for. The digest is the index's where there is
// one, and empty if the registry has no such image.
type manifest struct {
	digest string
	archs  []string // for Linux
}

// lacks says what keeps the image from running on all of archs, or returns "".
func (m manifest) lacks(archs []string) string {
	if m.digest == "" {
		return "is not in the registry"
	}
	for _, arch := range archs {
		if arch != "" && !slices.Contains(m.archs, arch) {
			return fmt.Sprintf("has no linux/%s build (it has %s)", arch, cmp.Or(strings.Join(m.archs, " and "), "none for Linux"))
		}
	}
	return ""
}

// archName accepts what uname and docker --platform print.
func archName(arch string) string {
	arch, _, _ = strings.Cut(strings.TrimPrefix(strings.ToLower(arch), "linux/"), "/")
	return sameWords.Replace(arch)
}
