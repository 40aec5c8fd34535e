package registry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/lookup"
)

const (
	pageSize = 1000 // the most that ECR accepts
	maxPages = 5000
	// longestLookup bounds a whole listing, with its waits for throttling.
	longestLookup = 2 * time.Minute
	outagePause   = time.Minute
)

// outage is a failure that answers for a registry or repository for a while.
type outage struct {
	err   error
	until time.Time
}

// session is one conversation with a repository. It logs in when first needed.
type session struct {
	client *Client
	repo   name.Repository
	puller *remote.Puller
	pulls  int // manifests fetched, which a quota counts
}

func (c *Client) session(ref reference) (*session, error) {
	s := &session{client: c, repo: ref.repository}
	for host, mirror := range c.cfg.Mirrors {
		if from, err := name.NewRegistry(host); err != nil || from.Name() != ref.repository.RegistryStr() {
			continue
		}
		var options []name.Option
		address, insecure := strings.CutPrefix(strings.TrimPrefix(mirror, "https://"), "http://")
		if insecure {
			options = append(options, name.Insecure)
		}
		host, prefix, _ := strings.Cut(address, "/")
		to, err := name.NewRegistry(host, append(options, name.StrictValidation)...)
		if err != nil {
			return nil, input.Errorf("images.mirrors: %q is not a registry; write a host such as mirror.example.com:5000", mirror)
		}
		s.repo = to.Repo(prefix, ref.repository.RepositoryStr())
	}
	return s, nil
}

// ask runs one question, unless the registry or repository has just failed.
func (s *session) ask(ctx context.Context, question func(context.Context) error) error {
	c := s.client
	c.mu.Lock()
	outages := []outage{c.outages[s.repo.RegistryStr()], c.outages[s.repo.Name()]}
	c.mu.Unlock()
	for _, o := range outages {
		if c.now().Before(o.until) {
			return o.err
		}
	}
	err := s.try(ctx, question)
	if s.puller != nil && (refused(err) || lookup.Dropped(err)) {
		// NGC answers an expired token with a realm that refuses anonymous
		// clients, so start again with no token.
		s.puller = nil
		err = s.try(ctx, question)
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	scope, remedy := s.repo.Name(), ""
	if refused(err) {
		remedy = "; check the name, and run docker login if the repository is private"
	} else if unreachable(err) {
		scope = s.repo.RegistryStr()
	}
	err = fmt.Errorf("cannot look up %s: %w%s", scope, err, remedy)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outages[scope] = outage{err, c.now().Add(lookup.Pause(err, outagePause))}
	return err
}

func (s *session) try(ctx context.Context, question func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, longestLookup)
	defer cancel()
	if s.puller == nil {
		auth, err := authn.Resolve(ctx, keychain, s.repo)
		if err != nil {
			return err
		}
		t, err := transport.NewWithContext(ctx, s.repo.Registry, auth, s.client.transport, []string{s.repo.Scope(transport.PullScope)})
		if err != nil {
			return err
		}
		if s.puller, err = remote.NewPuller(remote.WithTransport(t), remote.WithPageSize(pageSize)); err != nil {
			return err
		}
	}
	return question(ctx)
}

func answered(err error, statuses ...int) bool {
	answer, ok := errors.AsType[*transport.Error](err)
	return ok && slices.Contains(statuses, answer.StatusCode)
}

func refused(err error) bool { return answered(err, http.StatusUnauthorized, http.StatusForbidden) }

// unreachable reports whether err is the whole registry's trouble, as a network
// failure or throttling is, rather than one repository's.
func unreachable(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network
}

// absent tells the registry's 404 for a manifest from that of a token service.
func absent(err error) bool {
	answer, ok := errors.AsType[*transport.Error](err)
	return ok && answer.StatusCode == http.StatusNotFound && answer.Request != nil && strings.Contains(answer.Request.URL.Path, "/manifests/")
}

func (s *session) tags(ctx context.Context) ([]string, error) {
	return s.client.tags.Get(ctx, s.repo.Name(), s.client.now(), func() (tags []string, err error) {
		err = s.ask(ctx, func(ctx context.Context) error {
			tags, err = s.list(ctx)
			if err == nil && len(tags) == 0 {
				err = errors.New("the registry lists no tags")
			}
			return err
		})
		return tags, err
	})
}

// list reads every page. The Link header is optional and a registry may cap a
// page at any size, so without links it asks for what follows the last tag
// until nothing new comes.
func (s *session) list(ctx context.Context) ([]string, error) {
	lister, err := s.puller.Lister(ctx, s.repo)
	if err != nil {
		return nil, err
	}
	var tags []string
	seen, followed := map[string]bool{}, map[string]bool{}
	for range maxPages {
		page, err := lister.Next(ctx)
		if answered(err, http.StatusBadRequest, http.StatusNotFound) && len(followed) == 0 && len(tags)%pageSize != 0 {
			return tags, nil // it knows no paging, and its one page was not full
		} else if err != nil {
			return nil, err
		}
		before := len(tags)
		for _, tag := range page.Tags {
			if !seen[tag] {
				seen[tag], tags = true, append(tags, tag)
			}
		}
		switch stalled := len(tags) == before; {
		case followed[page.Next], page.Next == "" && stalled && len(page.Tags) == pageSize:
			return nil, errors.New("the listing of tags repeats itself without ending")
		case page.Next != "":
			followed[page.Next] = true
		case stalled, len(followed) > 0:
			return tags, nil
		default:
			query := url.Values{"n": {strconv.Itoa(pageSize)}, "last": {page.Tags[len(page.Tags)-1]}}
			page.Next = fmt.Sprintf("%s://%s/v2/%s/tags/list?%s", s.repo.Scheme(), s.repo.RegistryStr(), s.repo.RepositoryStr(), query.Encode())
		}
	}
	return nil, fmt.Errorf("the listing of tags has more than %d pages", maxPages)
}

// manifest resolves a tag or digest.
func (s *session) manifest(ctx context.Context, identifier string) (manifest, error) {
	var ref name.Reference = s.repo.Tag(identifier)
	if digestSpelling.MatchString(identifier) {
		ref = s.repo.Digest(identifier)
	}
	return s.client.manifests.Get(ctx, ref.Name(), s.client.now(), func() (m manifest, err error) {
		err = s.ask(ctx, func(ctx context.Context) error {
			if m, err = s.resolve(ctx, ref); absent(err) {
				m, err = manifest{}, nil
			}
			return err
		})
		return m, err
	})
}

// resolve starts with HEAD, which Docker Hub does not count as a pull, and
// fetches only a manifest that it has not seen.
func (s *session) resolve(ctx context.Context, ref name.Reference) (manifest, error) {
	head, err := s.puller.Head(ctx, ref)
	if absent(err) || unreachable(err) {
		return manifest{}, err
	} else if err != nil {
		// Older registries send no digest; it is then the hash of the body.
		return s.fetch(ctx, ref)
	}
	digest := head.Digest.String()
	return s.client.contents.Get(ctx, digest, s.client.now(), func() (manifest, error) {
		return s.fetch(ctx, s.repo.Digest(digest))
	})
}

// digest resolves a tag without a pull. It is empty if the registry does not say.
func (s *session) digest(ctx context.Context, tag string) (digest string, err error) {
	err = s.ask(ctx, func(ctx context.Context) error {
		head, err := s.puller.Head(ctx, s.repo.Tag(tag))
		if err == nil {
			digest = head.Digest.String()
		} else if unreachable(err) || refused(err) {
			return err
		}
		return nil
	})
	return digest, err
}

func (s *session) fetch(ctx context.Context, ref name.Reference) (manifest, error) {
	s.pulls++
	desc, err := s.puller.Get(ctx, ref)
	if err != nil {
		return manifest{}, err
	}
	m := manifest{digest: desc.Digest.String()}
	err = s.read(ctx, &m, desc, true)
	return m, err
}

// read takes in an image's configuration or an index's entries. An entry
// need not state its platform, and the first few that do not are fetched.
func (s *session) read(ctx context.Context, m *manifest, desc *remote.Descriptor, top bool) error {
	if !desc.MediaType.IsIndex() {
		image, err := desc.Image()
		if err != nil {
			return err
		}
		config, err := image.ConfigFile()
		if err == nil && m.runsOn(config.Platform()) {
			m.facts = factsOf(config)
		}
		return err
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(desc.Manifest))
	if err != nil {
		return err
	}
	for i, entry := range index.Manifests {
		runnable := entry.MediaType.IsIndex() || entry.MediaType.IsImage()
		if entry.Platform != nil || !runnable || !top || i >= maxChecked {
			if m.runsOn(entry.Platform) && m.first == "" {
				m.first = entry.Digest.String()
			}
			continue
		}
		child, err := s.puller.Get(ctx, s.repo.Digest(entry.Digest.String()))
		if err == nil {
			err = s.read(ctx, m, child, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// runsOn adds a platform, if it is Linux. Attestations stand in an index as unknown/unknown.
func (m *manifest) runsOn(p *v1.Platform) bool {
	if p == nil || cmp.Or(p.OS, "linux") != "linux" {
		return false
	}
	m.archs = list.AppendNew(m.archs, archName(p.Architecture))
	return true
}
