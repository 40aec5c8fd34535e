package native

import "encoding/json"

// Pod is the Kubernetes pod that a recipe deploys, as its own tools render it.
type Pod struct {
	Spec      json.RawMessage // a core/v1 PodSpec
	Container string          // the name of the server's container in Spec
	// Labels and Annotations are the pod's own. Services select it by the labels.
	Labels, Annotations map[string]string
	Namespace           string // empty if the rendering names none
	// ConfigMaps is the data, by name and then key, of those that are rendered
	// with the pod. It is this commit's, so the cluster's copy may differ.
	ConfigMaps map[string]map[string]string
}
