package kubernetes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"nightjar/internal/list"
	"nightjar/internal/recipes/native"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/kubernetes/inpod"
	"nightjar/internal/runners/secrets"
	"nightjar/policies"
	"nightjar/tuner"
)

// side is the pod of one arm at one commit, cut off from the deployment that it belongs to.
type side struct {
	recipe      jobdir.Recipe
	deployed    bool   // whether the pod is the recipe's own
	spec        object // less its containers and volumes
	annotations map[string]string
	server      object
	before      []object // its init containers and sidecars, in the order of their start
	volumes     []object
	configMaps  map[string]map[string]string // by the names of the job's own copies
}

// readSide renders a recipe, and works out its setup at each point that a job may ask for.
func (r *Runner) readSide(tree fs.FS, job tuner.Job, l tuner.Launch) (*side, error) {
	recipe, err := native.Load(tree, job.RecipeOf(l).Key)
	if err != nil {
		return nil, err
	}
	pod := recipe.Pod
	s := &side{deployed: pod != nil}
	if pod == nil {
		if pod, err = r.madePod(); err != nil {
			return nil, err
		}
	}
	if err := s.cut(*pod, jobName(job.Key)); err != nil {
		return nil, err
	}
	s.server["image"] = cmp.Or(recipe.Image, text(s.server, "image"), r.cfg.Runner.Kubernetes.Image)
	if s.deployed {
		s.protect(r.cfg.Runner.Kubernetes.Writable)
	}
	recipe.Pod, recipe.Mounts = nil, nil // the worker has no use for them
	s.recipe = jobdir.Recipe{Recipe: recipe, Setups: map[tuner.PointID]native.Setup{}}
	return s, nil
}

// learn adds the setups of some points.
func (s *side) learn(points []tuner.Point, cfg policies.Config) error {
	getenv := s.getenv(cfg)
	var errs []error
	for _, p := range points {
		setup, err := s.recipe.Recipe.AtLoad(p, getenv)
		if errs = append(errs, err); err == nil {
			s.recipe.Setups[p.ID()] = setup
		}
	}
	return errors.Join(errs...)
}

// getenv gives the variables that a recipe leaves open. Those of the pod are filled in there.
func (s *side) getenv(cfg policies.Config) func(string) string {
	kept, _ := secrets.Withhold(os.Environ(), cfg.SecretVariables())
	return func(name string) string {
		if named(children(s.server, "env"), name) != nil || s.deployed && len(children(s.server, "envFrom")) > 0 {
			return inpod.Later(name)
		}
		if !s.deployed && slices.Contains(kept, name+"="+os.Getenv(name)) {
			return os.Getenv(name)
		}
		return ""
	}
}

// plainPod runs a recipe that deploys none. Engines pass tensors between
// processes through /dev/shm, of which a container gets only 64 MiB.
const plainPod = `spec:
  enableServiceLinks: false
  containers: [{name: server, volumeMounts: [{name: shm, mountPath: /dev/shm}]}]
  volumes: [{name: shm, emptyDir: {medium: Memory}}]
`

// madePod returns the pod of the settings, or else a plain one.
func (r *Runner) madePod() (*native.Pod, error) {
	file, data := r.cfg.Runner.Kubernetes.Pod, []byte(plainPod)
	if file != "" {
		var err error
		if data, err = os.ReadFile(file); err != nil {
			return nil, fmt.Errorf("runner.kubernetes.pod: %w", err)
		}
	}
	var manifest struct {
		Metadata struct{ Annotations map[string]string }
		Spec     object
	}
	if err := yaml.Unmarshal(data, &manifest); err != nil {
		return nil, fmt.Errorf("runner.kubernetes.pod: %s: %w", file, err)
	}
	containers := children(manifest.Spec, "containers")
	if len(containers) == 0 {
		return nil, fmt.Errorf("runner.kubernetes.pod: %s has no spec.containers; write a Pod, the server's container first",
			file)
	}
	spec, err := json.Marshal(manifest.Spec)
	return &native.Pod{Spec: spec, Container: text(containers[0], "name"), Annotations: manifest.Metadata.Annotations}, err
}

// runnersVariable matches those that say where a server listens and which GPUs it sees.
var runnersVariable = regexp.MustCompile(`^(PORT|LLAMA_ARG_(HOST|PORT|SSL_.*))$|_VISIBLE_DEVICES$`)

// cut takes a pod apart, and leaves out what would let it be reached, probed or
// taken for production. None of its labels is kept, so no Service selects it.
func (s *side) cut(pod native.Pod, job string) error {
	if err := json.Unmarshal(pod.Spec, &s.spec); err != nil {
		return fmt.Errorf("the pod cannot be read: %w", err)
	}
	s.copyConfigMaps(pod.ConfigMaps, job)
	containers := children(s.spec, "containers")
	if s.server = named(containers, pod.Container); s.server == nil {
		return fmt.Errorf("the pod has no container %q", pod.Container)
	}
	s.before = children(s.spec, "initContainers")
	for _, c := range containers {
		if text(c, "name") != pod.Container {
			c["restartPolicy"] = "Always" // a sidecar, which ends with the last launch
			s.before = append(s.before, c)
		}
	}
	for _, c := range s.before {
		drop(c, "livenessProbe", "readinessProbe")
		for _, port := range children(c, "ports") {
			drop(port, "hostPort", "hostIP")
		}
	}
	s.volumes = children(s.spec, "volumes")
	drop(s.spec, "containers", "initContainers", "ephemeralContainers", "volumes",
		"hostNetwork", "hostname", "subdomain", "setHostnameAsFQDN", "readinessGates", "topologySpreadConstraints",
		"priorityClassName", "priority", "preemptionPolicy")
	drop(s.server, "command", "args", "ports", "livenessProbe", "readinessProbe", "startupProbe", "lifecycle",
		"restartPolicy", "resizePolicy", "tty", "stdin")
	s.server["env"] = slices.DeleteFunc(children(s.server, "env"), func(v object) bool {
		return runnersVariable.MatchString(text(v, "name"))
	})
	if len(pod.Near) > 0 {
		s.preferNodeOf(pod.Near)
	}
	s.annotations = maps.Clone(pod.Annotations)
	maps.DeleteFunc(s.annotations, func(key, _ string) bool { return strings.HasPrefix(key, "prometheus.io/") })
	return nil
}

// copyConfigMaps points the pod at copies of those that were rendered with it.
func (s *side) copyConfigMaps(rendered map[string]map[string]string, job string) {
	s.configMaps = map[string]map[string]string{}
	walk("", s.spec, func(key string, o object) {
		data, ok := rendered[text(o, "name")]
		if ok && slices.Contains([]string{"configMap", "configMapRef", "configMapKeyRef"}, key) {
			name := job + "-" + digest(data)
			o["name"], s.configMaps[name] = name, data
		}
	})
}

// files returns the paths of a checkout that a pod needs, and whether its server needs none
// of them. A repository of deployments may be large, and then only the datasets travel.
func (s *side) files(tree fs.FS) (paths []string, standsAlone bool) {
	if !s.deployed || s.recipe.Script != "" {
		return []string{"."}, false
	}
	words := strings.FieldsFunc(s.recipe.Serve, func(r rune) bool { return strings.ContainsRune(" \t\n\"';=", r) })
	for _, setup := range s.recipe.Setups {
		words = append(words, setup.Args...)
		if _, err := fs.Stat(tree, setup.Workload.Dataset); err == nil {
			paths = list.AppendNew(paths, setup.Workload.Dataset)
		}
	}
	standsAlone = !slices.ContainsFunc(words, func(word string) bool {
		info, err := fs.Stat(tree, path.Clean(word))
		return err == nil && !info.IsDir()
	})
	if !standsAlone || s.recipe.Eval != "" {
		paths = []string{"."}
	}
	return paths, standsAlone
}
