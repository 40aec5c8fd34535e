package actions

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	"github.com/google/go-github/v62/github"

	"nightjar/internal/githubapi"
	"nightjar/internal/input"
)

const (
	downloadTimeout = 5 * time.Minute
	maxArtifact     = 64 << 20 // packed, and again unpacked
	maxFiles        = 10_000
	// redirects allows for that of a renamed repository, before the one to the storage.
	redirects = 1
)

const artifactGone = "it has expired or been deleted"

// artifacts lists the newest artifact of each name, less those that an earlier attempt left behind.
func (r *Runner) artifacts(ctx context.Context, v view) ([]*github.Artifact, error) {
	all, err := githubapi.All(func(page github.ListOptions) ([]*github.Artifact, *github.Response, error) {
		list, resp, err := r.api.Actions.ListWorkflowRunArtifacts(ctx, r.api.Owner, r.api.Name, v.GetID(), &page)
		if err != nil {
			return nil, nil, err
		}
		return list.Artifacts, resp, nil
	})
	newest := map[string]*github.Artifact{}
	for _, a := range all {
		if old := newest[a.GetName()]; v.current(a.GetCreatedAt().Time) && (old == nil || a.GetCreatedAt().After(old.GetCreatedAt().Time)) {
			newest[a.GetName()] = a
		}
	}
	var list []*github.Artifact
	for _, name := range slices.Sorted(maps.Keys(newest)) {
		list = append(list, newest[name])
	}
	return list, err
}

func matching(artifacts []*github.Artifact, pattern string) []*github.Artifact {
	return slices.DeleteFunc(slices.Clone(artifacts), func(a *github.Artifact) bool {
		ok, _ := path.Match(pattern, a.GetName())
		return !ok
	})
}

// download returns an artifact's contents. An input.Error means that asking
// again would not help.
func (r *Runner) download(ctx context.Context, a *github.Artifact) ([]byte, error) {
	link, resp, err := r.api.Actions.DownloadArtifact(ctx, r.api.Owner, r.api.Name, a.GetID(), redirects)
	if gone(resp) {
		return nil, input.Errorf(artifactGone)
	}
	if err != nil {
		return nil, err
	}
	var data []byte
	err = fetch(ctx, link, func(body io.Reader) (err error) {
		data, err = io.ReadAll(io.LimitReader(body, maxArtifact+1))
		return err
	})
	if len(data) > maxArtifact {
		return nil, input.Errorf("it is larger than %d MiB; upload results apart from logs", maxArtifact>>20)
	}
	return data, err
}

// gone reads the reply, since go-github's error for a download has no type.
func gone(resp *github.Response) bool {
	return resp != nil && (resp.StatusCode == http.StatusGone || resp.StatusCode == http.StatusNotFound)
}

// fetch follows a link to GitHub's storage, without the credential. The link is
// itself a secret for a minute, so no error repeats it.
func fetch(ctx context.Context, link *url.URL, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, link.String(), nil)
	if err != nil {
		return errors.New("GitHub gave no usable link")
	}
	resp, err := http.DefaultClient.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return fmt.Errorf("downloading from %s: %w", link.Host, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("downloading from %s: %s", link.Host, resp.Status)
	}
	return read(resp.Body)
}

// unzip returns an archive's files by name. No name is ever used as a path.
func unzip(data []byte) (map[string][]byte, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, input.Errorf("it is no zip archive: %v", err)
	}
	if len(archive.File) > maxFiles {
		return nil, input.Errorf("it holds more than %d files", maxFiles)
	}
	files, room := map[string][]byte{}, uint64(maxArtifact)
	for _, f := range archive.File {
		// The reader fails if a file is larger than it says.
		if f.UncompressedSize64 > room {
			return nil, input.Errorf("it unpacks to more than %d MiB", maxArtifact>>20)
		}
		room -= f.UncompressedSize64
		body, err := f.Open()
		if err == nil {
			files[f.Name], err = io.ReadAll(body)
			body.Close()
		}
		if err != nil {
			return nil, input.Errorf("its file %q is damaged: %v", f.Name, err)
		}
	}
	return files, nil
}
