package policies

import (
	"regexp"
	"time"

	"nightjar/internal/input"
)

// Kubernetes configures the Jobs of the kubernetes runner.
type Kubernetes struct {
	Image         string        `yaml:"image" doc:"An image of this version of Nightjar that the nodes can pull."`
	Context       string        `yaml:"context" doc:"The kubeconfig's context; empty for the current one, or the cluster that Nightjar runs in."`
	Namespace     string        `yaml:"namespace" doc:"Where Jobs run; empty for the context's."`
	PriorityClass string        `yaml:"priority_class" doc:"The pods' priority class; empty for the cluster's default, never the deployment's."`
	Queue         string        `yaml:"queue" doc:"The Kueue LocalQueue that admits Jobs; empty for none."`
	Pod           string        `yaml:"pod" path:"true" doc:"A Pod manifest to run the recipes that deploy no pod of their own."`
	Writable      []string      `yaml:"writable" doc:"The volumes of a deployed pod, by name, that a job may write to."`
	MaxWait       time.Duration `yaml:"max_wait" doc:"How long a job may wait for a node."`
}

var objectName = regexp.MustCompile(`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?)?$`)

// Validate checks the names of the cluster's objects.
func (k Kubernetes) Validate() error {
	keys := []string{"namespace", "priority_class", "queue"}
	for i, name := range []string{k.Namespace, k.PriorityClass, k.Queue} {
		if !objectName.MatchString(name) {
			return input.FieldErrorf(keys[i], "%q is no name in Kubernetes; use lower-case letters, digits and hyphens", name)
		}
	}
	return needsTime("max_wait", k.MaxWait)
}
