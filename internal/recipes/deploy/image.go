package deploy

import (
	"cmp"
	"strings"

	"nightjar/internal/imageref"
	"nightjar/internal/list"
	"nightjar/internal/yamlfile"
)

// Image is an image written as one reference, or in the parts that charts use.
type Image struct {
	server                            Server
	registry, repository, tag, digest *yamlfile.Node // all but repository may be nil
}

// Image returns the image at a node: a reference, a map of its parts, or one
// part with the others beside it.
func (s Server) Image(n *yamlfile.Node) Image {
	parts := n
	if n.Kind() != yamlfile.Mapping {
		parts = n.Parent()
	}
	first := func(keys ...string) *yamlfile.Node {
		for _, key := range keys {
			if part := parts.Field(key); part.Exists() && part.Kind() <= yamlfile.Scalar {
				return part
			}
		}
		return nil
	}
	image := Image{s, first("registry", "imageRegistry"), first("repository", "imageRepository", "image", "name"), first("tag", "imageTag"), first("digest", "imageDigest")}
	// A chart appends a tag of its own to a repository that has none beside it.
	if bare := parts.Get("repository").Text(); image.tag == nil && s.Dialect == Kubernetes && bare != "" && (n.Kind() == yamlfile.Mapping || n.Key() == "repository") {
		if ref := imageref.Parse(bare); ref.Tag+ref.Digest == "" {
			image.tag = parts.Get("tag")
		}
	}
	if n.Kind() != yamlfile.Mapping && (image.tag == nil || n.Key() != image.tag.Key()) {
		image.repository = n
		if ref := imageref.Parse(n.Text()); ref.Tag+ref.Digest != "" || s.Dialect == Plain || image.tag == nil {
			return Image{server: s, repository: n}
		}
	}
	if image.repository == nil {
		image.repository = parts.Get("repository")
	}
	return image
}

// Nodes returns the places that hold the image.
func (m Image) Nodes() []*yamlfile.Node {
	parts := []*yamlfile.Node{m.repository, m.tag, m.digest, m.registry}
	return list.Filter(parts, func(n *yamlfile.Node) bool { return n != nil })
}

// Get returns the whole reference, and an error where it is not all in the repository.
func (m Image) Get() (image string, err error) {
	part := func(n *yamlfile.Node, before, after string) string {
		if n == nil || n.Text() == "" {
			return ""
		}
		text, unset := m.server.read(strings.TrimSpace(n.Text()))
		if unset != nil {
			err = n.Errorf("the variable %s has no value in the repository; give it a default, as in ${%[1]s:-value}", unset[0])
		}
		return before + text + after
	}
	image = part(m.registry, "", "/") + part(m.repository, "", "") + part(m.tag, ":", "") + part(m.digest, "@", "")
	switch {
	case m.repository.Text() == "":
		return "", m.repository.Errorf("there is no image here; write one such as vllm/vllm-openai:v0.24.0")
	case m.tag != nil && m.tag.Text() == "" && !strings.Contains(image, "@"):
		return image, m.tag.Errorf("it is missing or empty, so the chart picks the version; write the tag that is deployed")
	}
	return image, err
}

// Set changes the parts that differ. Without a key for it, a digest follows the tag.
func (m Image) Set(image string) error {
	ref := imageref.Parse(image)
	repository, tag, digest := ref.Repository, ref.Tag, ref.Digest
	switch {
	case m.tag == nil && (m.digest != nil || m.registry != nil):
		return m.repository.Errorf("the image has no tag beside it; add the key tag")
	case m.tag == nil:
		return m.write(m.repository, image)
	case m.digest == nil && digest != "" && tag == "":
		return m.tag.Errorf("%s has no tag to write here; give the image as REPOSITORY:TAG@DIGEST", image)
	case m.digest == nil && digest != "":
		tag += "@" + digest
	}
	if m.registry != nil && m.registry.Text() != "" {
		host, rest := imageref.CutRegistry(repository)
		if now, _ := m.server.read(m.registry.Text()); strings.HasPrefix(repository, now+"/") {
			host, rest = now, repository[len(now)+1:]
		}
		if err := m.write(m.registry, cmp.Or(host, imageref.DockerHub)); err != nil {
			return err
		}
		repository = rest
	}
	if err := m.write(m.repository, repository); err != nil {
		return err
	}
	if err := m.write(m.tag, tag); err != nil || m.digest == nil {
		return err
	}
	return m.write(m.digest, digest)
}

func (m Image) write(n *yamlfile.Node, text string) error {
	if now, _ := m.server.read(n.Text()); now == text {
		return nil
	}
	return n.Set(yamlfile.String(m.server.spell(n.Text(), text)))
}
