package kubernetes

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"nightjar/internal/list"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/kubernetes/inpod"
	"nightjar/tuner"
)

// jobLabel marks all that belongs to a job. Its value is the Job's name.
const jobLabel = "nightjar.job"

// keyAnnotation holds the key of a Job's job.
const keyAnnotation = "nightjar.key"

// jobName fits into a label's 63 characters.
func jobName(key tuner.JobKey) string {
	if name := "nightjar-" + string(key); len(name) <= 63 {
		return name
	}
	return fmt.Sprintf("nightjar-%.40s-%s", key, digest(key))
}

const (
	// A bundle travels in Secrets, since a dataset may hold what users typed. Each holds under 1 MiB.
	partSize = 1000 << 10
	maxParts = 16
	// keptFor is how long an ended Job waits for a daemon that is down to read its results.
	keptFor = 7 * 24 * time.Hour
)

// submission is what a job makes in the cluster.
type submission struct {
	Job   object
	Owned []object // they go when the Job goes
}

// readSides returns the side of each launch. One that cannot be run has none, and gets its failure at once.
func (r *Runner) readSides(dir jobdir.Dir, job tuner.Job) ([]*side, error) {
	sides := make([]*side, len(job.Launches))
	read := map[string]*side{}
	for i, l := range job.Launches {
		var err error
		s := read[jobdir.Side(l)]
		if s == nil {
			s, err = r.readSide(os.DirFS(dir.Checkout(l)), job, l)
		}
		if err == nil {
			read[jobdir.Side(l)] = s
			// The worker also looks at points that a launch does not measure, to compare the arms.
			_ = s.learn(slices.Concat(job.Recipe.Points, job.RecipeOf(l).Points), r.cfg)
			err = s.learn(l.Points, r.cfg)
		}
		if err == nil {
			sides[i] = s
			continue
		}
		detail := fmt.Sprintf("the recipe cannot be run at commit %.12s: %v", l.Commit, err)
		failure := &tuner.Failure{Kind: tuner.NoStart, Detail: detail}
		if err := dir.Save(i, tuner.LaunchResult{Failure: failure, Finished: time.Now()}); err != nil {
			return nil, err
		}
	}
	return sides, nil
}

// compose turns a job whose checkouts are ready into its manifests. It sets the spec's Count.
func (r *Runner) compose(dir jobdir.Dir, spec *jobdir.Spec, sides []*side) (submission, error) {
	pod, gpus, err := buildPod(r.cfg.Runner, spec.Job, sides)
	if err != nil {
		return submission{}, err
	}
	spec.Count = max(spec.Count, gpus)
	packed, err := bundle(dir, *spec, sides)
	if err != nil {
		return submission{}, err
	}
	return r.manifests(*spec, pod, distinct(sides), packed), nil
}

// distinct returns each side once.
func distinct(sides []*side) (each []*side) {
	for _, s := range sides {
		if s != nil {
			each = list.AppendNew(each, s)
		}
	}
	return each
}

func bundle(dir jobdir.Dir, spec jobdir.Spec, sides []*side) ([]byte, error) {
	spec.Recipes = map[string]jobdir.Recipe{}
	b := inpod.Bundle{Spec: spec, Sides: map[string]inpod.Side{}, Contents: map[string][]byte{}}
	for i, l := range spec.Job.Launches {
		name := jobdir.Side(l)
		if _, done := b.Sides[name]; done || sides[i] == nil {
			continue
		}
		paths, standsAlone := sides[i].files(os.DirFS(dir.Checkout(l)))
		files, err := b.Add(dir.Checkout(l), paths...)
		if err != nil {
			return nil, err
		}
		b.Sides[name] = inpod.Side{Files: files, Deployed: standsAlone}
		spec.Recipes[name] = sides[i].recipe
	}
	packed, err := b.Encode()
	if len(packed) > maxParts*partSize {
		return nil, fmt.Errorf("%w: over %d MB, compressed; keep models and large data on a volume",
			inpod.ErrTooLarge, maxParts)
	}
	return packed, err
}

func (r *Runner) manifests(spec jobdir.Spec, pod object, sides []*side, packed []byte) (s submission) {
	name := jobName(spec.Job.Key)
	own := func(kind, owned string, data any) {
		metadata := object{"name": owned, "labels": object{jobLabel: name}}
		s.Owned = append(s.Owned, object{
			"apiVersion": "v1", "kind": kind, "metadata": metadata, "immutable": true, "data": data,
		})
	}
	var sources []object
	for part := range slices.Chunk(packed, partSize) {
		// The digest keeps a pod from reading what an earlier submission of the key has left.
		secret := name + "-" + digest(part)
		own("Secret", secret, map[string][]byte{inpod.Part(len(sources)): part})
		sources = append(sources, object{"secret": object{"name": secret}})
	}
	volume := object{"name": bundlePath[1:], "projected": object{"sources": sources}}
	pod["volumes"] = append(children(pod, "volumes"), volume)
	configMaps := map[string]map[string]string{}
	for _, side := range sides {
		maps.Copy(configMaps, side.configMaps)
	}
	for _, configMap := range slices.Sorted(maps.Keys(configMaps)) {
		own("ConfigMap", configMap, configMaps[configMap])
	}

	pod["activeDeadlineSeconds"] = seconds(timeLimit(spec))
	pod["terminationGracePeriodSeconds"] = seconds(spec.Timeouts.Stop + 20*time.Second)
	// A mesh's proxy would cut init containers off from the network, and never end.
	annotations := map[string]string{}
	maps.Copy(annotations, sides[0].annotations)
	annotations["sidecar.istio.io/inject"] = "false"
	annotations["linkerd.io/inject"] = "disabled"
	annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false"
	annotations["karpenter.sh/do-not-disrupt"] = "true"
	labels := object{jobLabel: name}
	jobSpec := object{
		"backoffLimit": 0, "ttlSecondsAfterFinished": seconds(keptFor),
		"template": object{"metadata": object{"labels": clone(labels), "annotations": annotations}, "spec": pod},
	}
	if deadline := spec.Job.Deadline; !deadline.IsZero() {
		// The worker stops itself at the deadline. This is for a pod that has not started, or hangs.
		jobSpec["activeDeadlineSeconds"] = seconds(max(time.Until(deadline), 0) + spec.Timeouts.Stop + time.Minute)
	}
	if queue := r.cfg.Runner.Kubernetes.Queue; queue != "" {
		labels["kueue.x-k8s.io/queue-name"] = queue
		jobSpec["suspend"] = true // until Kueue admits it
	}
	metadata := object{"name": name, "labels": labels, "annotations": object{keyAnnotation: spec.Job.Key}}
	s.Job = object{"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": jobSpec}
	return s
}

// timeLimit is how long a pod may hold its node, even if the daemon never returns.
func timeLimit(spec jobdir.Spec) time.Duration {
	t := spec.Timeouts
	if spec.Job.Estimate > 0 {
		return 3*spec.Job.Estimate + 2*t.Start
	}
	limit := t.Start
	for _, l := range spec.Job.Launches {
		limit += t.Start + time.Duration(len(l.Points))*t.Measure + t.Eval
	}
	return limit
}

func seconds(d time.Duration) int64 { return int64(d/time.Second) + 1 }
