package native

import (
	"encoding/json"

	"nightjar/internal/recipes/deployed"
)

// Pod is the Kubernetes pod that a recipe deploys, as its own tools render it.
type Pod struct {
	Spec      json.RawMessage // a core/v1 PodSpec
	Container string          // the name of the server's container in Spec
	// Labels and Annotations are the pod's own. Services select it by the labels.
	Labels, Annotations map[string]string
	Namespace           string // empty if the rendering names none
	// Near selects the deployed pods, if only their node may be able to mount a claim.
	Near map[string]string
	// ConfigMaps is the data, by name and then key, of those that are rendered
	// with the pod. It is this commit's, so the cluster's copy may differ.
	ConfigMaps map[string]map[string]string
}

func (r *recipe) pod() *Pod {
	c := r.container()
	if c == nil {
		return nil
	}
	p := &Pod{Container: c.Name, Namespace: c.Namespace(), ConfigMaps: c.Deployment().ConfigMaps(), Near: c.Near()}
	if p.Spec, p.Labels, p.Annotations = c.Pod(); p.Spec == nil {
		return nil
	}
	return p
}

func (r *recipe) mounts() []deployed.Mount {
	if c := r.container(); c != nil {
		return c.Mounts
	}
	return nil
}
